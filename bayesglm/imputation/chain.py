"""Imputation that is compatible with the model being fitted (Bartlett, Seaman, White and Carpenter, 2015).

A missing value's density is that of its column given the other predictors, times the model's own likelihood of the
response. The formula is evaluated at each candidate, so transforms, interactions and group terms all count.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from bayesglm.data.columns import Column, Labels, as_labels, as_numbers
from bayesglm.data.table import Frame
from bayesglm.design.design import Design
from bayesglm.design.rows import Block, EncodedRows
from bayesglm.errors import BayesGLMError
from bayesglm.formula.expression import callee
from bayesglm.formula.functions import FACTOR_FUNCTIONS
from bayesglm.imputation.covariates import Linear, Scale, Softmax
from bayesglm.inference.adaptation import adapted
from bayesglm.inference.mcmc.chains import Settings
from bayesglm.inference.methods import Procedure, problem_on
from bayesglm.inference.problem import Problem
from bayesglm.model.density import possible
from bayesglm.model.model import Parameters
from bayesglm.model.resolution import PriorChoices
from bayesglm.numerics import Array, scaled, squared_norms
from bayesglm.results.uncertainty import random_parameters

MAX_CLASSES, MAX_FEATURE_LEVELS = 30, 50
MIN_CANDIDATES, MAX_CANDIDATES = 8, 256
MAX_CANDIDATE_ROWS = 2**18
MIN_WARM_UP, MAX_WARM_UP = 3, 30
"""In spacings between imputations."""
MAX_SPACING = 20


@dataclass
class _Incomplete:
    """A column's gaps. Its units are rows, or the levels of a grouping factor that it is constant within."""

    name: str
    units: Array
    """Each row's."""
    rows: Array
    """Those to impute."""
    term: int | None
    """The group term whose levels are the units."""
    observed: Array
    """Its distinct observed values, or codes."""
    model: Linear | Softmax
    candidates: int = MIN_CANDIDATES
    snapped: bool = False
    """Whether only observed values are proposed, since the formula cannot take others."""


class Imputer:
    def __init__(
        self, design: Design, frame: Frame, masks: dict[str, Array], dispersion: float | None, rng: np.random.Generator
    ) -> None:
        """The model is taken under its default priors, whose mode is quick to find and always exists."""
        choices = PriorChoices(dispersion=dispersion)
        self.model, self.tally, self.rng = adapted(Problem.of(design, choices), choices).model, design.tally, rng
        self.frame, self.weights, schema = frame, scaled(np.ones(len(frame)), frame.frequency), design.schema
        self.memberships = [np.unique(group.codes, return_inverse=True)[1] for group in self._block(frame).groups]
        grouping = schema.columns_of([factor for term in schema.formula.groups for factor in term.by])
        factors = schema.columns_of([f for f in schema.formula.factors if callee(f.node) in FACTOR_FUNCTIONS])
        self.scales: dict[str, Scale | None] = {}
        for name in (name for name in schema.predictors if name not in grouping):
            seen = frame.columns[name][np.flatnonzero(~masks.get(name, np.zeros(len(frame), bool)))]
            numeric = not isinstance(seen, Labels) and name not in factors and len(np.unique(seen)) > 2
            self.scales[name] = Scale.of(as_numbers(name, seen)) if numeric else None
        self.incomplete = [found for name, mask in masks.items() if (found := self._describe(name, mask))]
        self.features = {name: self._features(name) for name in self.scales}
        # Successive sweeps are correlated by about the share of information that is missing, which is taken as the
        # root of the share of values, to be safe.
        share = max(np.sqrt(mask.mean()) for mask in masks.values())
        self.spacing = int(np.clip(np.ceil(np.log(0.1) / np.log(share)), 2, MAX_SPACING))

    def _describe(self, name: str, mask: Array) -> _Incomplete | None:
        """None if the other rows of each group give every missing value."""
        values, units, term = _raw(self.frame.columns[name]), np.arange(len(mask)), None
        observed = np.unique(values[~mask])
        for k, codes in sorted(enumerate(self.memberships), key=lambda pair: pair[1].max()):
            donors = np.zeros(codes.max() + 1, np.intp)
            donors[codes[mask]], donors[codes[~mask]] = np.flatnonzero(mask), np.flatnonzero(~mask)
            repeats = (~mask).sum() - len(np.unique(codes[~mask]))
            if repeats >= 10 and (values[donors[codes]] == values)[~mask].all():
                self._set(name, slice(None), values[donors[codes]])
                units, term, mask = codes, k, mask[donors[codes]]
                break
        if not mask.any() or len(observed) < 2:
            return None
        first = np.unique(units, return_index=True)[1]
        coarser = [codes[first] for codes in self.memberships if (codes[first][units] == codes).all() or term is None]
        groups = list({codes.tobytes(): codes for codes in coarser if codes.max() + 1 < len(first)}.values())
        weights = self.weights if term is None else np.ones(len(first))
        if self.scales[name] is None and len(observed) > MAX_CLASSES:
            raise BayesGLMError(
                f"The factor '{name}' has {len(observed):,} levels, and at most {MAX_CLASSES} can be imputed. Merge "
                "its rare levels, or drop the rows that lack it."
            )
        model = Linear(groups, weights) if self.scales[name] else Softmax(len(observed), groups, weights)
        self._set(name, mask, self._among(observed, _raw(self.frame.columns[name])[mask]))
        return _Incomplete(name, units, np.flatnonzero(mask), term, observed, model)

    @staticmethod
    def _among(observed: Array, values: Array) -> Array:
        """The nearest of the sorted `observed`."""
        return observed[np.searchsorted((observed[1:].astype(float) + observed[:-1]) / 2, values)]

    def _set(self, name: str, rows: Array | slice, values: Array) -> None:
        column = _raw(self.frame.columns[name]).astype(float if self.scales[name] else values.dtype)
        column[rows] = values
        self.frame = _with_column(self.frame, name, column)

    def _features(self, name: str) -> Array:
        column, scale = self.frame.columns[name], self.scales[name]
        if scale:
            return scale.inward(as_numbers(name, column))[None]
        codes = np.unique(as_labels(column).codes, return_inverse=True)[1]
        dummies = codes == np.arange(1, codes.max() + 1 if codes.max() < MAX_FEATURE_LEVELS else 1)[:, None]
        return dummies - dummies.mean(axis=1, keepdims=True)

    def _block(self, frame: Frame) -> Block:
        schema = self.model.schema
        evaluator = schema.evaluator(frame)
        encoded = schema.encode(evaluator, schema.observe(evaluator, self.model.family, frame))
        return EncodedRows(schema.layout, schema.layout.plain_basis, encoded).whole()

    def tables(self, count: int) -> Iterator[Frame]:
        """After a warm-up, which lasts while the likelihood still rises from that of the random first filling."""
        best = -np.inf
        for number in range(1, MAX_WARM_UP + 1):
            level = np.mean([self._sweep() for _ in range(self.spacing)])
            if number >= MIN_WARM_UP and level < best + 1:
                break
            best = max(best, float(level))
        for _ in range(count):
            for _ in range(self.spacing):
                self._sweep()
            yield self.frame

    def _sweep(self) -> float:
        """Draws the model's parameters, and then each column. Returns the log likelihood that it started from."""
        problem = problem_on(self.model, self.frame, self.tally)
        estimate = Procedure("map", Settings(1, 1, self.rng)).run(problem)[1]
        parameters = random_parameters(estimate, self.rng)
        for column in self.incomplete:
            parameters = self._impute(column, parameters)
            self.features[column.name] = self._features(column.name)
        assert estimate.statistics is not None
        return estimate.statistics.loglik

    def _impute(self, column: _Incomplete, parameters: Parameters) -> Parameters:
        """A Gibbs step among candidates, of which the first is the current value."""
        values, (missing, places) = (
            _raw(self.frame.columns[column.name]),
            np.unique(column.units[column.rows], return_inverse=True),
        )
        current = values[np.unique(column.units, return_index=True)[1]] if column.term is not None else values
        candidates, log_weights = self._candidates(column, current, missing)
        try:
            likelihood, shifts = self._likelihood(column, parameters, candidates, places)
        except BayesGLMError:
            if column.snapped:
                raise
            column.snapped = True
            return self._impute(column, parameters)
        chosen = (possible(log_weights + likelihood) + self.rng.gumbel(size=candidates.shape)).argmax(axis=0)
        self._set(column.name, column.rows, candidates[chosen, np.arange(len(missing))][places])
        if (chosen == 0).mean() > 0.5 and isinstance(column.model, Linear):
            column.candidates = min(2 * column.candidates, MAX_CANDIDATES)
        if shifts is None or column.term is None:
            return parameters
        groups, effects = list(parameters.groups), parameters.groups[column.term].effects.copy()
        effects[0, missing, 0] -= shifts[chosen, np.arange(len(missing))]
        groups[column.term] = replace(groups[column.term], effects=effects)
        return replace(parameters, groups=tuple(groups))

    def _candidates(self, column: _Incomplete, current: Array, missing: Array) -> tuple[Array, Array]:
        """(candidates, missing units), and their log weights before the response is seen."""
        others = [each for name, each in self.features.items() if name != column.name]
        features, scale = np.vstack([np.ones(len(self.frame)), *others]), self.scales[column.name]
        if column.term is not None:
            features = np.array([np.bincount(column.units, each) for each in features]) / np.bincount(column.units)
        if isinstance(column.model, Softmax):
            codes = np.searchsorted(column.observed, current)
            order = (codes[missing] + np.arange(len(column.observed))[:, None]) % len(column.observed)
            return column.observed[order], column.model.draw(features, codes, self.rng)[order, missing]
        assert scale is not None
        means, sd = column.model.draw(features, scale.inward(current), self.rng)
        drawn = scale.outward(means[missing] + sd * self.rng.standard_normal((column.candidates - 1, len(missing))))
        candidates = np.vstack([current[missing], self._among(column.observed, drawn) if column.snapped else drawn])
        # A column that is never negative stays so.
        invalid = (candidates < 0) & (column.observed[0] >= 0)
        return np.where(invalid, candidates[0], candidates), np.where(invalid, -np.inf, 0.0)

    def _likelihood(
        self, column: _Incomplete, parameters: Parameters, candidates: Array, places: Array
    ) -> tuple[Array, Array | None]:
        """Of each unit's responses under each candidate; and how far its group's intercept falls to make up for it."""
        family, basis, rows = self.model.family, self.model.schema.layout.plain_basis, column.rows
        coef, effects, aux = basis.from_coef(parameters.coef)[0], [e[0] for e in parameters.effects], parameters.aux[0]
        # A level's value and its intercept are all but confounded, so they move together or hardly at all.
        group = None if column.term is None else self.model.schema.groups[column.term]
        together = group is not None and group.layout.intercept and not group.predictor and not family.predictor_names
        found, sizes, origin = [], np.bincount(places), None
        for some in np.array_split(
            candidates, min(-(-len(candidates) * len(rows) // MAX_CANDIDATE_ROWS), len(candidates))
        ):
            frame = self.frame.take(np.tile(rows, len(some)))
            block = self._block(_with_column(frame, column.name, some[:, places].ravel()))
            eta, units = block.predictor(coef, effects), (len(sizes) * np.arange(len(some))[:, None] + places).ravel()
            shifts = np.zeros(some.shape)
            if together:
                level = np.bincount(units, family.main(eta)).reshape(some.shape) / sizes
                origin = level[0] if origin is None else origin
                shifts = level - origin
                family.main(eta)[:] -= shifts.ravel()[units]
            each = scaled(family.log_density(block.observed, eta, aux), block.observed.frequency)
            found.append([np.bincount(units, each).reshape(some.shape), shifts])
        likelihood, shifts = np.concatenate(found, axis=1)
        if not together or column.term is None:
            return likelihood, None
        values = parameters.groups[column.term]
        if not np.abs(values.cholesky[0].diagonal()).all():  # no variance, and so no intercept to move
            return self._likelihood(replace(column, term=None), parameters, candidates, places)
        moved = values.effects[0, np.unique(column.units[rows])] - shifts[..., None] * np.eye(1, len(values.sd[0]))
        prior = squared_norms(moved.reshape(shifts.size, -1) @ np.linalg.inv(values.cholesky[0]).T) / 2
        return likelihood - prior.reshape(shifts.shape), shifts


def _raw(column: Column) -> Array:
    return column.codes if isinstance(column, Labels) else column


def _with_column(frame: Frame, name: str, values: Array) -> Frame:
    old = frame.columns[name]
    return replace(
        frame, columns=frame.columns | {name: replace(old, codes=values) if isinstance(old, Labels) else values}
    )
