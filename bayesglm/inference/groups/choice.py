"""The choice among samplers for a model with group terms."""

from collections.abc import Iterator

import numpy as np
from scipy import linalg

from bayesglm.inference.chains import Sampler, Settings
from bayesglm.inference.groups.alternating import Alternating
from bayesglm.inference.groups.approximation import Approximation, Collapsed
from bayesglm.inference.independence import IndependenceMetropolis
from bayesglm.inference.proposals import (
    ever_more_cautious,
    matched_by_weights,
)
from bayesglm.inference.whitening import Whitening
from bayesglm.model.model import Parameters
from bayesglm.numerics import Array

MOST_PROPOSED = 100
"""Parameters, up to which proposing them all at once is worth a try."""
SWEEP_OVERHEAD = 3e5
"""Nanoseconds of Python for each effective draw of the alternating sampler."""


def group_samplers(approximation: Approximation, settings: Settings) -> Iterator[Sampler]:
    stage, *others = approximation.stages
    joint, rng = stage.joint, settings.rng
    target, proposed = Collapsed(stage, approximation.h, approximation.u), 0 if joint.exact else joint.size

    def parameters(x: Array) -> Parameters:
        if joint.exact:
            x = np.hstack([x, rng.standard_normal((len(x), joint.size))])
        return joint.parameters(*np.hsplit(target.outward(x), [len(approximation.h)]))

    if not others and proposed <= MOST_PROPOSED:
        centre = np.append(approximation.h[stage.moved], np.zeros(proposed))
        whitening = Whitening(centre, linalg.block_diag(1.2 * approximation.roots[0], np.eye(proposed)))
        proposal = matched_by_weights(target, whitening, rng, max(600, 60 * len(centre)), rounds=5)
        for each in ever_more_cautious(target, proposal, rng, SWEEP_OVERHEAD + 10 * target.cost):
            name = "independence Metropolis" + ", with the effects integrated out" * joint.exact
            yield IndependenceMetropolis(target, each, settings, parameters, name=name)
    yield Alternating(approximation, settings)
