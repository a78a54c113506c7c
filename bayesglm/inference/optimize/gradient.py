"""The MLE and the MAP by the textbook optimiser.

The ascent starts from the intercept-only fit and is steered by gradients alone. Newton's method is run as well: it
diagnoses a model that has no maximum, supplies the dispersion and a MAP's standard errors, and checks the answer.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bayesglm.design.geometry import MAX_COEFFICIENTS
from bayesglm.design.rows import EncodedRows, StoredRows
from bayesglm.errors import BayesGLMError
from bayesglm.inference.estimate import Estimate
from bayesglm.inference.optimize.ascent import NAMES, ROUNDING, Ascent, Surface, climb
from bayesglm.inference.optimize.newton import inverse_root
from bayesglm.inference.optimize.penalised import fit_map
from bayesglm.inference.optimize.penalised.scaling import contrasts, counts_of
from bayesglm.inference.optimize.point import fit_mle, mle_at
from bayesglm.inference.problem import Problem
from bayesglm.inference.statistics import fit_statistics
from bayesglm.model.density import Objective, Posterior, Reparameterised
from bayesglm.model.kernel import RowKernel, inner_aux
from bayesglm.model.model import Parameters
from bayesglm.model.variables import Naming
from bayesglm.numerics import Array, weighted_sum

__all__ = ["Ascent", "fit_by_gradient"]

REACHED = 0.01
"""Standard errors from Newton's answer."""
WORST_CONDITION = 100.0
"""Of standardised predictors' information. Beyond it they are decorrelated too."""
BATCH_ROWS, MAX_BATCHES = 32, 100
MIN_DISPERSION = 1e-12
"""Of the response's own. A perfect fit has no standard errors to measure by."""


def fit_by_gradient(problem: Problem, ascent: Ascent) -> tuple[Problem, Estimate]:
    """As `fit_map`, and for the MLE too."""
    _require_suitable(problem, ascent)
    problem, newton = fit_map(problem) if problem.model.priors else (problem, fit_mle(problem))
    phi = _dispersion(problem, newton)
    frame = _Frame.of(_with_priors_and_dispersion(problem, phi))
    to_aux = frame.matrix[len(frame.start) - frame.posterior.likelihood.free_aux :]
    surface = Surface(frame.view(frame.posterior), frame.l1, partial(_batches, frame), to_aux)
    top, heights = climb(surface, surface.at(frame.inward(frame.start)), ascent)
    if problem.model.priors:
        estimate = _map_at(problem, frame.parameters(top.u), newton)
    else:
        estimate = mle_at(problem, frame.outward(top.u))
    # A fall of d²/2 in log density is d standard errors along the worst direction.
    shortfall = frame.height(newton.parameters) - top.height - 10 * ROUNDING * abs(top.height)
    distance = np.sqrt(2 * max(shortfall, 0))
    cautions = () if distance <= REACHED else (_failure(ascent, heights, distance),)
    return problem, replace(
        estimate,
        algorithm=f"{NAMES[ascent.optimizer]}, {_epochs(heights)}" + ": NOT CONVERGED" * bool(cautions),
        history=2 * (_saturated(problem) - phi * heights) / problem.baseline.total,
        cautions=(*cautions, *newton.cautions),
    )


def _require_suitable(problem: Problem, ascent: Ascent) -> None:
    if ascent.optimizer == "sgd" and not isinstance(problem.design.rows, EncodedRows):
        raise BayesGLMError("optimizer='sgd' shuffles the rows, so they must be in memory. Use 'gradient' or 'newton'.")
    if (count := len(problem.model.coef_names)) > MAX_COEFFICIENTS:
        raise BayesGLMError(
            f"optimizer='{ascent.optimizer}' takes up to {MAX_COEFFICIENTS:,} coefficients, and the formula makes "
            f"{count:,}. Use optimizer='newton'."
        )


def _dispersion(problem: Problem, newton: Estimate) -> float:
    """The rule has no φ in it. φ weighs the rows against a prior, and sets the size of a standard error."""
    if not problem.family.dispersed:
        return 1.0
    phi, typical = float(np.exp(newton.parameters.aux[0, 0])), problem.baseline.dispersion
    if np.isnan(phi):
        return typical
    return phi if problem.model.priors else max(phi, MIN_DISPERSION * typical)


def _with_priors_and_dispersion(problem: Problem, phi: float) -> Problem:
    """The MLE is the mode under flat priors."""
    problem = replace(problem, model=replace(problem.model, priors=Naming(problem.model).priors)).with_geometry()
    return problem.with_plug_in(phi) if problem.family.dispersed else problem


@dataclass(frozen=True)
class _Frame:
    """The coordinates u of the ascent: x = origin + matrix·u. Each kink lies where one of them is zero."""

    problem: Problem
    posterior: Posterior
    """Without its kinks."""
    start: Array
    matrix: Array
    origin: Array
    l1: Array
    centres: Array
    """The kinks' places, among the weights, the intercepts and aux."""

    @staticmethod
    def of(problem: Problem) -> _Frame:
        prior, likelihood = replace(problem.posterior.prior, jacobian=False, at_kinks="omitted"), problem.likelihood
        maps, extra, free_aux = prior.coordinates, prior.extra, likelihood.free_aux
        start = np.concatenate([np.zeros(extra), problem.start, problem.baseline.aux[:free_aux]])
        information, size = prior.information(start), len(start)
        information[extra:, extra:] += likelihood.curvature(start[extra:], expected=True)[2]
        centred = np.linalg.inv(np.vstack([*maps.rows(), np.eye(free_aux, size, size - free_aux)]))
        curvature = np.abs(np.einsum("ij,ij->j", information @ centred, centred))
        gain = np.where(curvature > 0, curvature, 1.0) ** -0.5
        matrix, (centres, rates) = centred * gain, np.zeros((2, size))
        for kink in prior.kinks:
            places = np.abs(kink.map @ centred).argmax(axis=1)
            centres[places], rates[places] = kink.centre, kink.rate
        if not prior.kinks and np.linalg.cond(np.nan_to_num(matrix.T @ information @ matrix)) > WORST_CONDITION:
            matrix = inverse_root(information)
        origin = centred @ centres if prior.kinks else start
        return _Frame(problem, Posterior(likelihood, prior), start, matrix, origin, rates * gain, centres)

    def view(self, posterior: Posterior) -> Objective:
        return Reparameterised(posterior, self.matrix, self.origin)

    def outward(self, u: Array) -> Array:
        return self.origin + self.matrix @ u

    def inward(self, x: Array) -> Array:
        return np.linalg.solve(self.matrix, x - self.origin)

    def parameters(self, u: Array) -> Parameters:
        prior, x = self.posterior.prior, self.outward(u)
        point, weights = self.problem.parameters(x[None]), prior.coordinates.weights @ x
        # Changing coordinates rounds, and a weight at its kink is reported exactly.
        held = np.flatnonzero(((u == 0) & (self.l1 > 0))[: len(weights)])
        weights[held] = self.centres[held]
        slopes = self.problem.model.by_formula(point.coef)[0][..., int(self.problem.design.schema.layout.intercept) :]
        slopes[:] = contrasts(weights.reshape(1, -1, prior.extra)) if prior.extra else weights.reshape(slopes.shape)
        return replace(point, hyper={"reference": weights[None, : prior.extra]}) if prior.extra else point

    def height(self, point: Parameters) -> float:
        reference = point.hyper["reference"][0] if self.posterior.prior.extra else []
        working = self.problem.design.rows.basis.from_coef(point.coef).ravel()
        x = np.concatenate([reference, working, point.aux[0, : self.problem.likelihood.free_aux]])
        return float(self.posterior.value(x[None])[0] - self.l1 @ np.abs(self.inward(x)))


def _batches(frame: _Frame, rng: np.random.Generator) -> Iterator[Objective]:
    rows, family = frame.problem.design.rows, frame.problem.family
    assert isinstance(rows, EncodedRows)
    count = min(max(rows.count // BATCH_ROWS, 8), MAX_BATCHES, rows.count)
    for members in np.array_split(rng.permutation(rows.count), count):
        block = rows.encoded.block(rows.layout, rows.basis, members)
        block = replace(block, observed=replace(block.observed, frequency=count * counts_of(block)))
        yield frame.view(frame.posterior.with_kernel(RowKernel(family, StoredRows(block), len(rows.layout.names))))


def _map_at(problem: Problem, point: Parameters, newton: Estimate) -> Estimate:
    assert newton.statistics is not None and problem.model.priors is not None
    point = replace(point, aux=newton.parameters.aux) if problem.family.dispersed else point
    model = replace(problem.model, dispersion=None) if problem.model.priors.plug_in else problem.model
    found = fit_statistics(problem.design, model, point, problem.baseline.total, 0)
    statistics = replace(newton.statistics, deviance=found.deviance, loglik=found.loglik)
    return replace(newton, parameters=point, statistics=statistics)


def _saturated(problem: Problem) -> float:
    """What turns the kernel into a deviance. Where that depends on aux, the loss is −2·loglik instead."""
    family, rows = problem.family, problem.design.rows.without_predictors()
    if inner_aux(family):
        return 0.0
    aux = np.zeros(family.aux_size)
    return rows.sum(lambda block: weighted_sum(family.saturated_kernel(block.observed.y, aux), block.observed.mass))


def _epochs(heights: Array) -> str:
    return f"{len(heights) - 1:,} epoch{'s' * (len(heights) != 2)}"


def _failure(ascent: Ascent, heights: Array, distance: float) -> str:
    if ascent.learning_rate is None:
        advice = "Allow more epochs"
    elif heights[-1] < heights.max():
        advice = f"The loss rose, so learning_rate={ascent.learning_rate:g} is too high. Lower it, leave it out"
    else:
        advice = "Allow more epochs, leave learning_rate out"
    return (
        f"optimizer='{ascent.optimizer}' did not converge in {_epochs(heights)}: these estimates are about "
        f"{distance:.2g} standard errors from the maximum. {advice}, or use optimizer='newton'."
    )
