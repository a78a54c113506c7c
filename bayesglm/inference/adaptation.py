"""A problem's priors set beside its likelihood: defaults are widened, and the user's own are checked."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from bayesglm.inference.conflict import contradicted
from bayesglm.inference.optimize.pilot import Pilot, fit_pilot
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
    return _beside_the_likelihood(problem, partial(adapted_to, choices=choices), check=check)


def rechecked(problem: Problem) -> Problem:
    """The priors stay as they are. A default that these rows would have widened counts as contradicted."""

    def judged(pilot: Pilot, problem: Problem, *, check: bool) -> Problem:
        own = problem.model.priors
        assert own is not None
        found = adapted_to(pilot, problem, PriorChoices(intercept_prior=own.intercept), check=check)
        wider = found.model.priors or own
        names = (*wider.contradicted, *(wider.widened if wider.widened is not own.widened else ()))
        return found.with_priors(replace(own, contradicted=names), found.warm_start)

    priors = problem.model.priors
    if priors is None or problem.known_geometry is None or priors.all_classes or not len(problem.start):
        return problem
    return _beside_the_likelihood(problem.with_priors(replace(priors, contradicted=()), None), judged, check=True)


def _beside_the_likelihood(problem: Problem, change: Callable[..., Problem], *, check: bool) -> Problem:
    if (pilot := fit_pilot(problem, trusted_only=not check)) is None:
        return problem
    if not problem.design.schema.formula.marginal:
        return change(pilot, problem, check=check)
    if pilot.drifting.size:
        # Pooling the groups understates the standard errors, which would raise false alarms.
        return change(pilot, problem, check=False)
    from bayesglm.inference.optimize.marginal.modes import marginal_pilot

    pilot, peaks = marginal_pilot(problem, pilot)
    return change(pilot, problem.with_peaks(peaks), check=check)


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
