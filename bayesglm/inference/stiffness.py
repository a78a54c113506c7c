"""A quick stand-in for a posterior that a few rows make stiff, as the rows of a rare level without events do."""

from collections.abc import Callable

import numpy as np

from bayesglm.inference.laplace import Laplace
from bayesglm.inference.whitening import Target
from bayesglm.model.density import Posterior
from bayesglm.model.kernel import RowKernel, inner_aux
from bayesglm.numerics import Array, scaled

LEAST_COST = 1.5e4
"""Nanoseconds for all rows, below which Python's overhead is most of a step."""
MOST_CELLS = 2**24
STIFF_SHARE = 1 / 8
DRAWS = 64


def stand_in_maker(posterior: Posterior, laplace: Laplace) -> Callable[[Array], Target] | None:
    """What makes one from draws: the stiffest rows in full, and a second-order expansion of the others."""
    kernel, family = posterior.likelihood.kernel, posterior.likelihood.family
    if not isinstance(kernel, RowKernel) or family.predictor_names or inner_aux(family):
        return None
    if kernel.cost < LEAST_COST or kernel.rows.count * kernel.columns > MOST_CELLS:
        return None

    def make(draws: Array) -> Target:
        coef, aux = posterior.likelihood.split(laplace.outward(draws[:: max(len(draws) // DRAWS, 1)]))
        block = kernel.rows.whole()
        eta, observed = block.predictor(coef), block.observed
        curvature = np.max([np.abs(family.information(observed.y, each, aux[0])) for each in eta], axis=0)
        order = np.argsort(-scaled(curvature, observed.mass) * eta.var(axis=0) ** 2)
        stiff = block.take(order[: round(STIFF_SHARE * len(order))])
        return laplace.target(posterior.with_kernel(kernel.expanded_but_for(stiff, coef.mean(axis=0), aux[0])).rough())

    return make
