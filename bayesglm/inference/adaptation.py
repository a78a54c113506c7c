"""A problem's priors set beside its likelihood: defaults are widened, and the user's own are checked."""

from dataclasses import replace

import numpy as np

from bayesglm.inference.conflict import contradicted
from bayesglm.inference.pilot import Pilot, fit_pilot
from bayesglm.inference.problem import Problem
from bayesglm.inference.widening import widened
from bayesglm.model.kernel import inner_aux
from bayesglm.model.prior_density import Coordinates
from bayesglm.model.resolution import PriorChoices


def adapted(problem: Problem, choices: PriorChoices) -> Problem:
    """Penalties and learned scales are meant to overrule the likelihood, and are left alone."""
    if problem.model.priors is None or problem.known_geometry is None or not len(problem.start):
        return problem
    check = any([choices.prior, choices.intercept_prior, choices.aux_prior])
    if (pilot := fit_pilot(problem, trusted_only=not check)) is None:
        return problem
    if not problem.design.schema.groups:
        return adapted_to(pilot, problem, choices, check=check)
    if pilot.drifting.size:
        # Pooling the groups understates the standard errors, which would raise false alarms.
        return adapted_to(pilot, problem, choices, check=False)
    from bayesglm.inference.marginal.modes import marginal_pilot

    pilot, peaks = marginal_pilot(problem, pilot)
    return adapted_to(pilot, problem.with_peaks(peaks), choices, check=check)


def adapted_to(pilot: Pilot, problem: Problem, choices: PriorChoices, *, check: bool = True) -> Problem:
    priors, default_intercept = problem.model.priors, choices.intercept_prior is None
    assert priors is not None
    maps = Coordinates.of(problem.design, problem.geometry, priors, 0)
    priors = widened(priors, problem.family, maps, pilot, default_intercept=default_intercept)
    if check:
        names = contradicted(problem.model, maps, pilot, default_intercept=default_intercept)
        priors = replace(priors, contradicted=names)
    warm = pilot.trusted and not pilot.drifting.size
    start = np.concatenate([pilot.centre, pilot.aux[: inner_aux(problem.family)]]) if warm else None
    return problem.with_priors(priors, start)
