"""Which of a user's priors the data contradict: those that all but rule out the likelihood's own estimate.

The posterior cannot show it, since φ may grow to absorb the misfit and leave the coefficients where the prior put them.
"""

import numpy as np
from scipy import special

from bayesglm.errors import listing
from bayesglm.inference.optimize.pilot import Pilot
from bayesglm.model.model import Model
from bayesglm.model.prior_density import Coordinates
from bayesglm.priors.distributions import Distribution, Flat

FALSE_ALARMS = 0.003
"""The share of fits that warn when the truth is drawn from their priors."""


def contradicted(model: Model, maps: Coordinates, pilot: Pilot, *, default_intercept: bool) -> tuple[str, ...]:
    """The parameters' names. `maps` are from the working coefficients alone."""
    priors = model.priors
    assert priors is not None
    slopes = np.array(model.for_each_predictor(model.slope_names))
    given = [(slopes[part.places], maps.weights[part.places], part.prior) for part in priors.slopes]
    if priors.intercept is not None and not default_intercept:
        given.insert(0, (np.array(model.for_each_predictor(["Intercept"])), maps.intercepts, priors.intercept))
    for (name, part), own_maps in zip(model.parts.items(), maps.parts, strict=True):
        names, own_priors = np.array([f"{name}|{slope}" for slope in part.slope_names]), priors.parts[name]
        given += [(names[c.places], own_maps.weights[c.places], c.prior) for c in own_priors.slopes]
    proper = [(names, rows, p) for names, rows, p in given if isinstance(p, Distribution) and not isinstance(p, Flat)]
    aux = [
        (k, own)
        for k, own in enumerate(model.family.aux_parameters)
        if own.name in priors.aux_given and not isinstance(priors.aux[own.name], Flat)
    ]
    tail = FALSE_ALARMS / max(sum(len(rows) for _, rows, _ in proper) + len(aux), 1)
    errors, found = -special.stdtrit(pilot.dof, tail / 2), []
    for names, rows, prior in proper:
        (low, centre, high), estimates = prior.quantile(np.array([tail / 2, 0.5, 1 - tail / 2])), rows @ pilot.centre
        # Quantiles add in squares: exactly for normals, and nearly so where a heavy tail is the larger part. A bound
        # has mass right up to it, so there they add in full.
        reach = (np.add if prior.bounded else np.hypot)(
            np.where(estimates > centre, high - centre, centre - low),
            errors * np.linalg.norm(rows @ pilot.root, axis=1),
        )
        found += names[np.abs(estimates - centre) > reach].tolist()
    for k, own in aux:
        # Most positive priors are densest at zero, so only a large estimate is held against one.
        least = own.power * pilot.aux[k] - abs(own.power) * errors * pilot.aux_se[k]
        found += [own.name] * bool(least > np.log(priors.aux[own.name].quantile(1 - tail)))
    return tuple(dict.fromkeys(found))


def conflict_warnings(model: Model) -> list[str]:
    if not (model.priors and model.priors.contradicted):
        return []
    return [
        f"The data contradict the prior on {listing(model.priors.contradicted)}: the estimate from the data alone lies "
        "far outside what the prior allows. Check the prior's units, or widen it."
    ]
