"""Point estimates with standard errors: the MLE, and the MAP under smooth priors."""

from dataclasses import replace

import numpy as np
from scipy import linalg

from bayesglm.design.geometry import widest
from bayesglm.design.rows import Block
from bayesglm.errors import BayesGLMError, listing
from bayesglm.families import Parameter
from bayesglm.families.links import LOG
from bayesglm.inference.estimate import Estimate
from bayesglm.inference.optimize.mode import (
    at_typical_dispersion,
    checked,
    highest_mode,
    maximum_likelihood,
    require_noise_at,
)
from bayesglm.inference.optimize.newton import Mode, inverse_root
from bayesglm.inference.problem import Problem
from bayesglm.inference.statistics import fit_statistics
from bayesglm.model.kernel import QuadraticKernel
from bayesglm.model.model import Parameters
from bayesglm.numerics import Array

NEWTON = "Newton's method"
FAR_AUX = 6.0
"""Beyond it, a parameter that a search could not settle was on its way to its limit."""


def fit_mle(problem: Problem) -> Estimate:
    problem.geometry.require_full_rank()
    mode = maximum_likelihood(problem)
    information = mode.information if problem.family.canonical else None
    return replace(mle_at(problem, mode.best, information), cautions=_cautions(problem, mode))


def mle_at(problem: Problem, x: Array, information: Array | None = None) -> Estimate:
    """The estimate at a maximum of `at_typical_dispersion(problem)`, with R's standard errors."""
    likelihood, size = at_typical_dispersion(problem), len(problem.start)
    expected = problem.family.linear_in_weights  # R's convention, which only an exponential family has
    root = inverse_root(likelihood.curvature(x, expected)[2] if information is None else information)
    estimated = problem.family.dispersed and problem.model.dispersion is None
    point = problem.parameters(np.append(x, [0.0] * estimated)[None])
    statistics = fit_statistics(
        problem.design, problem.model, point, problem.baseline.total, size, _squares(problem, x)
    )
    if estimated:
        if not statistics.residual_dof > 0:
            raise BayesGLMError(
                f"{widest(problem.design)} With as many coefficients as rows, the noise cannot be estimated. "
                "Use fewer terms, or give dispersion=."
            )
        # A perfect fit has φ = 0, whose logarithm the least positive number stands in for.
        point = replace(point, aux=np.log([[max(statistics.dispersion, 1e-300)]]))
        scale = np.sqrt(statistics.dispersion / problem.baseline.dispersion)
        root = linalg.block_diag(root * scale, np.sqrt(2 / statistics.residual_dof))
    return Estimate("mle", NEWTON, point, root=problem.coefficient_root(root), statistics=statistics)


def _squares(problem: Problem, x: Array) -> float | None:
    if not isinstance(kernel := problem.kernel, QuadraticKernel):
        return None
    return max(2 * float(problem.baseline.saturated - kernel.value(x[None], np.zeros((1, 1)))[0]), 0.0)


def fit_smooth_map(problem: Problem) -> Estimate:
    posterior = replace(problem.posterior, prior=replace(problem.posterior.prior, jacobian=False))
    mode = checked(problem, require_noise(problem, highest_mode(problem, posterior)), "posterior")
    return replace(map_at(problem, mode.best, mode.information), cautions=_cautions(problem, mode))


def map_at(problem: Problem, x: Array, information: Array) -> Estimate:
    """The estimate at a mode of `problem.posterior`. Its standard errors are the normal approximation's."""
    point = problem.parameters(x[None])
    statistics = fit_statistics(problem.design, problem.model, point, problem.baseline.total, len(problem.start))
    statistics = replace(statistics, dispersion=float(problem.family.dispersion(point.aux)[0, 0]))
    return Estimate(
        "map", NEWTON, point, root=problem.coefficient_root(inverse_root(information)), statistics=statistics
    )


def require_noise(problem: Problem, mode: Mode) -> Mode:
    if problem.family.dispersed and problem.likelihood.free_aux:
        # A search that is still falling when rounding stops it was on its way to zero.
        require_noise_at(problem, mode.x[-1] - (0 if mode.outcome == "converged" else np.log(1e12)))
    return mode


def _cautions(problem: Problem, mode: Mode) -> tuple[str, ...]:
    if mode.outcome == "converged":
        return ()
    x = np.append(mode.x, [0.0] * (problem.family.dispersed and not problem.model.priors))
    return unbounded_aux(problem, problem.parameters(x[None]))


def unbounded_aux(problem: Problem, point: Parameters) -> tuple[str, ...]:
    """What became of the family's own parameters in a search that found no maximum."""
    family, response = problem.family, problem.design.schema.response
    limited = [own for own in family.without_formulas.parameters if own.limit]
    coef, effects = problem.design.rows.basis.from_coef(point.coef[0]), [values[0] for values in point.effects]

    def extremes(block: Block) -> Array:
        values = family.row_parameters(block.predictor(coef, effects), point.aux[0])
        auxes = [own.aux(values[own.name]) for own in limited]
        return np.array(
            [np.max(-aux if own.link == LOG else abs(aux)) for own, aux in zip(limited, auxes, strict=True)]
        )

    reach = problem.design.rows.collect(extremes).reshape(-1, len(limited)).max(axis=0) if limited else np.zeros(0)
    if not (gone := [own for own, far in zip(limited, reach, strict=True) if far > FAR_AUX]):
        names = listing(own.name for own in family.without_formulas.parameters)
        return (
            f"The search for {names} did not end at a maximum, so these estimates are in doubt. Use method='mcmc'.",
        )
    return tuple(_at_its_limit(own, response, modelled=own in family.modelled) for own in gone)


def _at_its_limit(own: Parameter, response: str, *, modelled: bool) -> str:
    if own.is_chance and modelled:
        return (
            f"The estimate of {own.name} runs to 0 or 1 in some rows, so its coefficients are arbitrary: its formula "
            f"finds rows of '{response}' that need no such zeros, or hold nothing else. Simplify it, or use "
            "method='mcmc'."
        )
    if own.link != LOG:
        fate = f"the chance '{own.name}' falls to 0" if own.is_chance else f"{own.name} rises to {own.least + 1:g}"
        return f"The estimate of {fate}: '{response}' is fitted best by the {own.limit}, whose coefficients these are."
    where, whose = (
        (" in some rows", "so its coefficients are arbitrary") if modelled else ("", "whose coefficients these are")
    )
    return (
        f"The estimate of {own.name} grows without bound{where}: the fit leaves '{response}' no "
        f"more spread than the family's limiting case, the {own.limit.capitalize()}, {whose}."
    )
