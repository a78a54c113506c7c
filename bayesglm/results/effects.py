"""Average marginal effects: how the mean response moves with one column, through every term that uses it."""

import ast
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.data.columns import Column, as_numbers, kind_of, spelling
from bayesglm.design.rows import EncodedRows
from bayesglm.design.schema import Schema
from bayesglm.errors import BayesGLMError
from bayesglm.families.links import IDENTITY
from bayesglm.formula.expression import callee
from bayesglm.numerics import Array
from bayesglm.results.answers import require_room
from bayesglm.results.at import At
from bayesglm.results.averages import Averager
from bayesglm.results.columns import levels_of
from bayesglm.results.scales import Scale
from bayesglm.results.targets import Target, settings
from bayesglm.runtime import Progress

type Found = dict[tuple[Any, ...], Array]
"""By the effect's label, then the subgroup's key and the values that are held."""

STEP, MAX_STEP = 1e-4, 0.05
"""In standard deviations of the column."""
MAX_ROUNDING = 1e-6
LOGARITHMS = ("log", "log2", "log10")
MICROSECONDS_IN_A_DAY = 86_400e6


def _is_logged(schema: Schema, name: str) -> bool:
    using = [each for each in (*schema.formula.factors, *schema.formula.offsets) if name in each.variables]
    calls = [call for each in using for call in each.calls() if callee(call) in LOGARITHMS]
    return any(isinstance(call.args[0], ast.Name) for call in calls)


def _pairs(count: int, pairwise: bool) -> list[tuple[int, int]]:
    """Positions of a reference and of what is set against it."""
    return list(itertools.combinations(range(count), 2)) if pairwise else [(0, k) for k in range(1, count)]


def across_subgroups(averager: Averager, found: Found, keys: list[str], pairwise: bool) -> tuple[Found, list[str]]:
    """Each effect in one subgroup, less the same effect in another."""
    subgroups, labels = (list(dict.fromkeys(key[part] for key in found)) for part in (slice(1, None), slice(1)))
    if len(subgroups) < 2:
        raise BayesGLMError("between=True compares the effects in two or more subgroups. Choose them with by= or at=.")
    count = len(subgroups) - 1
    require_room(averager, len(labels) * (count * (count + 1) // 2 if pairwise else count), "The pairs of subgroups")
    varying = [k for k in range(len(keys)) if len({key[k] for key in subgroups}) > 1]
    names = [", ".join(spelling(key[k]) for k in varying) for key in subgroups]
    contrasts = {
        (*label, f"{names[b]} vs {names[a]}"): found[*label, *subgroups[b]] - found[*label, *subgroups[a]]
        for label in labels
        for a, b in _pairs(len(subgroups), pairwise)
    }
    return contrasts, [", ".join(keys[k] for k in varying)]


@dataclass(frozen=True)
class Effects:
    """On the scale's link, so a ratio is its logarithm."""

    averager: Averager
    target: Target
    at: At
    scale: Scale
    pairwise: bool

    def of(self, name: str, values: Sequence[Any] | None) -> Found:
        schema, subgroups = self.target.schema, self.target.subgroups
        if values is None:
            seen = schema.evaluator(self.target.known).columns[name]
            values = levels_of(schema, name, seen)
        if values is not None:
            if np.ndim(values) != 1 or pd.isna(list(values)).any() or len(values := list(dict.fromkeys(values))) < 2:
                raise BayesGLMError(
                    f"values must list two or more values of '{name}', each then set against the first."
                )
            if name in self.at.first:
                raise BayesGLMError(f"at= cannot hold '{name}', whose values are compared. Choose them with values=.")
        count = 1 if values is None else math.comb(len(values), 2) if self.pairwise else len(values) - 1
        among = len(subgroups) * self.at.count
        require_room(self.averager, count * among, f"The effects of '{name}'")
        found = {}
        for key, setting in self.at.combinations().items():
            effect = _Effect(self.averager, self.target.holding(setting), self.scale, among)
            found[key] = effect.slopes(name, seen) if values is None else effect.contrasts(name, values, self.pairwise)
        return {
            (label, *subgroup.key, *key): each[label][place]
            for label in next(iter(found.values()))
            for place, subgroup in enumerate(subgroups)
            for key, each in found.items()
        }


@dataclass(frozen=True)
class _Effect:
    """Each method gives, by label, a result for every subgroup."""

    averager: Averager
    target: Target
    scale: Scale
    among: int

    def contrasts(self, name: str, values: Sequence[Any], pairwise: bool) -> dict[str, list[Array]]:
        averager, subgroups, among = self.averager, self.target.subgroups, self.among * (len(values) - 1)
        rows = self.target.with_values({name: values[0]})
        firsts = [averager.average(each.of(rows), each.shares) for each in subgroups]
        plain = self.scale.link == IDENTITY
        bases = [] if plain else [averager.level(first, among) for first in firsts]

        def linked(level: Array, value: Any, place: int) -> Array:
            what = f"at {settings([name], [value])}{self.target.where(subgroups[place])}"
            return self.scale.transformed(self.scale.require_valid(level, what))

        def change(rows: EncodedRows, value: Any, place: int) -> Array:
            average = averager.average(subgroups[place].of(rows), subgroups[place].shares)
            if plain:
                return averager.evaluate(average - firsts[place], among)
            level = averager.level(average, among, (firsts[place], bases[place]))
            return linked(level, value, place) - linked(bases[place], values[0], place)

        changes: list[list[Any]] = [[0.0] * len(subgroups)]
        with Progress("Effects", len(values) - 1) as progress:
            for value in values[1:]:
                rows = self.target.with_values({name: value})
                changes.append([change(rows, value, place) for place in range(len(subgroups))])
                progress.advance()
        return {
            f"{name}: {spelling(values[b])} vs {spelling(values[a])}": list(
                map(np.subtract, changes[b], changes[a], strict=True)
            )
            for a, b in _pairs(len(values), pairwise)
        }

    def slopes(self, name: str, seen: Column) -> dict[str, list[Array]]:
        if self._jumps(name, seen):
            raise BayesGLMError(
                f"The mean moves in steps with '{name}', so it has no slope. "
                f"Set two values against each other, as in effects('{name}', values=[1, 2])."
            )
        slopes, rounding = self._difference_quotients(name, seen, STEP)
        if rounding > MAX_ROUNDING:
            # The mean or the column is huge beside its changes. A longer step balances rounding against curvature.
            slopes = self._difference_quotients(name, seen, min(np.cbrt(STEP * rounding), MAX_STEP))[0]
        for place, each in enumerate([] if self.scale.link == IDENTITY else self.target.subgroups):
            level = self.averager.level(self.averager.average(each.of(self.target.new.rows), each.shares), self.among)
            self.scale.require_valid(level, f"of the rows{self.target.where(each)}")
            slopes[place] = self.scale.slope(level, slopes[place])
        return {name: slopes}

    def _difference_quotients(self, name: str, seen: Column, step: float) -> tuple[list[Array], float]:
        """And the share of the greatest that may be rounding error."""
        (sides, widths), slopes, errors = self._either_side(name, seen, step), [], []
        for each in self.target.subgroups:
            above, below = (self.averager.average(each.of(rows), each.shares / widths[each.rows]) for rows in sides)
            slopes.append(self.averager.evaluate(above - below, self.among))
            errors.append(self.averager.rounding(above))
        return slopes, max(errors) / np.abs(slopes).max()

    def _either_side(self, name: str, seen: Column, step: float) -> tuple[list[EncodedRows], Array]:
        """The rows with the column a little higher and a little lower, and how far apart the two are."""
        column = self.target.schema.evaluator(self.target.new.frame).columns[name]
        x, known = as_numbers(name, column), as_numbers(name, seen)
        spread = known.std() or np.abs(known[0]) or 1.0
        # Small beside x itself, for log(x); and within the values met, for sqrt(x) at zero or a spline at its end.
        low, high = min(x.min(), known.min()), max(x.max(), known.max())
        # Without a logarithm to magnify it, a tiny step is lost in rounding.
        least = 1e-4 if low <= 0 else 0 if _is_logged(self.target.schema, name) else 1e-8
        reach = step * np.where(x == 0, spread, np.clip(np.abs(x), least * spread, spread))
        sides = [x + reach, x - reach] if low == high else [np.minimum(x + reach, high), np.maximum(x - reach, low)]
        if kind_of(column) == "dates":
            sides = [np.round(side * MICROSECONDS_IN_A_DAY).astype("datetime64[us]") for side in sides]
        return [self.target.with_columns({name: side}) for side in sides], as_numbers(name, sides[0]) - as_numbers(
            name, sides[1]
        )

    def _jumps(self, name: str, seen: Column) -> bool:
        """Whether some term is flat in the column at every row, or changes no less over a shorter step."""
        schema = self.target.schema
        terms = [f.name for f in schema.formula.factors if f.node is not None and name in f.variables]
        if any(schema.factors[term].levels for term in terms):
            return True
        terms = [term for term in terms if term in self.target.new.rows.encoded.values]
        pairs = [self._either_side(name, seen, step)[0] for step in (STEP, STEP / 16)] if terms else []
        for term in terms:
            long, short = (np.abs(a.encoded.values[term] - b.encoded.values[term]).sum() for a, b in pairs)
            if short > long / 3 or (long == 0 and np.ptp(self.target.new.rows.encoded.values[term], axis=-1).any()):
                return True
        return False
