"""Learning a schema. Each partition of the data is surveyed alone, and the surveys are merged."""

import ast
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import numpy as np

from bayesglm.design.columns import Kind, Labels, as_labels, in_order, kind_of
from bayesglm.design.disguises import refuse_disguised_numbers, refuse_respellings
from bayesglm.design.expression import Evaluator, callee
from bayesglm.design.formula import term_name
from bayesglm.design.functions import Columns
from bayesglm.design.layout import Factor
from bayesglm.design.schema import Schema, group_labels
from bayesglm.design.table import Frame
from bayesglm.design.tokens import quoted
from bayesglm.design.transforms import TRANSFORMS, Transform
from bayesglm.errors import BayesGLMError, listing
from bayesglm.families import Family
from bayesglm.numerics import Array

MOST_SATURATED = 500
"""Rows up to which a factor may have a level for each, as in a saturated model of counts."""


class Partitions(Protocol):
    count: int

    def map[R](self, function: Callable[[Frame], R]) -> list[R]: ...


@dataclass(frozen=True)
class Tally:
    """What became of the table's rows."""

    given: int
    used: int
    incomplete: int
    missing: dict[str, int]


@dataclass(frozen=True)
class _Seen:
    """One expression's values in one partition."""

    used: tuple[Any, ...] = ()
    """Its levels, or up to three of its distinct numbers."""
    labels: Labels | None = None
    fields: tuple[str, ...] = ()
    counts: tuple[int, ...] = ()
    """The rows of each level."""


@dataclass(frozen=True)
class _Survey:
    tally: Tally
    kinds: dict[str, Kind]
    response: _Seen
    factors: dict[str, _Seen]
    groups: dict[str, _Seen]


def informative(schema: Schema, frame: Frame) -> Frame:
    """Rows of no weight, no frequency or no trials say nothing, and must not lend their levels to the model."""
    parts = [part for part in (frame.weights, frame.frequency) if part is not None]
    if schema.counted and len(frame):
        parts.append(schema.evaluator(frame).factor(schema.formula.response).values.any(axis=0))  # type: ignore
    return frame if all(part.all() for part in parts) else frame.take(np.flatnonzero(np.all(parts, axis=0)))


def learn_schema(schema: Schema, family: Family, partitions: Partitions) -> tuple[Schema, Family, Tally]:
    for calls in _transform_rounds(schema):
        summaries = [
            found for found in partitions.map(partial(_summarise, schema, calls, partitions.count > 1)) if found
        ]
        if not summaries:
            break
        states = {name: _learn_state(name, [found[name] for found in summaries]) for name in calls}
        schema = replace(schema, states=schema.states | states)
    surveys = partitions.map(partial(_survey, schema, family.support == "classes"))
    tallies, surveys = [survey.tally for survey in surveys], [survey for survey in surveys if survey.tally.used]
    tally = Tally(
        given=sum(part.given for part in tallies),
        used=sum(part.used for part in tallies),
        incomplete=sum(part.incomplete for part in tallies),
        missing=dict(sum((Counter(part.missing) for part in tallies), Counter())),
    )
    if not surveys:
        raise BayesGLMError(_why_no_rows(tally))
    first = surveys[0]
    if differing := [name for other in surveys[1:] for name, kind in other.kinds.items() if kind != first.kinds[name]]:
        raise BayesGLMError(f"The column '{differing[0]}' has different types in different partitions.")
    factors = {name: _merge_factor(name, [survey.factors[name] for survey in surveys]) for name in first.factors}
    groups = {name: _merge_levels([survey.groups[name] for survey in surveys]) for name in first.groups}
    for name, levels in groups.items():
        if len(levels) < 2:
            raise BayesGLMError(f"The grouping factor '{name}' has only one level, {listing(levels)}. Leave it out.")
    family = _bind_response(family, schema.response, [survey.response for survey in surveys])
    return replace(schema, kinds=first.kinds, factors=factors, group_levels=groups), family, tally


def _why_no_rows(tally: Tally) -> str:
    if not tally.given:
        return "The data has no rows."
    if tally.incomplete < tally.given:
        return "No rows are left: every complete row has a weight, a frequency or a number of trials of zero."
    counts = ", ".join(f"'{name}' in {count:,}" for name, count in Counter(tally.missing).most_common(5))
    return f"No rows are left: each of the {tally.given:,} has a missing value ({counts})."


def _transform_rounds(schema: Schema) -> list[dict[str, ast.Call]]:
    """The calls that learn from data, innermost first, since scale(x) must be known before poly(scale(x), 2)."""

    def learns(node: ast.AST) -> bool:
        return callee(node) in TRANSFORMS and callee(node) not in schema.functions

    rounds: dict[int, dict[str, ast.Call]] = {}
    for expression in schema.formula.expressions:
        for call in filter(learns, expression.calls()):
            rounds.setdefault(sum(map(learns, ast.walk(call))), {})[ast.unparse(call)] = call
    return [rounds[depth] for depth in sorted(rounds)]


def _summarise(schema: Schema, calls: dict[str, ast.Call], shorten: bool, frame: Frame) -> dict[str, Any]:
    frame = informative(schema, frame)
    evaluator, found = schema.evaluator(frame), {}
    counts = np.ones(len(frame)) if frame.frequency is None else frame.frequency
    for name, call in calls.items() if len(frame) else ():
        x, transform = evaluator.transform_input(call), evaluator.transform(call)
        found[name] = (transform, *(_naming(name, transform.summarise, x, counts) if shorten else (x, counts)))
    return found


def _learn_state(name: str, summaries: list[tuple[Transform, Array, Array]]) -> dict[str, Any]:
    transforms, points, counts = zip(*summaries, strict=True)
    return _naming(name, transforms[0].learn, np.concatenate(points), np.concatenate(counts))


def _naming(term: str, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    try:
        return function(*arguments, **keywords)
    except (ValueError, TypeError, LookupError, ArithmeticError) as error:
        raise BayesGLMError(f"Cannot build '{term}': {str(error).rstrip('.')}.") from error


def _survey(schema: Schema, classes: bool, complete: Frame) -> _Survey:
    frame = informative(schema, complete)
    tally = Tally(len(frame.index), len(frame), len(frame.index) - len(complete), frame.missing)
    if not len(frame):
        return _Survey(tally, {}, _Seen(), {}, {})
    evaluator = schema.evaluator(frame)
    response = evaluator.factor(schema.formula.response)
    if not isinstance(response, Columns) and (classes or getattr(response, "dtype", None) == np.bool_):
        response = response if isinstance(response, Labels) else as_labels(response)
    _require_row_by_row(schema, frame, evaluator)
    return _Survey(
        tally,
        {name: kind_of(column) for name, column in frame.columns.items()},
        _see(response),
        {factor.name: _see(evaluator.factor(factor)) for factor in schema.formula.factors},
        {term_name(group.by): _see(group_labels(group.by, evaluator)) for group in schema.formula.groups},
    )


def _see(value: Any) -> _Seen:
    if isinstance(value, Columns):
        return _Seen(fields=value.fields)
    if isinstance(value, Labels):
        counts = np.bincount(value.codes)
        no_rows = replace(value, codes=np.zeros(0, np.int32))
        return _Seen(tuple(value.used()), no_rows, counts=tuple(counts[counts > 0].tolist()))
    distinct = set(value[:8].tolist())
    while len(distinct) < 3 and (others := ~np.logical_or.reduce([value == known for known in distinct])).any():
        distinct.add(value[others.argmax(), None].tolist()[0])
    return _Seen(tuple(distinct))


def _levels_and_rows(seen: list[_Seen]) -> tuple[Sequence[Any], Sequence[int]]:
    if len(seen) == 1:
        return seen[0].used, seen[0].counts
    rows: Counter[Any] = Counter()
    for part in seen:
        rows.update(dict(zip(part.used, part.counts, strict=True)))
    return list(rows), list(rows.values())


def _merge_levels(seen: list[_Seen]) -> tuple[Any, ...]:
    if len(seen) == 1:
        return seen[0].used
    used = {level for part in seen for level in part.used}
    orders = {part.labels.levels for part in seen if part.labels is not None}
    return tuple(level for level in orders.pop() if level in used) if len(orders) == 1 else tuple(in_order(list(used)))


def _merge_factor(name: str, seen: list[_Seen]) -> Factor:
    if seen[0].labels is None:
        return Factor(fields=seen[0].fields, two_valued=len({value for part in seen for value in part.used}) == 2)
    levels = _merge_levels(seen)
    if not seen[0].labels.declared:
        refuse_disguised_numbers(name, *_levels_and_rows(seen))
    if len(levels) > MOST_SATURATED and len(levels) == sum(sum(part.counts) for part in seen):
        raise BayesGLMError(
            f"The factor '{name}' has another level in each of the {len(levels):,} rows, so it only identifies them. "
            "Leave it out."
        )
    if not seen[0].labels.declared:
        refuse_respellings(name, levels)
    if len(levels) < 2:
        raise BayesGLMError(
            f"The factor '{name}' has only one level, {listing(levels)}, in the rows used. Leave it out."
        )
    return Factor(levels=levels)


def _bind_response(family: Family, name: str, seen: list[_Seen]) -> Family:
    labels = seen[0].labels
    if labels is None:
        return family.with_levels(seen[0].fields, name)
    levels = _merge_levels(seen)
    if all(isinstance(level, bool) for level in levels):
        levels = (False, True) if family.support in ("binary", "classes") else ()
    elif family.support not in ("binary", "classes"):
        if not labels.declared:
            refuse_disguised_numbers(name, *_levels_and_rows(seen), may_be_factor=False)
    elif family.ordered and not labels.ordered and any(isinstance(level, str) for level in levels):
        raise BayesGLMError(
            f"The {family.name} family needs the order of the classes of '{name}' ({listing(levels)}), and the "
            f"alphabet's may be wrong. Make it an ordered categorical, or write C({quoted(name)}, levels=[...])."
        )
    elif not labels.declared:
        refuse_respellings(name, levels)
    return family.with_levels(levels, name)


def _require_row_by_row(schema: Schema, frame: Frame, evaluator: Evaluator) -> None:
    """A user's function that looks at other rows, such as x − mean(x), would change meaning on new data."""
    suspects = [e for e in schema.formula.expressions if any(callee(call) in schema.functions for call in e.calls())]
    for row in np.unique(np.linspace(0, len(frame) - 1, 5).astype(int)) if suspects else ():
        alone = schema.evaluator(frame.take(row[None]))
        for expression in suspects:
            try:
                same = _same(evaluator.factor(expression), row, alone.factor(expression))
            except BayesGLMError:
                same = False
            if not same:
                raise BayesGLMError(
                    f"'{expression.name}' gives another value for a row when it sees that row alone, so it would "
                    "change meaning on new data. Use center(x) or scale(x), or compute it as a column first."
                )


def _same(among_all: Any, row: int, alone: Any) -> bool:
    if isinstance(among_all, Labels):
        return isinstance(alone, Labels) and among_all[np.array([row])].used() == alone.used()
    expected, found = (np.asarray(getattr(value, "values", value), dtype=float) for value in (among_all, alone))
    return expected.shape[:-1] == found.shape[:-1] and np.allclose(expected[..., row], found[..., 0], 1e-9, 0)
