"""The priors' log density as a function of x = (reference class's weights, working coefficients, free aux)."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from scipy import linalg

from bayesglm.design.design import Design
from bayesglm.design.geometry import Geometry
from bayesglm.model.bounds import BoundedRows
from bayesglm.numerics import Array, Multiplier, kron, squared_norms, times_sparse
from bayesglm.priors.distributions import Distribution, Flat, Laplace, Normal, Prior, StudentT
from bayesglm.priors.resolved import JointNormal, JointStudentT, Penalised, PriorSet

STEP = 1e-4


@dataclass(frozen=True)
class Coordinates:
    """The linear maps from x to what priors are placed on."""

    weights: Array
    intercepts: Array
    """At the predictors' means."""
    extra: int
    parts: tuple[Coordinates, ...] = ()
    """Those of the parameters' formulas."""

    @staticmethod
    def of(design: Design, geometry: Geometry, priors: PriorSet, free_aux: int) -> Coordinates:
        predictors, columns = np.eye(design.family.predictor_count), len(geometry.sums)
        first = int(design.schema.layout.intercept)
        slopes = design.rows.basis.to_coef(np.eye(columns)).T[first:]
        centre, all_classes = geometry.sums / geometry.total, priors.all_classes
        if first:  # as a step from the plain means, which keeps its digits in any basis
            centre = centre + (priors.means - design.rows.basis.to_columns(centre)[first:]) @ slopes
        weights, intercepts = kron(predictors, slopes), kron(predictors, centre[None][:first])
        extra = len(slopes) if all_classes else 0
        if all_classes:
            reference = np.tile(np.eye(extra), (len(predictors) + 1, 1))
            weights = np.hstack([reference, np.vstack([np.zeros((extra, weights.shape[1])), weights])])
        main, *spans = design.rows.basis.spans
        size = (spans or [main])[-1].stop
        parts = tuple(
            Coordinates.of(part, own, priors.parts[name], 0).padded(span.start, size - span.stop + free_aux)
            for (name, part), own, span in zip(design.parts.items(), geometry.others, spans, strict=True)
        )
        intercepts = np.hstack([np.zeros((len(intercepts), extra)), intercepts])
        return replace(Coordinates(weights, intercepts, extra).padded(0, size - main.stop + free_aux), parts=parts)

    def padded(self, before: int, after: int) -> Coordinates:
        weights, intercepts = (
            np.hstack([np.zeros((len(rows), before)), rows, np.zeros((len(rows), after))])
            for rows in (self.weights, self.intercepts)
        )
        return Coordinates(weights, intercepts, self.extra)

    def rows(self) -> list[Array]:
        """Each formula's weights, and then its intercepts."""
        return [rows for each in (self, *self.parts) for rows in (each.weights, each.intercepts)]

    def placed(self, priors: PriorSet) -> list[tuple[Array, Prior | None]]:
        """Every prior on coefficients, with the map to what it is placed on."""
        found = [(self.intercepts, priors.intercept), *((self.weights[c.places], c.prior) for c in priors.slopes)]
        return found + [
            pair for maps, own in zip(self.parts, priors.parts.values(), strict=True) for pair in maps.placed(own)
        ]

    def standardised(self, spread: Array, places: Array | slice = slice(None)) -> Array:
        """From the coefficients to θ: all the others, and then the weights at `places` times `spread`."""
        unshrunk = np.delete(self.weights, places, axis=0)
        rows = np.vstack([self.intercepts, *self.rows()[2:], unshrunk, self.weights[places] * spread[:, None]])
        return rows[:, : len(rows)]


@dataclass(frozen=True)
class Kink:
    """The term −rate·|map·x − centre| of a Laplace prior."""

    map: Array
    centre: float
    rate: Array


@dataclass(frozen=True)
class StudentRows:
    """The term −(nu + k)/2·log1p(‖root·x − target‖²/nu) of a multivariate t, k being the number of rows."""

    root: Array
    target: Array
    nu: float

    @cached_property
    def gram(self) -> Array:
        return Multiplier(self.root).gram()

    @cached_property
    def _whitening(self) -> Multiplier:
        return Multiplier(self.root.T)

    def whitened(self, x: Array) -> Array:
        return self._whitening(x) - self.target

    def weight(self, squares: Array | float) -> Array:
        """A t is a normal whose precision is random. This is its mean, given the whitened rows' sum of squares."""
        return np.asarray((self.nu + len(self.root)) / (self.nu + squares))

    def value(self, x: Array) -> Array:
        return -(self.nu + len(self.root)) / 2 * np.log1p(squared_norms(self.whitened(x)) / self.nu)

    def gradient(self, x: Array) -> Array:
        whitened = self.whitened(x)
        return -(self.weight(squared_norms(whitened))[:, None] * whitened) @ self.root

    def information(self, x: Array, *, exact: bool = False) -> Array:
        """Unless `exact`, that of the normal which touches the t from below at x, and so is always positive."""
        whitened = self.whitened(x)
        squares = whitened @ whitened
        if not exact:
            return self.weight(squares) * self.gram
        radial = whitened @ self.root
        return self.weight(squares) * (self.gram - 2 / (self.nu + squares) * np.outer(radial, radial))

    def scaled(self, factor: float) -> StudentRows:
        """With its scale multiplied."""
        return StudentRows(self.root / factor, self.target / factor, self.nu)


@dataclass(frozen=True)
class Following:
    """The penalties whose scales follow a sampled φ, on the weights rows·x."""

    rows: Array
    penalties: tuple[Penalised, ...]

    def rates(self, phi: Array | float = 1.0) -> tuple[Array, Array]:
        l1, l2 = np.concatenate([each.rates(phi) for each in self.penalties], axis=-1)
        return l1, l2

    def log_normaliser(self, phi: Array) -> Array:
        return np.concatenate([each.log_normaliser(phi) for each in self.penalties], axis=-1)


@dataclass(frozen=True)
class PriorDensity:
    """All Gaussian priors are gathered into −‖root·x − target‖²/2. A learned scale is left to its own sampler."""

    coordinates: Coordinates
    root: Array
    target: Array
    students: tuple[StudentRows, ...]
    others: tuple[tuple[Array, Distribution], ...]
    kinks: tuple[Kink, ...]
    following: Following | None
    aux: tuple[tuple[slice, Distribution, float], ...]
    """For each of the family's constants: its places in aux, its prior, and the power of exp(aux) that this is on."""
    free_aux: int
    bounded: tuple[BoundedRows, ...] = ()
    on_logs: bool = False
    """Whether the priors on aux are normal priors on its logarithms, whose mode is then taken on that scale too."""
    jacobian: bool = True
    """Samplers need it. A mode is that of the PyMC model's own variables, as in `pm.find_MAP`, and does not."""
    at_kinks: Literal["exact", "smoothed", "omitted", "unsloped"] = "exact"
    """The last keeps their value, and leaves their slope in the coefficients to a proximal step."""
    exact_curvature: bool = False
    """Of the `students`. Near a mode it gives Newton's method its speed, and the MAP its standard errors."""

    @staticmethod
    def of(
        priors: PriorSet, design: Design, geometry: Geometry, free_aux: int, errors: Array, pins: Array | None = None
    ) -> PriorDensity:
        """`errors` are rough ones for the working coefficients. `pins` runs through the rows of all `bounded`."""
        maps = Coordinates.of(design, geometry, priors, free_aux)
        roots, targets = [np.zeros((0, maps.weights.shape[1]))], [np.zeros(0)]
        students: list[StudentRows] = []
        others, kinks, penalised, bounded = [], [], list[tuple[Array, Penalised]](), list[BoundedRows]()
        for rows, prior in maps.placed(priors):
            if isinstance(prior, Distribution) and prior.bounded:
                own = None if pins is None else pins[sum(len(each.rows) for each in bounded) :][: len(rows)]
                bounded.append(BoundedRows(rows, prior, np.linalg.norm(rows[:, : len(errors)] * errors, axis=1), own))
            elif isinstance(prior, JointNormal):
                roots.append(linalg.solve_triangular(prior.cholesky, rows, lower=True, check_finite=False))
                targets.append(linalg.solve_triangular(prior.cholesky, prior.mean, lower=True, check_finite=False))
            elif isinstance(prior, JointStudentT):
                root, target = times_sparse(prior.root, rows), prior.root @ prior.mean
                students += [StudentRows(root[block], target[block], prior.nu) for block in prior.blocks]
            elif isinstance(prior, StudentT) and len(rows) == 1:
                students.append(StudentRows(rows / prior.sigma, np.array([prior.mu / prior.sigma]), prior.nu))
            elif isinstance(prior, Normal):
                roots.append(rows / prior.sigma)
                targets.append(np.full(len(rows), prior.mu / prior.sigma))
            elif isinstance(prior, Laplace):
                kinks.append(Kink(rows, prior.mu, np.full(len(rows), 1 / prior.b)))
            elif isinstance(prior, Penalised) and design.family.dispersed and free_aux:
                penalised.append((rows, prior))
            elif isinstance(prior, Penalised):
                l1, l2 = prior.rates(priors.dispersion or 1.0)
                kinks += [Kink(rows, 0.0, l1)] if l1.any() else []
                roots.append(rows * np.sqrt(l2)[:, None])
                targets.append(np.zeros(len(rows)))
            elif isinstance(prior, Distribution) and not isinstance(prior, Flat):
                others.append((rows, prior))
        entries = design.family.aux_parameters[:free_aux]
        aux = tuple(
            (
                slice(entries.index(own), entries.index(own) + entries.count(own)),
                priors.aux[own.name],
                own.prior_variable(default=own.name not in priors.aux_given)[1],
            )
            for own in design.family.parameters
            if own in entries and own.name in priors.aux
        )
        root, target = np.vstack(roots), np.concatenate(targets)
        following = (
            Following(np.vstack([p[0] for p in penalised]), tuple(p[1] for p in penalised)) if penalised else None
        )
        on_logs = bool(aux) and all(not own.may_vanish and priors.aux.get(own.name) == own.prior for own in entries)
        return PriorDensity(
            maps,
            root,
            target,
            tuple(students),
            tuple(others),
            tuple(kinks),
            following,
            aux,
            free_aux,
            tuple(bounded),
            on_logs=on_logs,
        )

    @property
    def extra(self) -> int:
        return self.coordinates.extra

    @property
    def constrains_coefficients(self) -> bool:
        return bool(len(self.root) or self.students or self.others or self.kinks or self.following or self.bounded)

    def without_coefficients(self) -> PriorDensity:
        """The prior on aux alone."""
        return replace(
            self,
            root=self.root[:0],
            target=self.target[:0],
            students=(),
            others=(),
            kinks=(),
            following=None,
            bounded=(),
        )

    def kinks_at(self, aux: Array) -> tuple[Kink, ...]:
        """With that of a penalty whose scale follows φ."""
        if not self.following or not (rates := self.following.rates(np.exp(aux))[0]).any():
            return self.kinks
        return (*self.kinks, Kink(self.following.rows, 0.0, rates))

    @cached_property
    def _terms(self) -> tuple[BoundedRows, ...]:
        """Where kinks are smoothed for an approximation, so are bounds."""
        return tuple(replace(each, barrier=self.at_kinks == "smoothed" and each.pins is None) for each in self.bounded)

    @property
    def aux_priors(self) -> list[Distribution]:
        """For each entry of aux."""
        return [prior for places, prior, _ in self.aux for _ in range(places.start, places.stop)]

    @property
    def aux_powers(self) -> list[float]:
        return [power for places, _, power in self.aux for _ in range(places.start, places.stop)]

    def log_normaliser(self, aux: Array) -> Array:
        """Of a penalty whose scale follows φ, for aux shaped (batch, 1)."""
        return -self.following.log_normaliser(np.exp(aux)).sum(axis=1) if self.following else np.zeros(len(aux))

    def _absolute(self, scaled: Array) -> tuple[Array, Array, Array]:
        """|t| with its slope and a curvature. Newton's method gets the hyperbola √(1 + t²) in its place."""
        if self.at_kinks == "omitted":
            return (np.zeros_like(scaled),) * 3
        if self.at_kinks == "unsloped":
            return np.abs(scaled), np.zeros_like(scaled), np.zeros_like(scaled)
        smooth = np.hypot(1, scaled)
        return (
            (np.abs(scaled), np.sign(scaled), 1 / smooth)
            if self.at_kinks == "exact"
            else (smooth, scaled / smooth, 1 / smooth)
        )

    def _of_aux(self, x: Array, aux: Array) -> Array:
        """Every term that depends on aux."""
        total = np.zeros(len(x))
        if not self.aux:
            return total
        for places, prior, power in self.aux:
            logs = power * aux[:, places]
            total += (prior.log_density(np.exp(logs)) + (self.jacobian or self.on_logs) * logs).sum(axis=1)
        if self.following:
            (l1, l2), weights = self.following.rates(np.exp(aux)), x @ self.following.rows.T
            total -= (
                self._absolute(l1 * weights)[0] + l2 * weights**2 / 2 + self.following.log_normaliser(np.exp(aux))
            ).sum(1)
        return total

    def of_aux(self, aux: Array) -> Array:
        return self._of_aux(aux, aux)

    def of_coefficients(self, x: Array) -> Array:
        total = -squared_norms(x @ self.root.T - self.target) / 2
        for term in self.students + self._terms:
            total += term.value(x)
        for rows, prior in self.others:
            total += prior.log_density(x @ rows.T).sum(axis=1)
        for kink in self.kinks:
            total -= self._absolute((x @ kink.map.T - kink.centre) * kink.rate)[0].sum(axis=1)
        return total

    def value(self, x: Array) -> Array:
        return self.of_coefficients(x) + self._of_aux(x, x[:, x.shape[1] - self.free_aux :])

    def gradient(self, x: Array) -> Array:
        total = (self.target - x @ self.root.T) @ self.root
        for term in self.students + self._terms:
            total += term.gradient(x)
        for rows, prior in self.others:
            total += prior.gradient(x @ rows.T) @ rows
        for kink in self.kinks:
            total -= (self._absolute((x @ kink.map.T - kink.centre) * kink.rate)[1] * kink.rate) @ kink.map
        if not self.aux:
            return total
        aux = x[:, -self.free_aux :]
        if self.following:
            (l1, l2), weights = self.following.rates(np.exp(aux)), x @ self.following.rows.T
            total -= (self._absolute(l1 * weights)[1] * l1 + l2 * weights) @ self.following.rows
            total[:, -1] += (self._of_aux(x, aux + STEP) - self._of_aux(x, aux - STEP)) / (2 * STEP)
        else:
            for places, prior, power in self.aux:
                named = np.exp(power * aux[:, places])
                total[:, -self.free_aux :][:, places] += power * (
                    prior.gradient(named) * named + (self.jacobian or self.on_logs)
                )
        return total

    def information(self, x: Array) -> Array:
        """Minus the Hessian, with a positive stand-in wherever a prior is not concave or not smooth."""
        total = self.root.T @ self.root
        for student in self.students:
            total += student.information(x, exact=self.exact_curvature)
        for term in self._terms:
            total += term.information(x)
        weighted = [(rows, prior.curvature(rows @ x)) for rows, prior in self.others]
        weighted += [(k.map, self._absolute((k.map @ x - k.centre) * k.rate)[2] * k.rate**2) for k in self.kinks]
        if self.following:
            (l1, l2), rows = self.following.rates(np.exp(x[-1])), self.following.rows
            weighted.append((rows, self._absolute(l1 * (rows @ x))[2] * l1**2 + l2))
        for rows, curvature in weighted:
            total += (rows.T * curvature) @ rows
        if self.aux:
            steps = STEP * np.eye(self.free_aux, len(x), len(x) - self.free_aux)
            above, below = np.split(self.gradient(np.vstack([x + steps, x - steps])), 2)
            total[-self.free_aux :] = (below - above) / (2 * STEP)
            total[:, -self.free_aux :] = total[-self.free_aux :].T
        return total
