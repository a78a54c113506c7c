"""The exact maximum near a peak, in coordinates θ where a variance of zero is an ordinary point.

θ is the coefficients if the marginal holds them, the free aux, then the free entries of each term's Cholesky factor.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg

from bayesglm.inference.optimize.marginal.laplace import Evaluation, Marginal
from bayesglm.inference.optimize.marginal.quadrature import NODE_COUNTS, SETTLED, Quadrature
from bayesglm.inference.optimize.marginal.quasi_newton import Probe, ascend, differences, newton_step
from bayesglm.inference.optimize.marginal.search import Peak, Surface
from bayesglm.inference.optimize.newton import binding_pulls, inverse_root
from bayesglm.numerics import Array, lower_factor
from bayesglm.runtime import Progress

ROUGH, PRECISE, INNER = 1e-3, 1e-9, 1e-10
"""Tolerances on twice the gain that a step promises: before the Hessian, after it, and for the effects' mode."""
DIFFERENCE = 0.005
"""In standard errors."""
STALE = 0.01
"""A squared distance in standard errors, beyond which the Hessian is taken again."""
ZERO = 1e-7
"""In a level's standard errors: what stands for an sd of zero, since the gradient divides by it."""
KINK_CURVATURE = 1e-6
"""Of a Laplace prior's precision. Nothing else curves the direction in which all of a softmax's classes move alike."""
SERIAL_CURVATURE = 0.01
"""A correlation at its limit lies where h is infinite and has none."""
STALLED = 0.25
"""A squared distance from the promised maximum, in standard errors."""
MAX_ROUNDS = 8


@dataclass(frozen=True)
class Summit:
    marginal: Marginal
    progress: Progress
    free: tuple[Array, ...]
    """For each term, which entries of its factor are not held at zero."""
    floors: Array
    nodes: int = 0
    """Of quadrature, or 0 for Laplace's method."""

    @cached_property
    def held(self) -> Array:
        """The places in x of the coefficients that θ has."""
        joint = self.marginal.joint
        return np.setdiff1d(np.arange(joint.coefficients * (self.marginal.role == "held")), joint.smooths.places)

    @property
    def size(self) -> int:
        return len(self.held)

    def theta(self, x: Array, aux: Array, choleskys: list[Array]) -> Array:
        """From the `held` part of x."""
        return np.concatenate([x, aux, *(c[free] for c, free in zip(choleskys, self.free, strict=True))])

    def choleskys(self, theta: Array) -> list[Array]:
        """From θ along the last axis."""
        found, end = [np.zeros((*theta.shape[:-1], *free.shape)) for free in self.free], theta.shape[-1]
        for cholesky, free in zip(found[::-1], self.free[::-1], strict=True):
            cholesky[..., free], end = theta[..., end - free.sum() : end], end - free.sum()
        return found

    def __call__(self, theta: Array, near: Evaluation) -> Probe | None:
        marginal, point, count = self.marginal, near.point, len(near.point.aux)
        choleskys = self.choleskys(theta)
        for cholesky, floor in zip(choleskys, self.floors, strict=True):
            np.fill_diagonal(cholesky, np.where(np.abs(cholesky.diagonal()) < floor, floor, cholesky.diagonal()))
        start = replace(point, x=point.x.copy(), aux=theta[self.size :][:count], choleskys=choleskys)
        start.x[self.held] = theta[: self.size]
        self.progress.advance()
        if not (found := (Quadrature(marginal, self.nodes) if self.nodes else marginal).at(start, INNER)):
            return None
        value, slopes = found.value, list(found.cholesky_slopes)
        for k, placed in enumerate(marginal.joint.terms if marginal.prior else ()):
            prior, pull = placed.term.log_prior(choleskys[k])
            value, slopes[k] = value + prior, slopes[k] + pull
        return Probe(theta, value, self.theta(found.x_slopes[self.held], found.aux_slopes, slopes), found)

    def kinks(self, probe: Probe) -> tuple[Array, Array, Array]:
        """The rows on θ, centres and rates of the coefficients' Laplace priors."""
        prior, point = self.marginal.prior, probe.evaluation.point
        kinks = prior.kinks_at(point.aux) if prior else ()
        rows = np.vstack([np.zeros((0, self.size)), *(kink.map[:, self.held] for kink in kinks)])
        parts = [[np.zeros(0), *(np.full(len(k.map), getattr(k, name)) for k in kinks)] for name in ("centre", "rate")]
        return np.pad(rows, ((0, 0), (0, len(probe.at) - self.size))), *map(np.concatenate, parts)  # type: ignore

    def step(self, probe: Probe, information: Array) -> tuple[Array, float]:
        """Newton's, or the proximal one under Laplace priors, whose kinks the gradient leaves out, or bounds."""
        rows, centres, rates = self.kinks(probe) if self.marginal.prior else (np.zeros(0),) * 3
        directions = probe.evaluation.point.directions
        if not len(rows) and not (directions and self.size):
            return newton_step(probe, information)
        rows, root = rows.reshape(-1, len(probe.at)), inverse_root(information)
        bounds = self.marginal.joint.monotone.steps(directions) @ np.eye(self.marginal.joint.coefficients)[:, self.held]
        every, none = np.vstack([rows, bounds @ np.eye(self.size, len(probe.at))]), np.zeros(len(bounds))
        gaps, reached = rows @ probe.at - centres, every @ (probe.at + root @ (probe.gradient @ root))
        limits = np.append(-rates, none - np.inf), np.append(rates, none)
        pulls = binding_pulls(every @ root, reached - np.append(centres, none), *limits)
        step = root @ ((probe.gradient - pulls @ every) @ root)
        return step, float(probe.gradient @ step - rates @ (np.abs(gaps + rows @ step) - np.abs(gaps)))

    def climb(self, probe: Probe, information: Array, tolerance: float) -> tuple[Probe, Array]:
        reach = np.full(len(probe.at), np.inf)
        reach[self.size :][: len(probe.evaluation.point.aux)] = 2
        return ascend(self, probe, information, tolerance, reach, self.step)

    def curvature(self, probe: Probe, information: Array) -> tuple[Array, Array, list[Probe]]:
        """The information by differences, with the steps taken and the probes at their ends."""
        steps = DIFFERENCE * inverse_root(information).T
        changes, others = differences(self, probe, steps)
        rows, _, rates = self.kinks(probe)
        found = np.linalg.solve(steps, changes) + KINK_CURVATURE * (rows.T * rates**2) @ rows
        for placed, entry in zip(self.marginal.joint.terms, self.choleskys(np.arange(len(found))), strict=True):
            if not placed.term.sds:
                found[(int(entry[0, 0]),) * 2] += SERIAL_CURVATURE
        return (found + found.T) / 2, np.reshape([other.at - probe.at for other in others], steps.shape), others

    def on_boundary(self, probe: Probe, information: Array) -> tuple[Summit, Probe, Array] | None:
        """With an effect's sd, or its part that the others leave, held at zero, if that loses nothing."""
        point, errors = probe.evaluation.point, self.choleskys(np.linalg.norm(inverse_root(information), axis=1))
        for t, (cholesky, free) in enumerate(zip(point.choleskys, self.free, strict=True)):
            small = np.flatnonzero(np.abs(cholesky.diagonal()) < errors[t].diagonal() / 10)
            for k in small[: self.marginal.joint.terms[t].term.sds][::-1]:
                for row in (slice(None), slice(k, None))[: 1 + free[k, :k].any()]:
                    reduced, fewer = cholesky.copy(), free.copy()
                    reduced[k, row] = fewer[k, row] = fewer[:, k] = 0
                    if k + 1 < len(reduced):
                        reduced[k + 1 :, k + 1 :] = lower_factor(reduced[k + 1 :, k:])
                    other = replace(self, free=(*self.free[:t], fewer, *self.free[t + 1 :]))
                    theta = other.theta(
                        point.x[self.held], point.aux, [*point.choleskys[:t], reduced, *point.choleskys[t + 1 :]]
                    )
                    if (found := other(theta, probe.evaluation)) and found.value > probe.value - 1e-6:
                        places = np.arange(len(probe.at))
                        kept = other.theta(
                            places[: self.size], places[self.size :][: len(point.aux)], self.choleskys(places)
                        )
                        return other, found, information[np.ix_(*[kept.astype(int)] * 2)]
        return None


@dataclass(frozen=True)
class Maximum:
    summit: Summit
    probe: Probe
    information: Array
    steps: Array
    changes: list[tuple[Evaluation, Evaluation]]
    """Before and after each of the `steps` in θ."""

    @cached_property
    def reached(self) -> bool:
        """Laplace's method has false spikes where the effects' mode splits in two, and a climb can stall on one."""
        # There the effects are far less certain than under their prior alone.
        spike = any((each < -1).any() for each in self.probe.evaluation.freedom)
        return not spike and self.summit.step(self.probe, self.information)[1] < STALLED

    @cached_property
    def choleskys(self) -> list[Array]:
        """With their exact zeros."""
        return self.summit.choleskys(self.probe.at)


def maximum_near(peak: Peak, surface: Surface, marginal: Marginal, progress: Progress) -> Maximum | None:
    found, terms = peak.probe.evaluation, [placed.term for placed in marginal.joint.terms]
    rows = found.gaussian.weights.trace().sum()
    floors = ZERO / np.sqrt(np.abs(rows) / np.array([term.levels for term in terms]))
    free = tuple(np.tri(t.size, dtype=bool) if t.correlated else np.eye(t.size, dtype=bool) for t in terms)
    summit = Summit(marginal, progress, free, floors)
    if Quadrature.suits(marginal):
        summit = replace(summit, nodes=Quadrature(marginal, NODE_COUNTS[0]).refined(found).nodes)

    def entries(h: Array) -> Array:
        aux, parts = surface.split(h)
        return summit.theta(np.zeros(0), aux, [term.cholesky(part) for term, part in zip(terms, parts, strict=True)])

    h = peak.probe.at
    change = np.reshape([(entries(h + step) - entries(h)) / 1e-6 for step in 1e-6 * np.eye(len(h))], (len(h),) * 2)
    change, own = np.linalg.pinv(change, rtol=0), found.gaussian.root[summit.held]
    of_x = np.linalg.inv(own @ own.T) if len(marginal.joint.smooths.places) else found.gaussian.precision
    of_x = of_x[: summit.size, : summit.size]
    information = linalg.block_diag(of_x, change @ peak.information @ change.T)
    if not (probe := summit(summit.theta(found.point.x[summit.held], found.point.aux, found.point.choleskys), found)):
        return None
    for _ in range(MAX_ROUNDS):
        base, information = summit.climb(probe, information, ROUGH)
        measured, steps, others = summit.curvature(base, information)
        information = np.linalg.inv((root := inverse_root(measured)) @ root.T)
        probe = summit.climb(base, information, SETTLED**1.5 if summit.nodes else PRECISE)[0]
        result = Maximum(summit, probe, information, steps, [(base.evaluation, each.evaluation) for each in others])
        moved = (probe.at - base.at) @ information @ (probe.at - base.at)
        while boundary := summit.on_boundary(probe, information):
            (summit, probe, information), moved = boundary, np.inf
        nodes = summit.nodes and Quadrature(marginal, summit.nodes).refined(probe.evaluation).nodes
        if nodes > summit.nodes:
            summit, moved = replace(summit, nodes=nodes), np.inf
            probe = summit(probe.at, probe.evaluation) or probe
        if moved < STALE:
            break
    return result
