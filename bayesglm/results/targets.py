"""What an average is over: which rows, how much each counts, which subgroups, and which groups."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.data.columns import Column, Labels, as_numbers, kind_of, read_column, spelling, to_pandas
from bayesglm.data.table import Frame, aligned, as_pandas, is_dask, require_columns
from bayesglm.design.design import NewRows
from bayesglm.design.expectations import new_row_hints
from bayesglm.design.rows import EncodedRows
from bayesglm.design.schema import KeptGroups, Schema
from bayesglm.errors import BayesGLMError, listing, suggestion
from bayesglm.families import Observations
from bayesglm.numerics import Array, scaled
from bayesglm.results.cases import observation_counts, subset
from bayesglm.results.columns import explanatory, levels_of
from bayesglm.results.result import Result

type By = str | pd.Series | Sequence[str | pd.Series] | None

MAX_GRID_ROWS = 1_000_000


@dataclass(frozen=True)
class Scope:
    """The arguments that `means` and `effects` share, as the user gave them."""

    new: Any
    by: By
    weights: Any
    frequency: Any
    groups: KeptGroups | None
    balanced: bool


@dataclass(frozen=True)
class Subgroup:
    key: tuple[Any, ...]
    rows: slice | Array
    shares: Array
    """Of its rows in its average."""

    def of(self, rows: EncodedRows) -> EncodedRows:
        return rows if isinstance(self.rows, slice) else subset(rows, self.rows)


@dataclass(frozen=True)
class Target:
    schema: Schema
    new: NewRows
    by: list[str]
    subgroups: list[Subgroup]
    groups: KeptGroups
    population: bool
    known: Frame
    """The rows from which a column's levels and spread are read."""
    description: str

    @property
    def max_levels(self) -> tuple[int, ...]:
        """For each group term, a bound on its known and new levels together, however the columns are then set."""
        pairs = zip(self.schema.groups, () if self.population else self.new.rows.encoded.groups, strict=False)
        return tuple(len(term.levels) + len(np.unique(members.codes)) for term, members in pairs)

    def with_columns(self, columns: Mapping[str, Column]) -> EncodedRows:
        frame = self.new.frame
        evaluator = self.schema.evaluator(replace(frame, columns={**frame.columns, **columns}))
        observed = Observations(np.zeros(len(frame)))
        return replace(self.new.rows, encoded=self.schema.encode(evaluator, observed, groups=self.groups))

    def with_values(self, values: Mapping[str, Any]) -> EncodedRows:
        """Every row set to the same values."""
        return self.with_columns(self._constant(values))

    def holding(self, values: Mapping[str, Any]) -> Target:
        """The same subgroups, of rows that are all set to these values."""
        if not values:
            return self
        frame = replace(self.new.frame, columns=self.new.frame.columns | self._constant(values))
        return replace(self, new=replace(self.new, rows=self.with_values(values), frame=frame))

    def _constant(self, values: Mapping[str, Any]) -> dict[str, Column]:
        same = np.zeros(len(self.new.frame), np.int32)
        return {
            name: Labels(same, (str(value),))
            if isinstance(value, str)
            else read_column(name, pd.Series([value]))[0][same]
            for name, value in values.items()
        }

    def where(self, subgroup: Subgroup) -> str:
        """For a message."""
        return f" where {settings(self.by, subgroup.key)}" if self.by else ""


def settings(names: Sequence[str], values: Sequence[Any]) -> str:
    return ", ".join(f"{name} = {spelling(value)}" for name, value in zip(names, values, strict=True))


def target_of(result: Result, scope: Scope, fixed: Mapping[str, Any]) -> Target:
    """`fixed` has a value for each column that every row will be set to, and that the table may therefore lack."""
    schema, by = result.model.schema, _listed(scope.by)
    named = [each for each in by if isinstance(each, str)]
    grouping = set(schema.columns_of([factor for term in schema.groups for factor in term.by])) - {*explanatory(schema)}
    # A question that names a grouping factor is about its levels.
    population = bool(schema.groups) and scope.groups is None and scope.new is None and not grouping & {*named, *fixed}
    groups = True if scope.groups is None else scope.groups
    table = _table(result, scope, named, fixed)
    rows = result.rows(table, weights=scope.weights, frequency=scope.frequency, groups=groups)
    if scope.weights is None:
        counts = observation_counts(result.model, rows)
    else:
        counts = scaled(np.asarray(rows.frame.weights), None if scope.frequency is None else rows.frame.frequency)
    if not counts.any():
        raise BayesGLMError("There is no complete row, with a weight above zero, to average over.")
    training = result.design.frame if result.design else None
    known = rows.frame if training is None else training
    if scope.balanced:
        grid, over = _balanced_grid(schema, rows, known, counts, by, fixed, population)
        rows, counts = result.rows(grid, groups=groups), np.ones(len(grid))
    names, subgroups = _subgroups(rows, by, counts, is_training=scope.new is None)
    if not scope.balanced:
        over = _rows_in_words(scope, rows, counts, sum(len(each.shares) for each in subgroups))
    over += f", within each value of {' and '.join(names)}" * bool(names)
    description = f"Averaged over {over}.{_groups_in_words(schema, rows, groups, population)}"
    return Target(schema, rows, names, subgroups, groups, population, known, description)


def _listed(by: By) -> list[str | pd.Series]:
    listed: Any = [] if by is None else [by] if isinstance(by, str | pd.Series) else by
    if not isinstance(listed, list | tuple) or not all(isinstance(each, str | pd.Series) for each in listed):
        raise BayesGLMError(f"by must be a column's name, a Series or a list of them, not {by!r:.80}.")
    return list(listed)


def _table(result: Result, scope: Scope, by: list[str], fixed: Mapping[str, Any]) -> Any:
    if scope.new is None or is_dask(scope.new):
        return scope.new
    schema = result.model.schema
    extras = [name for name in (scope.weights, scope.frequency, schema.weights, schema.frequency) if type(name) is str]
    wanted = [*schema.formula.variables, *by, *extras]

    def hints(header: list[str]) -> Any:
        # All the columns, where one may be misspelt and need a suggestion.
        complete = {*schema.predictors, *by} <= {*header, *fixed}
        return new_row_hints(schema, result.family, wanted if complete else header)

    table = as_pandas(scope.new, hints)
    return table.assign(**{name: value for name, value in fixed.items() if name not in {*table.columns, *by}})


def _subgroups(
    rows: NewRows, by: list[str | pd.Series], counts: Array, *, is_training: bool
) -> tuple[list[str], list[Subgroup]]:
    """Sorted, a Categorical by its categories. A row with no value of `by` is in none."""
    if not by:
        return [], [Subgroup((), slice(None), counts / counts.sum())]
    names = [each if isinstance(each, str) else str("by" if each.name is None else each.name) for each in by]
    if len(set(names)) < len(names):
        raise BayesGLMError(f"by names a column twice: {listing(names)}.")
    codes, levels = zip(*(_codes(rows.table, *pair, is_training) for pair in zip(names, by, strict=True)), strict=True)
    labelled = np.flatnonzero(np.min(codes, axis=0) >= 0)
    order = labelled[np.lexsort(np.array(codes)[::-1, labelled])]
    starts = np.flatnonzero(np.diff(np.array(codes)[:, order]).any(axis=0)) + 1
    places = np.full(len(rows.table), -1)
    places[slice(None) if rows.frame.kept is None else rows.frame.kept] = np.arange(len(counts))
    subgroups = []
    for members in np.split(order, starts):
        key = tuple(values[code[members[0]]] for code, values in zip(codes, levels, strict=True))
        chosen = places[members][places[members] >= 0]
        if not counts[chosen].any():
            raise BayesGLMError(
                f"The subgroup {settings(names, key)} has no complete row, with a weight above zero, to average over. "
                "Leave its rows out."
            )
        subgroups.append(Subgroup(key, chosen, counts[chosen] / counts[chosen].sum()))
    return names, subgroups


def _codes(table: pd.DataFrame, name: str, given: str | pd.Series, is_training: bool) -> tuple[Array, list[Any]]:
    if isinstance(given, str):
        if is_training and name not in table.columns:
            raise BayesGLMError(
                f"by= names '{name}', which is not among the model's columns. {suggestion(name, table.columns)} "
                f"For another column, pass it whole: by=data['{name}']."
            )
        require_columns([name], list(table.columns))
    values = table[name] if isinstance(given, str) else aligned(name, given, table.index)
    codes, levels = pd.factorize(values, sort=True)
    if not len(levels):
        raise BayesGLMError(f"by= names '{name}', whose values are all missing.")
    return codes, levels.tolist()


def _balanced_grid(
    schema: Schema,
    rows: NewRows,
    known: Frame,
    counts: Array,
    by: list[str | pd.Series],
    fixed: Mapping[str, Any],
    population: bool,
) -> tuple[pd.DataFrame, str]:
    """Each combination of the factors' levels once, with the numbers at their means: emmeans' reference grid."""
    columns, seen = schema.evaluator(rows.frame).columns, schema.evaluator(known).columns
    crossed, held = dict[str, Any](), dict(fixed)
    for name in (name for name in explanatory(schema) if name in columns and name not in fixed):
        if levels := levels_of(schema, name, seen[name]):
            crossed[name] = pd.Categorical(levels, levels) if kind_of(seen[name]) == "labels" else levels
        else:
            mean = np.average(as_numbers(name, columns[name]), weights=counts)
            held[name] = pd.Timestamp(mean, unit="D") if kind_of(columns[name]) == "dates" else mean
    grouping = pd.DataFrame({name: to_pandas(v) for name, v in columns.items() if name not in {*crossed, *held}})
    for each in by:
        if not isinstance(each, str) or each not in {*crossed, *grouping}:
            raise BayesGLMError(
                f"With balanced=True, by= must name factors of the model that at= does not set, unlike "
                f"'{getattr(each, 'name', each)}'. For values of a number, use at=."
            )
    grid = grouping.drop_duplicates().head(1 if population else None) if grouping.size else pd.DataFrame(index=[0])
    if (size := len(grid) * np.prod([float(len(levels)) for levels in crossed.values()])) > MAX_GRID_ROWS:
        raise BayesGLMError(
            f"A balanced grid of {listing(crossed)} has {size:,.0f} rows, and the limit is {MAX_GRID_ROWS:,}. "
            "Hold some of them with at=, or leave out balanced=True."
        )
    for name, levels in crossed.items():
        grid = grid.merge(pd.DataFrame({name: levels}), how="cross")
    averaged = [name for name in crossed if name not in by]
    at_means = [name for name in held if name not in fixed]
    words = "a balanced grid" + f", with equal weight on the levels of {listing(averaged)}" * bool(averaged)
    return grid.assign(**held), words + f", holding {listing(at_means)} at the mean" * bool(at_means)


def _rows_in_words(scope: Scope, rows: NewRows, counts: Array, used: int) -> str:
    words = f"{used:,} {'training' if scope.new is None else 'given'} row{'s' * (used != 1)}"
    if dropped := len(rows.table) - used:
        words += f" ({dropped:,} more are incomplete)"
    if not np.ptp(counts):
        return words
    if scope.weights is None:
        return f"{words}, each counted by the observations that it stands for"
    return f"{words}, weighted by {scope.weights if isinstance(scope.weights, str) else 'the weights given'}"


def _groups_in_words(schema: Schema, rows: NewRows, groups: KeptGroups, population: bool) -> str:
    names = list(dict.fromkeys(term.name for term in schema.groups))
    if population:
        return f" It is about the population of groups ({', '.join(names)}), not only the sampled ones."
    kept, unseen = [], {}
    for term, members in zip(schema.groups, rows.rows.encoded.groups, strict=False):
        if groups is True or members.columns.any():
            kept.append(term.name)
            unseen[term.name] = members.codes.max() + 1 - len(term.levels)
    new = [f"{count:,} of {name}" for name, count in unseen.items() if count > 0]
    zero = [name for name in names if name not in kept]
    return (
        f" It is about the rows' own groups ({', '.join(dict.fromkeys(kept))})." * bool(kept)
        + f" Unseen levels ({', '.join(new)}) are drawn from the population." * bool(new)
        + f" The effects of {', '.join(zero)} are set to zero." * bool(zero)
    )
