"""Which of a user's priors the data contradict: those that all but rule out the likelihood's own estimate.

The posterior cannot show it, since φ may grow to absorb the misfit and leave the coefficients where the prior put them.
"""

import numpy as np
from scipy import special

from bayesglm.errors import listing
from bayesglm.inference.pilot import Pilot
from bayesglm.model.model import Model
from bayesglm.model.prior_density import Coordinates
from bayesglm.priors.distributions import Distribution, Flat

FALSE_ALARMS = 0.003
"""The share of fits that warn when the truth is drawn from their priors."""


def contradicted(model: Model, maps: Coordinates, pilot: Pilot, *, default_intercept: bool) -> tuple[str, ...]:
    """The parameters' names. `maps` are from the working coefficients alone."""
    priors, own = model.priors, model.family.auxiliary
    assert priors is not None
    slopes = np.array(model.for_each_predictor(model.slope_names))
    given = [(slopes[part.places], maps.weights[part.places], part.prior) for part in priors.slopes]
    if priors.intercept is not None and not default_intercept:
        given.insert(0, (np.array(model.for_each_predictor(["Intercept"])), maps.intercepts, priors.intercept))
    proper = [(names, rows, p) for names, rows, p in given if isinstance(p, Distribution) and not isinstance(p, Flat)]
    aux = None if priors.aux_is_default or isinstance(priors.aux, Flat) else priors.aux
    tail = FALSE_ALARMS / max(sum(len(rows) for _, rows, _ in proper) + (aux is not None) * len(pilot.aux), 1)
    errors, found = -special.stdtrit(pilot.dof, tail / 2), []
    for names, rows, prior in proper:
        # Quantiles add in squares: exactly for normals, and nearly so where a heavy tail is the larger part.
        reach = np.hypot(prior.reach(tail), errors * np.linalg.norm(rows @ pilot.root, axis=1))
        found += names[np.abs(rows @ pilot.centre - getattr(prior, "mu", 0.0)) > reach].tolist()
    if aux is not None and own is not None:
        # Every positive prior is densest at zero, so only a large estimate can contradict it.
        least = own.power * pilot.aux - abs(own.power) * errors * pilot.aux_se
        found += [own.name] * bool((least > np.log(aux.reach(tail))).any())
    return tuple(found)


def conflict_warnings(model: Model) -> list[str]:
    if not (model.priors and model.priors.contradicted):
        return []
    return [
        f"The data contradict the prior on {listing(model.priors.contradicted)}: the estimate from the data alone lies "
        "far outside what the prior allows. Check the prior's units, or widen it."
    ]
