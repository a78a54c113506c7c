"""The choice among samplers for a model with group terms."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from bayesglm.inference.chains import Sampler, Settings
from bayesglm.inference.groups.alternating import Alternating
from bayesglm.inference.groups.approximation import Approximation, Collapsed
from bayesglm.inference.groups.particles import ParticleMetropolis, fewest_particles
from bayesglm.inference.independence import IndependenceMetropolis
from bayesglm.inference.proposals import Proposal, ever_more_cautious, fitted_by_regression, matched_by_weights
from bayesglm.inference.whitening import Density, Whitening
from bayesglm.model.model import Parameters
from bayesglm.numerics import Array, squared_norms

FEW = 16
"""Parameters, up to which a pilot can learn all their correlations."""
MOST_PROPOSED, MOST_IF_GAUSSIAN = 100, 300
"""Parameters, up to which proposing them all at once is worth a try."""
NEARLY_GAUSSIAN = 1.0
"""The variance of the effects' log importance weights."""
SWEEP_OVERHEAD = 1.2e6
"""Nanoseconds of Python for each effective draw of the alternating sampler."""


def group_samplers(approximation: Approximation, settings: Settings) -> Iterator[Sampler]:
    stage, *others = approximation.stages
    if not others:
        independent = _Independent(Collapsed(stage, approximation.h, approximation.u), approximation.roots[0], settings)
        yield from independent.integrated_out() if stage.joint.exact else independent.with_effects()
    yield Alternating(approximation, settings)


@dataclass(frozen=True)
class _Independent:
    """The independence samplers, for a model that one stage covers."""

    collapsed: Collapsed
    root: Array
    settings: Settings

    def integrated_out(self) -> Iterator[Sampler]:
        def parameters(h: Array) -> Parameters:
            z = self.settings.rng.standard_normal((len(h), self.collapsed.stage.joint.size))
            return self._parameters(np.hstack([h, z]))

        name = "independence Metropolis, with the effects integrated out"
        for proposal in self._proposals(self.collapsed, 0):
            yield IndependenceMetropolis(self.collapsed, proposal, self.settings, parameters, name=name)

    def with_effects(self) -> Iterator[Sampler]:
        stage, joint, rng = self.collapsed.stage, self.collapsed.stage.joint, self.settings.rng
        dense = joint.size - joint.terms[stage.large].places.size
        first = fewest_particles(stage, self._whitening(dense), rng) if dense <= MOST_PROPOSED else None
        if (joint.size <= MOST_PROPOSED and not first) or (joint.size <= MOST_IF_GAUSSIAN and self._nearly_gaussian()):
            for proposal in self._proposals(self.collapsed, joint.size, 2 * first.cost if first else np.inf):
                yield IndependenceMetropolis(self.collapsed, proposal, self.settings, self._parameters)
        if first:
            name = "particle independence Metropolis"
            for proposal in self._proposals(first, dense):
                particles = fewest_particles(stage, proposal.whitening, rng) or first
                yield ParticleMetropolis(particles, proposal, self.settings, joint.side_by_side, name=name)

    def _nearly_gaussian(self) -> bool:
        z = self.settings.rng.standard_normal((60, self.collapsed.stage.joint.size))
        h = np.tile(self._whitening(0).centre, (len(z), 1))
        return bool((self.collapsed.value(np.hstack([h, z])) + squared_norms(z) / 2).var() < NEARLY_GAUSSIAN)

    def _parameters(self, x: Array) -> Parameters:
        return self.collapsed.stage.joint.side_by_side(self.collapsed.outward(x))

    def _whitening(self, standardised: int) -> Whitening:
        """Of h, and the first so many of z."""
        centre = np.append(self.collapsed.h[self.collapsed.stage.moved], np.zeros(standardised))
        return Whitening(centre, linalg.block_diag(1.2 * self.root, np.eye(standardised)))

    def _proposals(self, target: Density, standardised: int, budget: float = np.inf) -> Iterator[Proposal]:
        """Those that cost less for each effective draw than the `budget`, and than the alternating sampler."""
        stage, start, rng = self.collapsed.stage, self._whitening(standardised), self.settings.rng
        budget = min(budget, SWEEP_OVERHEAD + 30 * stage.joint.likelihood.kernel.cost + 4 * stage.cost)
        first = fitted_by_regression(target, start, rng, len(start) if len(start) <= FEW else len(self.root))
        if first.correlation_time > (1.6 if first.step_cost > 5e4 else 1.2) and first.step_cost < budget:
            first = matched_by_weights(target, first.whitening, rng, int(np.clip(60 * len(start), 600, 1500)), rounds=3)
        return ever_more_cautious(target, first, rng, budget)
