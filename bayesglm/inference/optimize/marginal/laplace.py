"""Laplace's approximation to the likelihood with the effects integrated out, and its gradient.

A smooth's coefficients are integrated out with them. It is exact for a Gaussian response. The gradient follows the mode
as it moves, by one more solve (Kristensen and others, 2016).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from bayesglm.inference.optimize.marginal.gaussian import Gaussian, standardised_loadings, times_factors
from bayesglm.inference.optimize.marginal.serial import SerialSlopes
from bayesglm.inference.optimize.newton import binding_pulls
from bayesglm.inference.problem import Problem
from bayesglm.model.default_prior import WIDTH
from bayesglm.model.joint import Joint
from bayesglm.model.pattern import Pattern
from bayesglm.model.prior_density import PriorDensity
from bayesglm.numerics import LOG_2PI, Array, squared_norms

MAX_STEPS = 60
MAX_HALVINGS = 30
DIFFERENCE = 1e-4

type Role = Literal["held", "maximised", "integrated"]
"""What is done with the coefficients."""


@dataclass(frozen=True)
class Point:
    x: Array
    u: Array
    aux: Array
    """The free ones."""
    choleskys: list[Array]
    directions: tuple[int, ...] = ()
    """Of the monotone effects."""


@dataclass(frozen=True)
class Evaluation:
    """At a point whose effects, and whose coefficients unless they are held, are at their conditional mode."""

    point: Point
    value: float
    gaussian: Gaussian
    x_slopes: Array
    aux_slopes: Array
    aux_information: Array
    """Rough, and for each alone."""
    cholesky_slopes: list[Array]
    freedom: list[Array]
    """For each effect of each term, how many levels' worth the data determine."""


@dataclass(frozen=True)
class Marginal:
    problem: Problem
    joint: Joint
    pattern: Pattern
    prior: PriorDensity | None
    """On x and aux. The terms' own priors are left to the caller, since they depend on its coordinates."""
    role: Role

    @cached_property
    def _free_dispersion(self) -> bool:
        return self.problem.family.dispersed and self.problem.likelihood.free_aux > 0

    def family_aux(self, free: Array) -> tuple[Array, float]:
        """With 1/φ."""
        aux = self.problem.likelihood.split(free)[1]
        return aux, float(np.exp(-aux[0])) if self.problem.family.dispersed else 1.0

    def normaliser(self, aux: Array) -> Array:
        """With its first two derivatives, where it has any."""
        if len(aux) != 1:
            return np.zeros(3)
        return self.problem.normaliser.derivatives(float(aux[0]))

    def log_prior(self, x: Array, aux: Array) -> tuple[float, Array]:
        both = np.append(x, aux)[None]
        return (float(self.prior.value(both)[0]), self.prior.gradient(both)[0]) if self.prior else (0.0, 0 * both[0])

    def _prior_information(self, x: Array, point: Point, precisions: Array) -> Array | None:
        places = self.joint.smooths.places
        if self.role == "held" and not len(places):
            return None
        found = np.zeros((len(x),) * 2)
        if self.prior:
            found += self.prior.information(np.append(x, point.aux))[: len(x), : len(x)]
        if self.prior and point.directions:  # its neighbours hold a level that has no rows
            steps = self.joint.monotone.steps(point.directions) / (WIDTH * (self.problem.baseline.unit or 1))
            found += steps.T @ steps
        found[places, places] += precisions
        return found

    def _step(self, gaussian: Gaussian, x: Array, point: Point, for_x: Array, for_v: Array) -> tuple[Array, Array]:
        """Newton's, within the bounds on any monotone effect's steps."""
        step_x, step_v = gaussian.solve(for_x, for_v)
        if not point.directions or self.role == "held" or not np.isfinite(step_x).all():
            return step_x, step_v
        rows = self.joint.monotone.steps(point.directions)
        none = np.zeros(len(rows))
        return gaussian.solve(
            for_x - binding_pulls(rows @ gaussian.root, rows @ (x + step_x), none - np.inf, none) @ rows, for_v
        )

    def at(self, start: Point, tolerance: float) -> Evaluation | None:
        """None where there is no valid mode. `tolerance` is on twice the gain that a Newton step promises."""
        joint, (aux, precision) = self.joint.at(start.choleskys), self.family_aux(start.aux)
        pairs = zip(joint.terms, start.choleskys, strict=True)
        if not all(np.isfinite(c).all() and c.diagonal()[: placed.term.sds].all() for placed, c in pairs):
            return None
        loadings = standardised_loadings(joint, start.choleskys)
        inverses = list(map(np.linalg.inv, start.choleskys[: len(joint.groups)]))
        x, v, exact = start.x, times_factors(joint, inverses, start.u), joint.family.quadratic
        if exact:  # any start will do, and zero keeps the most digits
            v = np.zeros(len(v))
        smoothed, precisions = joint.smooths.places, joint.smooths.precisions(joint.smooths.sds(start.choleskys))
        moving = smoothed if self.role == "held" else slice(None)

        def evaluate(x: Array, v: Array) -> tuple[float, Array, Array]:
            eta = joint.offset + joint.fixed_part(x) + joint.effects_part(loadings, v)
            prior, slopes = self.log_prior(x, start.aux)
            slopes[smoothed] -= precisions * x[smoothed]
            prior += joint.log_normaliser - (v @ joint.times_prior(v) + precisions @ x[smoothed] ** 2) / 2
            return precision * float(joint.kernel(eta, aux).sum()) + prior, eta, slopes

        value, eta, prior_slopes = evaluate(x, v)
        gaussian = None
        for _ in range(MAX_STEPS if np.isfinite(value) else 0):
            prior, score = self._prior_information(x, start, precisions), precision * joint.score(eta, aux)
            for expected in (False, True)[: 2 * (gaussian is None or not exact)]:
                weights = precision * joint.information(eta, aux, expected=expected)
                gaussian = Gaussian(joint, self.pattern, loadings, weights, prior)
                if np.isfinite(gaussian.cholesky.log_determinant):
                    break
            assert gaussian is not None
            gaussian = gaussian.with_prior(prior, moving)
            for_x = joint.to_coefficients(score) + prior_slopes[: len(x)]
            for_v = joint.to_effects(loadings, score) - joint.times_prior(v)
            step_x, step_v = self._step(gaussian, x, start, for_x, for_v)
            if not (decrement := step_x @ for_x + step_v @ for_v) < np.inf:
                return None
            for _ in range(MAX_HALVINGS):
                trial = evaluate(x + step_x, v + step_v)
                if trial[0] >= value - 1e-9 - 1e-13 * abs(value):
                    break
                step_x, step_v, decrement = step_x / 2, step_v / 2, 0.0
            else:
                break
            gain = trial[0] - value
            x, v, (value, eta, prior_slopes) = x + step_x, v + step_v, trial
            if max(2 * gain, decrement) < tolerance or (exact and not self.prior):
                break
        if gaussian is None:
            return None
        point = replace(start, x=x, u=times_factors(joint, start.choleskys, v))
        return self._with_slopes(point, v, eta, value, prior_slopes, gaussian, inverses)

    def _with_slopes(
        self, point: Point, v: Array, eta: Array, value: float, prior: Array, gaussian: Gaussian, inverses: list[Array]
    ) -> Evaluation | None:
        joint, (aux, precision), size = gaussian.joint, self.family_aux(point.aux), len(point.x)
        integrated, normaliser = self.role == "integrated", self.normaliser(point.aux)
        smoothed, sds = joint.smooths.places, joint.smooths.sds(point.choleskys)
        precisions, with_x = joint.smooths.precisions(sds), integrated or len(smoothed) > 0
        inner = (
            gaussian if self.role != "maximised" else gaussian.with_prior(gaussian.prior if with_x else None, smoothed)
        )
        value += normaliser[0] + inner.log_volume + np.log(precisions).sum() / 2
        value += integrated * (size - len(smoothed)) * LOG_2PI / 2
        score, shift, for_x, lean = precision * joint.score(eta, aux), np.zeros(eta.shape), np.zeros(size), 0 * v
        aux_slopes, aux_information = prior[size:] + normaliser[1], np.zeros(len(point.aux)) - normaliser[2]
        if not joint.family.quadratic:
            covariances = inner.row_covariances(with_x=with_x)

            def half_trace(at: Array, aux: Array) -> Array:
                return precision / 2 * np.einsum("pqn,pqn->n", covariances, joint.information(at, aux))

            # The log determinant's slopes in η, and how they move the value as the mode follows the parameters.
            steps = DIFFERENCE * self._room(eta) * np.eye(joint.predictors)[..., None]
            pull = np.array([(half_trace(eta - s, aux) - half_trace(eta + s, aux)) / (2 * s.sum(0)) for s in steps])
            for_x, lean = gaussian.solve(joint.to_coefficients(pull), joint.to_effects(gaussian.loadings, pull))
            shift = joint.fixed_part(for_x) + joint.effects_part(gaussian.loadings, lean)
            for k, step in enumerate(DIFFERENCE * np.eye(len(point.aux))[: 0 if self._free_dispersion else None]):
                ends = [
                    (joint.kernel(eta, at).sum(), np.vdot(joint.score(eta, at), shift) - half_trace(eta, at).sum())
                    for at in (aux + step, aux - step)
                ]
                aux_slopes[k] += (sum(ends[0]) - sum(ends[1])) / (2 * DIFFERENCE)
                aux_information[k] += (2 * joint.kernel(eta, aux).sum() - ends[0][0] - ends[1][0]) / DIFFERENCE**2
            x_slopes = joint.to_coefficients(score + pull - np.einsum("pqn,qn->pn", gaussian.weights, shift))
            x_slopes -= 0 if gaussian.prior is None else gaussian.prior @ for_x
        else:
            x_slopes = joint.to_coefficients(score)
        slopes, freedom = [], []
        for placed, blocks, inverse in zip(
            joint.groups, inner.level_covariances(with_x=with_x), inverses, strict=False
        ):
            effects, learned = placed.by_level(v), placed.term.levels * np.eye(len(inverse)) - blocks.sum(axis=0)
            leaning = effects.T @ placed.by_level(lean)
            slopes.append(inverse.T @ (effects.T @ effects + leaning + leaning.T - learned))
            freedom.append(learned.diagonal())
        variances, weights = squared_norms(inner.root[smoothed]), point.x[smoothed]
        of_sds, governed = joint.smooths.slopes(sds, weights * (weights + 2 * for_x[smoothed]), variances)
        slopes, freedom = [*slopes, *of_sds[:, None, None]], [*freedom, *governed[:, None]]
        if joint.correlation:
            serial = SerialSlopes(inner, point.choleskys, v, lean, eta, aux, shift, precision, with_x)
            slopes, freedom = serial.added_to_the_latent(slopes, freedom)
        if self._free_dispersion:
            used = sum(map(np.sum, freedom)) + (size - len(smoothed)) * integrated
            if integrated and self.prior and not self.prior.following:
                used -= np.vdot(gaussian.prior @ gaussian.root, gaussian.root) - precisions @ variances
            aux_slopes += used / 2 - precision * joint.kernel(eta, aux).sum() - np.vdot(score, shift)
            aux_information[0] = max(self.problem.baseline.total - used, 1) / 2
        if joint.correlation:
            slopes.insert(len(joint.groups), serial.slope())
            freedom.insert(len(joint.groups), serial.freedom(freedom))
        if not np.isfinite(value + aux_slopes.sum() + sum(each.sum() for each in slopes)):
            return None
        return Evaluation(point, value, gaussian, x_slopes + prior[:size], aux_slopes, aux_information, slopes, freedom)

    def _room(self, eta: Array) -> Array:
        """A change in each η over which the family's curvature changes much."""
        family, (low, high) = self.problem.family, self.problem.family.limits
        room = np.ones(eta.shape)
        if family.constrained:
            family.main(room)[:] = np.minimum(family.main(eta) - low, high - family.main(eta))
        elif not family.link.unitless:
            family.main(room.reshape(-1, 1 + len(family.modelled), eta.shape[1]))[:] = self.problem.baseline.unit
        return room
