"""The peaks of a multilevel model's marginal: under its priors, and with the coefficients left to the data."""

from dataclasses import replace

import numpy as np

from bayesglm.errors import BayesGLMError
from bayesglm.inference.optimize.marginal.laplace import Marginal, Role
from bayesglm.inference.optimize.marginal.search import Peak, Surface
from bayesglm.inference.optimize.pilot import Pilot
from bayesglm.inference.optimize.starts import near_the_prior
from bayesglm.inference.problem import Problem
from bayesglm.model.kernel import inner_aux
from bayesglm.model.pattern import Pattern
from bayesglm.model.prior_density import PriorDensity
from bayesglm.numerics import Array
from bayesglm.runtime import Progress

MAX_POOLED_AUX = 3.0


def peaks_of(
    problem: Problem,
    pattern: Pattern,
    prior: PriorDensity | None,
    role: Role,
    x: Array,
    *,
    known: tuple[Peak, ...] = (),
) -> tuple[Surface, list[Peak]]:
    """From the `known` peaks of a like surface, or else from both sides."""
    with Progress("Finding the modes") as progress:
        surface = Surface(Marginal(problem, problem.joint, pattern, prior, role), progress, with_prior=bool(prior))
        starts = [(peak.probe.at, peak.probe.evaluation.point) for peak in known] or [surface.wide_start(x)]
        conflict = prior is not None and prior.constrains_coefficients and problem.model.priors.contradicted  # type: ignore
        if conflict:
            starts.append(surface.wide_start(near_the_prior(problem, starts[0][1].x)))
        peaks = surface.peaks(starts, from_below=bool(conflict or not known))
    if not peaks:
        link = problem.family.link.name
        advice = "Add an intercept, or change it." if problem.family.constrained else "Try fewer terms."
        raise BayesGLMError(f"No valid starting point was found for the {link} link. {advice}")
    return replace(surface, progress=Progress("")), peaks


def posterior_peaks(problem: Problem) -> tuple[Surface, list[Peak]]:
    prior = replace(problem.posterior.prior, at_kinks="smoothed")
    x = np.append(np.zeros(prior.extra), problem.start)
    return peaks_of(problem, problem.pattern, prior, "integrated", x, known=problem.peaks)


def marginal_pilot(problem: Problem, pooled: Pilot) -> tuple[Pilot, tuple[Peak, ...]]:
    """At the highest peak under flat priors on the coefficients, which `pooled` shows to be safe."""
    prior = problem.posterior.prior.without_coefficients()
    # The search starts aux afresh, so it cannot use coefficients that ran off with aux, as a hurdle's do with theta.
    start = problem.start if inner_aux(problem.family) and (pooled.aux > MAX_POOLED_AUX).any() else pooled.centre
    peaks = peaks_of(problem, problem.pattern, prior, "integrated", start)[1]
    found, errors = peaks[0].probe.evaluation, np.sqrt(np.linalg.inv(peaks[0].information).diagonal())
    dof = min((max(placed.term.levels - 1, 2) for placed in problem.joint.groups), default=pooled.dof)
    aux = found.point.aux
    information = found.gaussian.precision
    pilot = Pilot(found.point.x, information, pooled.drifting, aux, errors[: len(aux)], dof, pooled.trusted)
    return pilot, tuple(peaks)
