"""Every mode that holds some of a posterior, for a model without group terms. R-hat cannot see one that no chain finds.

A prior that the data contradict leaves a mode near each, if φ can absorb the misfit or the prior's tail is heavy.
So do outliers in a cluster, if the likelihood's tail is heavy.
"""

from contextlib import suppress

import numpy as np

from bayesglm.errors import BayesGLMError
from bayesglm.inference.mcmc.laplace import Laplace, laplace_approximation
from bayesglm.inference.optimize.mode import rival_starts
from bayesglm.inference.optimize.newton import inverse_root
from bayesglm.inference.optimize.starts import near_the_prior
from bayesglm.inference.problem import Problem
from bayesglm.model.kernel import inner_aux
from bayesglm.numerics import Array, squared_norms
from bayesglm.priors.distributions import StudentT

NEGLIGIBLE = 10.0
"""How far a mode's log mass may lie below the greatest, allowing for the error of Laplace's method."""
MAX_MODES = 32
MIN_SEPARATION = 3.0
"""In standard deviations."""


def all_modes(problem: Problem) -> list[Laplace]:
    """The heaviest first."""
    priors, found = problem.model.priors, [laplace_approximation(problem)]
    assert priors is not None
    if problem.known_geometry is None or problem.geometry.defect or priors.all_classes:
        return found
    size, first = len(problem.start), found[0].mode.x
    kept = first[size : size + inner_aux(problem.family)]

    def climb(x: Array) -> None:
        if np.isfinite(problem.kernel.value(x[None], np.append(kept, [0.0] * problem.family.dispersed)[None])[0]):
            mode = laplace_approximation(problem.with_priors(priors, np.append(x, kept)))
            found.extend([mode] * all(_apart(mode, other, size) for other in found))

    for x in rivals if len(rivals := rival_starts(problem)) > 1 else ():
        with suppress(BayesGLMError):  # a spike on rows that are fitted exactly
            mode = laplace_approximation(problem.with_priors(priors, x))
            found.extend([mode] * all(_apart(mode, other, size) for other in found))
    if priors.contradicted:
        climb(near_the_prior(problem, first[:size]))
    if spikes := _heavy_tailed(problem, found[0]):
        for mode in found:  # which grows
            root, x = mode.coefficient_root[:size, :size], mode.mode.x[:size]
            for row, ends in spikes:
                if len(found) < MAX_MODES and mode.log_mass > max(each.log_mass for each in found) - NEGLIGIBLE:
                    other, along = ends[np.argmax(np.abs(ends - row @ x))], row @ root
                    climb(x + root @ along * (other - row @ x) / (along @ along))
    if len(found) == 1:
        return found
    found.sort(key=lambda mode: -mode.log_mass)
    return [mode for mode in found if mode.log_mass >= found[0].log_mass - NEGLIGIBLE] or found[:1]


def _heavy_tailed(problem: Problem, laplace: Laplace) -> list[tuple[Array, Array]]:
    """Coefficients with a t prior of their own that may lie near its centre or near their estimate, and those two."""
    priors, maps, size, found = problem.model.priors, problem.posterior.prior.coordinates, len(problem.start), []
    assert priors is not None
    given = [(rows[:, :size], prior) for rows, prior in maps.placed(priors) if isinstance(prior, StudentT)]
    x, start = laplace.mode.x, laplace.mode.x if problem.warm_start is None else problem.warm_start
    if not any((np.abs(rows @ start[:size] - prior.mu) > 2 * prior.sigma).any() for rows, prior in given):
        return []
    root, estimate = inverse_root(problem.likelihood.curvature(x)[2][:size, :size]), start[:size]
    for rows, prior in given:
        distances, errors = np.abs(rows @ estimate - prior.mu), np.sqrt(squared_norms(rows @ root))
        gain = (prior.nu + 1) * np.log(distances / prior.sigma) - (distances / errors) ** 2 / 2
        torn = (errors > prior.sigma) & (distances > 2 * errors) & (gain > -NEGLIGIBLE)
        found += [(row, np.array([prior.mu, row @ estimate])) for row in rows[torn]]
    return found


def _apart(first: Laplace, second: Laplace, size: int) -> bool:
    step = (first.mode.best - second.mode.best)[:size]
    return max(step @ each.mode.information[:size, :size] @ step for each in (first, second)) > MIN_SEPARATION**2
