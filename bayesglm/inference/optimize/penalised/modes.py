"""Posterior modes with exact zeros, and the normal approximation at them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from bayesglm.inference.optimize.mode import ROUGH as CLOSE_ENOUGH
from bayesglm.inference.optimize.mode import checked, posterior_mode
from bayesglm.inference.optimize.newton import inverse_root
from bayesglm.inference.optimize.penalised.losses import RowLoss
from bayesglm.inference.optimize.penalised.scaling import Setting, contrasts
from bayesglm.inference.optimize.penalised.steps import Rates
from bayesglm.inference.optimize.penalised.tasks import Task, held_rows, no_minimum
from bayesglm.inference.optimize.penalised.tracing import EXACT, FEW_COORDINATES, ROUGH, Loss, trace
from bayesglm.inference.optimize.point import require_noise
from bayesglm.inference.problem import Problem
from bayesglm.model.density import Objective, Posterior, Reparameterised
from bayesglm.model.kernel import inner_aux, shaped
from bayesglm.model.model import Parameters
from bayesglm.numerics import Array, squared_norms
from bayesglm.priors import Laplace
from bayesglm.priors.resolved import Penalised

MAX_ROOT_CELLS = 2**24
ROTATE_FROM = 2_000
"""Coefficients beyond which a wide ridge gives up its standard errors, to be solved in the space of its rows."""
APPROACH = 0.7
"""The ratio of each λ to the last, on the way down to a sparse solution."""


@dataclass(frozen=True)
class Solution:
    point: Parameters
    root: Array | None
    """As `Estimate.root`. It is None where it would be too large."""
    freedom: float
    """The coefficients' effective degrees of freedom."""

    def at_dispersion(self, phi: float) -> Solution:
        """From a solution at φ = 1, under a prior whose scale follows φ."""
        root = None if self.root is None or np.isnan(phi) else self.root * np.sqrt(phi)
        return Solution(replace(self.point, aux=np.log([[phi]])), root, self.freedom)


def minimise_penalised_loss(problem: Problem) -> Solution:
    """The minimum of J, which is the mode at φ = 1 with flat priors on all but the slopes. Any width will do."""
    design, family, penalised = problem.design, problem.family, problem.model.penalty
    assert penalised is not None and penalised.penalty.lam is not None
    penalty, lam, layout = penalised.penalty, penalised.penalty.lam, design.schema.layout
    setting = Setting(family, problem.baseline, layout.intercept, penalty.l1_ratio, bool(penalty.standardize))
    rows = held_rows(design) if len(layout.names) > FEW_COORDINATES else design.rows
    task = Task.of_rows(setting, rows, rotate_from=ROTATE_FROM // (len(family.predictor_names) + 1))
    x, scaling = task.require_start(design), task.scaling
    if penalty.l1_ratio and len(x) > FEW_COORDINATES and rows.in_memory and task.largest_lam > lam:
        count = min(int(np.log(lam / task.largest_lam) / np.log(APPROACH)) + 2, 40)
        x = np.vstack([x, task.solve(np.geomspace(task.largest_lam, lam, count), ROUGH, x)])[-1]
    if not len(found := task.solve(np.array([lam]), EXACT, x)):
        raise no_minimum(design)
    assert isinstance(task.loss, RowLoss)
    active = np.flatnonzero(scaling.movable & ((found[0] != 0) | (scaling.rates.l1 == 0)))
    ridge = lam * scaling.rates.l2[active]
    root = inverse_root(task.loss.hessian(found[0], active, expected=family.linear_in_weights) + np.diag(ridge))
    freedom = len(active) - inner_aux(family) - float(ridge @ squared_norms(root))

    def parameters(batch: Array) -> Parameters:
        (by_class, free), basis = task.split(batch), design.rows.basis
        hyper = {"reference": basis.to_coef(by_class)[:, 0, int(layout.intercept) :]} if family.predictor_names else {}
        coef, aux = setting.with_others(by_class, free)
        return Parameters(basis.to_coef(coef), np.zeros((len(batch), 1)) if family.dispersed else aux, hyper=hyper)

    if task.rotation is not None or len(x) * len(active) > MAX_ROOT_CELLS:
        return Solution(parameters(found), None, freedom)
    steps = _scattered(root / np.sqrt(scaling.size), active, len(x))
    return Solution(parameters(found), _flattened(parameters(steps)), freedom)


@dataclass(frozen=True)
class _Negated(Loss):
    objective: Objective
    size: float
    convex = screened = False

    def evaluate(self, x: Array) -> tuple[Array, Array]:
        values, gradients = self.objective.gradient(x)
        return values / -self.size, gradients / -self.size

    def hessian(self, x: Array, places: Array) -> Array:
        return self.objective.curvature(x)[2] / self.size


def maximise_posterior(problem: Problem) -> Solution:
    """Under any mixture of smooth and Laplace priors. It needs the problem's geometry."""
    priors, likelihood = problem.model.priors, problem.likelihood
    assert priors is not None
    prior = replace(problem.posterior.prior, jacobian=False, at_kinks="omitted")
    smooth, maps, total = replace(problem.posterior, prior=prior), prior.coordinates, problem.baseline.total
    size, free_aux = maps.weights.shape[1], likelihood.free_aux
    # In the coordinates that the priors are placed on, each kink lies along an axis.
    rows = maps.rows()
    placed = np.vstack([*rows, np.eye(free_aux, size, size - free_aux)])
    centre, l1, l2 = _separable_terms(problem, size)
    starts = _starts(problem, replace(smooth, prior=replace(prior, at_kinks="smoothed")))
    inverse = linalg.inv(placed, check_finite=False)
    curvature = np.abs(np.einsum("ij,ij->j", smooth.curvature(starts[-1])[2] @ inverse, inverse))
    gain = np.sqrt(total / np.where(curvature > 0, curvature, total))
    loss = _Negated(Reparameterised(smooth, inverse * gain, inverse @ centre), total)
    rates, points = Rates(l1 * gain / total, np.zeros(size)), (np.array(starts) @ placed.T - centre) / gain
    points[0, : len(maps.weights)] *= (l1[: len(maps.weights)] == 0) | problem.family.constrained
    found = np.vstack([trace(loss, rates, np.ones(1), point, np.ones(size, bool), EXACT) for point in points])
    if not len(found):
        raise no_minimum(problem.design)
    x = found[(loss.evaluate(found)[0] + rates.value(found)).argmin()]
    active = np.flatnonzero((x != 0) | (l1 == 0))
    root = gain[active, None] * inverse_root(total * loss.hessian(x, active)[np.ix_(active, active)])
    freedom = len(active) - free_aux - l2[active] @ squared_norms(root)

    def parameters(batch: Array) -> Parameters:
        weights, intercepts, *rest, aux = np.split(batch, np.cumsum([len(part) for part in rows]), axis=1)
        weights = weights.reshape(len(batch), len(problem.baseline.intercept) + priors.all_classes, len(priors.means))
        slopes = contrasts(weights) if priors.all_classes else weights
        if intercepts.size:
            slopes = np.concatenate([(intercepts - slopes @ priors.means)[..., None], slopes], axis=-1)
        others = [
            np.hstack([centred - (own @ part.means)[:, None] * np.ones(centred.shape), own])
            for part, own, centred in zip(priors.parts.values(), rest[::2], rest[1::2], strict=True)
        ]
        coef = shaped(problem.family, np.hstack([slopes.reshape(len(batch), -1), *others]))
        aux = aux if free_aux else np.zeros((len(batch), problem.family.aux_size))
        return Parameters(coef, aux, hyper={"reference": weights[:, 0]} if priors.all_classes else {})

    point = parameters((centre + gain * x)[None])
    point = point if likelihood.dispersion is None else replace(point, aux=np.log([[likelihood.dispersion]]))
    return Solution(point, _flattened(parameters(_scattered(root, active, size))), freedom)


def _separable_terms(problem: Problem, size: int) -> Array:
    """For the weights, the intercepts and aux: each kink's place and rate, and a penalty's ridge."""
    priors, terms = problem.model.priors, np.zeros((3, size))
    assert priors is not None
    start = 0
    for own in (priors, *priors.parts.values()):
        weights, first = sum(len(part.places) for part in own.slopes), start
        start += weights + (own.intercept is not None) * problem.family.predictor_count
        placed = [(first + part.places, part.prior) for part in own.slopes]
        for places, prior in [*placed, (np.arange(first + weights, start), own.intercept)]:
            if isinstance(prior, Laplace):
                terms[0, places], terms[1, places] = prior.mu, 1 / prior.b
            elif isinstance(prior, Penalised):
                terms[1:, places] = prior.rates(priors.dispersion or 1.0)
    return terms


def _starts(problem: Problem, smoothed: Posterior) -> list[Array]:
    """No slopes, and the mode with the kinks rounded off. Where φ is free, each may lead to a mode of its own."""
    free_phi = problem.family.dispersed and problem.likelihood.free_aux
    aux = np.log([problem.baseline.dispersion]) if free_phi else problem.baseline.aux[: problem.likelihood.free_aux]
    null = np.concatenate([np.zeros(smoothed.prior.extra), problem.start, aux])
    if problem.geometry.defect and not free_phi:
        return [null]
    mode = require_noise(problem, posterior_mode(problem, smoothed, CLOSE_ENOUGH))
    if mode.outcome == "unbounded" or not np.isfinite(mode.value):
        checked(problem, mode, "posterior")
    return [null, mode.x]


def _scattered(root: Array, active: Array, size: int) -> Array:
    """The columns of `root` as steps in all the coordinates. There is at least one."""
    steps = np.zeros((max(len(active), 1), size))
    steps[: len(active), active] = root.T
    return steps


def _flattened(steps: Parameters) -> Array:
    return np.hstack([steps.coef.reshape(len(steps), -1), steps.aux]).T
