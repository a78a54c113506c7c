"""The predictors as columns that a failed check can be traced to, and the tests that say which is at fault."""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from bayesglm.checks.statistics import Evidence, Outcome, explained, standardised
from bayesglm.design.layout import Curve
from bayesglm.formula.expression import Expression
from bayesglm.formula.special import centred
from bayesglm.numerics import Array
from bayesglm.results.result import Result
from bayesglm.results.smooths import arguments, multiplier

MAX_LEVELS, MIN_ROWS_IN_A_LEVEL = 20, 5
MAX_SUSPECTS, MAX_PAIRED, MAX_DRIVERS = 200, 6, 3
MAX_WAVES, WAVES_FOR_A_FUNCTION, ROWS_FOR_A_WAVE = 100, 3, 8


@dataclass(frozen=True)
class Bend:
    """A test for a curve that the model lacks."""

    factor: Expression
    values: Array
    outcome: Outcome
    curve: Curve | None = None
    """The smooth or monotone effect that the factor already has."""


@dataclass(frozen=True)
class Suspects:
    result: Result
    evidence: Evidence
    chosen: Array | slice
    """The fit's rows that the evidence is of."""

    @cached_property
    def _smooths(self) -> list[tuple[Curve, Array, Array]]:
        """The main formula's, each with its arguments and its multiplier."""
        model, frame = self.result.model, self.result.training("check_assumptions").frame
        assert frame is not None
        curves = [curve for curve in model.schema.layout.curves if not curve.term.monotone]
        evaluator = model.schema.evaluator(frame) if curves else None
        return [
            (curve, arguments(curve, evaluator)[:, self.chosen], multiplier(model, curve, evaluator)[self.chosen])
            for curve in curves
            if evaluator
        ]

    @cached_property
    def _plain(self) -> dict[Expression, Array]:
        """The values of the factors that are no part of a smooth. A basis gives its first column."""
        fixed, values = self.result.model.schema.formula.fixed, self.evidence.fitted.rows.encoded.values
        smooths = [smooth for smooth in fixed.smooths if not smooth.monotone]
        inside = {each for s in smooths for each in (s.basis, *s.arguments, *map(centred, s.arguments))}
        return {factor: np.atleast_2d(values[factor.name])[0] for factor in fixed.factors if factor not in inside}

    def _is_numeric(self, factor: Expression) -> bool:
        return not self.result.model.schema.factors[factor.name].levels

    @cached_property
    def columns(self) -> dict[Expression, Array]:
        """For each predictor, a standardised column, or the dummies of a factor with few levels and no rare one."""
        found = {a: x[None] for curve, xs, _ in self._smooths for a, x in zip(curve.term.arguments, xs, strict=True)}
        for factor, x in itertools.islice(self._plain.items(), MAX_SUSPECTS):
            counts = np.unique(x, return_counts=True)[1]
            if self._is_numeric(factor) and len(counts) > 2:
                found[factor] = x[None]
            elif 1 < len(counts) <= MAX_LEVELS and counts.min() >= MIN_ROWS_IN_A_LEVEL:
                found[factor] = x == np.unique(x)[1:, None]
        return {factor: standardised(x.astype(float)) for factor, x in found.items()}

    @cached_property
    def bends(self) -> list[Bend]:
        """With p multiplied by their number. RESET sees only a curve along η, and misses one that has little slope."""
        evidence, plain = self.evidence, self._plain
        numeric = {f: x for f, x in plain.items() if self._is_numeric(f) and ((x > x.min()) & (x < x.max())).any()}
        alone = evidence.is_costly(len(numeric) + len(self._smooths))
        found = [Bend(factor, x, evidence.spline(x, alone=alone)) for factor, x in numeric.items()]
        for curve, xs, weights in self._smooths:
            state = self.result.model.schema.states[curve.term.basis.name]
            margins = state.get("margins", [state] * len(xs))
            for factor, x, own in zip(curve.term.arguments, xs, margins, strict=True):
                waves = _waves(x % own["period"] if "period" in own else x, weights, own["k"])
                found.append(Bend(factor, x, evidence.gain(waves, alone=alone), curve))
        for curve in (curve for curve in self.result.model.schema.layout.curves if curve.term.monotone):
            # The model's own columns would span any turn, so the levels are tested without them.
            codes = plain[curve.term.basis]
            outcome = evidence.gain(1.0 * (codes == np.unique(codes)[1:, None]), alone=True, beside_eta=False)
            found.append(Bend(curve.term.arguments[0], codes, outcome, curve))
        return [
            Bend(b.factor, b.values, b.outcome._replace(p_value=min(b.outcome.p_value * len(found), 1.0)), b.curve)
            for b in found
            if not np.isnan(b.outcome).any()
        ]

    def interaction(self) -> tuple[Expression, Expression, Outcome] | None:
        """The pair whose product helps most clearly, among the predictors that move η most."""
        eta, columns = standardised(self.evidence.predictor), self.columns
        leading = sorted(columns, key=lambda factor: -np.abs(columns[factor] @ eta.T).max())[:MAX_PAIRED]
        pairs = list(itertools.combinations([factor for factor in columns if factor in leading], 2))
        alone, found = self.evidence.is_costly(len(pairs)), []
        for a, b in (pair for pair in pairs if len(columns[pair[0]]) * len(columns[pair[1]]) <= MAX_LEVELS):
            products = (columns[a][:, None] * columns[b]).reshape(-1, self.evidence.count)
            if not np.isnan(outcome := self.evidence.gain(products, alone=alone)).any():
                found.append((a, b, outcome._replace(p_value=min(outcome.p_value * len(pairs), 1.0))))
        return min(found, key=lambda each: (each[2].p_value, -each[2].size), default=None)

    def of_spread(self, alpha: float) -> list[Expression]:
        """Those that the residuals' size follows, each given the ones before it. The first need not pass `alpha`."""
        sizes, found, gained = standardised(np.abs(self.evidence.errors)), list[Expression](), 0.0
        while len(found) < min(MAX_DRIVERS, len(self.columns)):
            gains = {}
            for factor in (factor for factor in self.columns if factor not in found):
                X = np.vstack([self.columns[each] for each in (*found, factor)])
                gains[factor] = max(explained(X @ sizes, X @ X.T)[0] - gained, 0.0)
            p_values = {factor: special.chdtrc(len(self.columns[factor]), gain) for factor, gain in gains.items()}
            best = min(gains, key=lambda factor: (p_values[factor], -gains[factor]))
            if found and (p_values[best] * len(gains) >= alpha or gains[best] < gained / 20):
                break
            found, gained = [*found, best], gained + gains[best]
        return found


def _waves(x: Array, weights: Array, k: int) -> Array:
    """Cosines over the ranks of the distinct values, to finer detail than a basis of k functions has."""
    distinct, rows = np.unique(x[weights != 0]), np.count_nonzero(weights)
    count = min(WAVES_FOR_A_FUNCTION * k, MAX_WAVES, int(rows) // ROWS_FOR_A_WAVE, len(distinct) - 1)
    places = (np.searchsorted(distinct, x) + 0.5) / max(len(distinct), 1)
    return np.cos(np.pi * np.arange(1, count + 1)[:, None] * places) * weights
