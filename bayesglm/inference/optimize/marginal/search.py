"""The modes of the variance parameters' marginal, in h: the free aux, then each term's log sds and correlations.

Slopes that differ within and between groups give it two modes, one with a large sd and one with a small. So does a
prior that the data contradict, since a variance can absorb the misfit. The search climbs from each such side.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesglm.errors import BayesGLMError, listing
from bayesglm.inference.optimize.marginal.laplace import Evaluation, Marginal, Point
from bayesglm.inference.optimize.marginal.quasi_newton import Probe, ascend, newton_step
from bayesglm.inference.optimize.mode import NOISELESS, require_noise_at
from bayesglm.numerics import Array
from bayesglm.runtime import Progress

LARGE_SD = 20.0
"""In the predictor's units: it leaves the effects all but unshrunk."""
TOLERANCE = 0.05
MAX_FIXED_POINT_STEPS = 25
SETTLED = 0.25
DAMPING = 0.02
"""In observations. It halts a variance on its way to zero."""
FEW_LEVELS = 5
STRANDED = 1e9
"""A climb that stops with so much gain still promised is at no peak."""
MIN_NOISE = 1e-12
"""Of φ over the greatest group variance. Below it, the intercept's information is lost to rounding."""


@dataclass(frozen=True)
class Peak:
    probe: Probe
    information: Array

    @property
    def log_mass(self) -> float:
        return self.probe.value - float(np.linalg.slogdet(self.information)[1]) / 2


@dataclass(frozen=True)
class Surface:
    marginal: Marginal
    progress: Progress
    with_prior: bool = True
    """On the variance parameters."""

    def split(self, h: Array) -> tuple[Array, list[Array]]:
        aux = self.marginal.problem.likelihood.free_aux
        return h[..., :aux], [h[..., aux:][..., placed.variances] for placed in self.marginal.joint.terms]

    @cached_property
    def powers(self) -> Array:
        """A variance is exp(power·h). The power is 0 for what is no variance."""
        problem, terms = self.marginal.problem, [placed.term for placed in self.marginal.joint.terms]
        aux = np.full(problem.likelihood.free_aux, float(problem.family.dispersed))
        return np.concatenate([aux, *(2.0 * (np.arange(term.count) < term.sds) for term in terms)])

    def __call__(self, h: Array, near: Evaluation | Point) -> Probe | None:
        (aux, parts), terms = self.split(h), [placed.term for placed in self.marginal.joint.terms]
        start = near if isinstance(near, Point) else near.point
        choleskys = [term.cholesky(part) for term, part in zip(terms, parts, strict=True)]
        self.progress.advance()
        if (found := self.marginal.at(replace(start, aux=aux, choleskys=choleskys), TOLERANCE**2)) is None:
            return None
        own = [
            term.in_logs(part, slopes, with_prior=self.with_prior)
            for term, part, slopes in zip(terms, parts, found.cholesky_slopes, strict=True)
        ]
        gradient = np.concatenate([found.aux_slopes, *(slopes for _, slopes in own)])
        return Probe(h, found.value + sum(value for value, _ in own), gradient, found)

    def _freedom(self, probe: Probe) -> Array:
        """How many observations' worth each parameter rests on. A prior counts for one."""
        parts = [np.maximum(2 * probe.evaluation.aux_information, 0) + 1]
        for placed, freedom in zip(self.marginal.joint.terms, probe.evaluation.freedom, strict=True):
            parts.append(np.minimum(*np.maximum(freedom, 0)[np.array(placed.term.entries)]) + 1)
        return np.concatenate(parts)

    def rough_information(self, probe: Probe) -> Array:
        found, levels = self._freedom(probe), np.zeros(len(probe.at))
        for placed, part in zip(self.marginal.joint.terms, self.split(levels)[1], strict=True):
            part[:] = placed.term.levels + 1
        squared = found**2 / np.maximum(levels, found)
        return np.diag(np.where(self.powers == 2, 2 * squared + 0.5, np.where(levels, squared + 1, found / 2)))

    def _fixed_point_step(self, probe: Probe) -> Array:
        """Fellner and Schall's: each variance is multiplied by what pulls it up, over what pulls it down.

        That crosses orders of magnitude in a step, and passes over no peak.
        """
        point, powers, freedom = probe.evaluation.point, np.maximum(self.powers, 1), self._freedom(probe)
        parts = [self.marginal.log_prior(point.x, point.aux)[1][len(point.x) :]]
        for placed, h, cholesky in zip(
            self.marginal.joint.terms, self.split(probe.at)[1], point.choleskys, strict=True
        ):
            parts.append(placed.term.in_logs(h, 0 * cholesky, with_prior=self.with_prior)[1])
        gradient, prior, down = 2 * probe.gradient / powers, 2 * np.concatenate(parts) / powers, freedom - 1 + DAMPING
        up = np.maximum(gradient - prior + down, 1e-6 * DAMPING) + np.maximum(prior, 0)
        steps = np.log(up / (down + np.maximum(-prior, 0))) / powers
        return np.where(self.powers, steps, np.clip(probe.gradient / freedom, -1, 1))

    def climb(self, h: Array, near: Evaluation | Point, known: list[Peak]) -> Peak | None:
        """None if it is impossible, or leads to a known peak."""
        probe = self(h, near)
        for _ in range(MAX_FIXED_POINT_STEPS):
            if probe is None:
                return None
            step = self._fixed_point_step(probe)
            if any(self._same(probe, probe.at + step, peak) for peak in known):
                return None
            if np.abs(step).max(initial=0) < SETTLED:
                break
            trials = (self(probe.at + step * length, probe.evaluation) for length in (1, 0.3, 0.1))
            if not (better := next((each for each in trials if each and each.value > probe.value), None)):
                break
            probe = better
            self._require_noise(probe)
        assert probe is not None

        def step_of(probe: Probe, information: Array) -> tuple[Array, float]:
            step, promised = newton_step(probe, information)
            return step, 0.0 if any(self._same(probe, probe.at + step, peak) for peak in known) else promised

        probe, information = ascend(self, probe, self.rough_information(probe), TOLERANCE, np.ones(len(h)), step_of)
        self._require_noise(probe)
        step, promised = newton_step(probe, information)
        if not promised < STRANDED or any(self._same(probe, probe.at + step, peak) for peak in known):
            return None
        return Peak(probe, information)

    def _same(self, probe: Probe, h: Array, peak: Peak) -> bool:
        """Whether a climb that is heading for h is in a peak's basin. Sds that are both negligible do not differ."""
        other, freedom = peak.probe.evaluation, np.maximum(self._freedom(probe), self._freedom(peak.probe)) - 1
        if probe.evaluation.point.directions != other.point.directions:
            return False
        gap = np.abs(h - peak.probe.at) * (self.powers > 0)
        if ((gap > 2 * SETTLED) & (gap**2 * np.minimum(peak.information.diagonal(), freedom) > 3)).any():
            return False
        moved = np.linalg.solve(other.gaussian.root, probe.evaluation.point.x - other.point.x)
        return bool(moved @ moved < 4)

    def _require_noise(self, probe: Probe) -> None:
        problem, point = self.marginal.problem, probe.evaluation.point
        if not (problem.family.dispersed and len(point.aux)):
            return
        groups = point.choleskys[: len(self.marginal.joint.groups)]
        largest = max((np.abs(each).max() for each in groups), default=0) / (problem.baseline.unit or 1)
        if not groups:
            require_noise_at(problem, point.aux[0])
        if np.exp(point.aux[0]) < problem.baseline.dispersion * max(MIN_NOISE * min(largest, 1) ** 2, NOISELESS):
            schema = problem.design.schema
            raise BayesGLMError(
                f"The predictors and the levels of {listing(dict.fromkeys(group.name for group in schema.groups))} "
                f"give '{schema.response}' exactly, with no noise left to estimate. If it is the same throughout each "
                "level, keep one row for each and leave out the group term; or give dispersion=."
            )

    def _sds_of(self, size: float) -> Array:
        """In the predictor's units. A parameter's are 1, since an unshrunk spread collapses on an isolated row."""
        h = np.where(self.powers == 2, np.log(size * (self.marginal.problem.baseline.unit or 1)), 0.0)
        for placed in self.marginal.joint.of_parameters:
            h[self.marginal.problem.likelihood.free_aux :][placed.variances] = 0
        return h

    def wide_start(self, x: Array) -> tuple[Array, Point]:
        """Variances so large that the coefficients rest on the contrasts within groups, or on their prior."""
        problem, joint = self.marginal.problem, self.marginal.joint
        h, aux = self._sds_of(LARGE_SD), problem.baseline.aux
        self.split(h)[0][:] = np.log(problem.baseline.dispersion) if problem.family.dispersed else aux
        rising = Point(x, np.zeros(joint.effects), np.zeros(0), [], (1,) * len(joint.monotone.levels))
        return h, self._turned(rising, rising.directions)

    def _turned(self, point: Point, directions: tuple[int, ...]) -> Point:
        """With monotone effects of zero, which are within the bounds of any directions."""
        x = point.x.copy()
        x[self.marginal.joint.monotone.places] = 0
        return replace(point, x=x, directions=directions)

    def _other_directions(self, peaks: list[Peak]) -> Iterator[tuple[Array, Point]]:
        """Each monotone effect of the highest peak so far is reversed, until all those have been tried."""
        tried = {peak.probe.evaluation.point.directions for peak in peaks}
        while True:
            best = max(peaks, key=lambda peak: peak.probe.value).probe
            signs = best.evaluation.point.directions
            if not (left := {(*signs[:k], -signs[k], *signs[k + 1 :]) for k in range(len(signs))} - tried):
                return
            tried.add(min(left))
            yield best.at, self._turned(best.evaluation.point, min(left))

    def _other_starts(self, first: Peak, peaks: list[Peak]) -> Iterator[tuple[Array, Evaluation]]:
        terms, found, h = self.marginal.joint.terms, first.probe.evaluation, first.probe.at.copy()
        for placed, part, freedom in zip(terms, self.split(h)[1], found.freedom, strict=True):
            share = np.clip(freedom / placed.term.levels, 0.02, 1 - 1e-12)[: placed.term.sds]
            part[: len(share)] -= np.log(share / (1 - share) / 0.02) / 2
            part[len(share) :] = 0
        small, large = h, self._sds_of(1.0)
        yield small, found
        # Variances that rest on few levels can stand in for one another, so each is tried large alone, and small alone.
        of_groups = self.powers[: len(h) - len(self.marginal.joint.smooths.penalties)]
        freedom, sds = self._freedom(first.probe) - 1, np.flatnonzero(of_groups == 2)
        for k in sds[freedom[sds] < FEW_LEVELS] if len(sds) > 1 else ():
            h = np.where(np.arange(len(h)) == k, large[k] if freedom[k] < 1 else small[k], first.probe.at)
            yield h, found
        for other in peaks[1:2] if len(terms) > 1 else ():
            for k in range(len(terms)):
                for kept, given in ((first, other), (other, first)):
                    self.split(h := kept.probe.at.copy())[1][k][:] = self.split(given.probe.at)[1][k]
                    yield h, kept.probe.evaluation

    def peaks(self, starts: Sequence[tuple[Array, Evaluation | Point]], *, from_below: bool) -> list[Peak]:
        """The highest first. `from_below` also climbs from variances so small that the groups are all but pooled."""
        found: list[Peak] = []
        for h, near in starts:
            found += filter(None, [self.climb(h, near, found)])
        for power in (1, 2):
            # Unshrunk effects can run off to infinity, as a hurdle's do in a level of ones.
            if not found:
                h, near = starts[0]
                found += filter(None, [self.climb(h - power * np.log(LARGE_SD) * (self.powers == 2), near, found)])
        for h, near in self._other_directions(found) if found and from_below else ():
            found += filter(None, [self.climb(h, near, found)])
        found.sort(key=lambda peak: -peak.probe.value * bool(self.marginal.joint.monotone.levels))
        for h, near in (
            self._other_starts(found[0], found) if found and from_below and self.marginal.joint.terms else ()
        ):
            found += filter(None, [self.climb(h, near, found)])
        return sorted(found, key=lambda peak: -peak.probe.value)
