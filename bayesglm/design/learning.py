"""Learning a schema. Each partition of the data is surveyed alone, and the surveys are merged."""

import ast
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Protocol

import numpy as np

from bayesglm.data.columns import Kind, Labels, as_labels, in_order, kind_of
from bayesglm.data.disguises import refuse_disguised_numbers
from bayesglm.data.table import Frame
from bayesglm.design.layout import Factor, reference_level
from bayesglm.design.margins import lacking_a_margin, uncentred_splines
from bayesglm.design.schema import Schema, group_labels
from bayesglm.design.spellings import refuse_respellings
from bayesglm.errors import BayesGLMError, listing
from bayesglm.families import Family
from bayesglm.formula.expression import LEARNED, Evaluator, Expression, callee
from bayesglm.formula.functions import Columns
from bayesglm.formula.parsing import term_name
from bayesglm.formula.responses import Census, Limits, with_limits
from bayesglm.formula.special import SmoothTerm
from bayesglm.formula.tokens import quoted
from bayesglm.formula.transforms import Transform
from bayesglm.numerics import Array

MAX_SATURATED = 500
"""Rows up to which a factor may have a level for each, as in a saturated model of counts."""
MAX_MONOTONE_LEVELS = 100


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
    census: Census | None = None


@dataclass(frozen=True)
class _Survey:
    tally: Tally
    kinds: dict[str, Kind]
    response: _Seen
    factors: dict[str, _Seen]
    groups: dict[str, _Seen]
    grouping: dict[Expression, _Seen] = field(default_factory=dict)
    """The factors after a bar, each alone."""
    years: dict[str, int] = field(default_factory=dict)
    rate: bool = False
    """Whether the response could be counts over the weights, and is not counts as it stands."""


def informative(schema: Schema, frame: Frame) -> Frame:
    """Rows of no weight, no frequency or no trials say nothing, and must not lend their levels to the model."""
    parts = [part for part in (frame.weights, frame.frequency) if part is not None]
    if schema.counted and len(frame):
        parts.append(schema.evaluator(frame).factor(schema.formula.response).values.any(axis=0))  # type: ignore
    return frame if all(part.all() for part in parts) else frame.take(np.flatnonzero(np.all(parts, axis=0)))


def learn_schema(schema: Schema, family: Family, partitions: Partitions) -> tuple[Schema, Family, Tally]:
    learned = _learn(schema, family, partitions, set())
    # Only the data tell which columns are factors, and so whether a spline's margin is there.
    uncentred = uncentred_splines(schema.formula, learned[0].factors, schema.functions)
    return _learn(schema, family, partitions, uncentred) if uncentred else learned


def _learn(schema: Schema, family: Family, partitions: Partitions, uncentred: set[str]) -> tuple[Schema, Family, Tally]:
    for calls in _transform_rounds(schema):
        summaries = [
            found for found in partitions.map(partial(_summarise, schema, calls, partitions.count > 1)) if found
        ]
        if not summaries:
            break
        states = {
            name: _learn_state(name, [found[name] for found in summaries], uncentred=name in uncentred)
            for name in calls
        }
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
    for smooth in schema.formula.smooths:
        _require_levels(smooth, surveys)
    factors = {f.name: _merge_factor(f, [survey.factors[f.name] for survey in surveys]) for f in schema.formula.factors}
    truth_values = {
        name for name, seen in first.factors.items() if factors[name].two_valued and isinstance(seen.used[0], bool)
    }
    smoothed_by = truth_values & {smooth.by.name for smooth in schema.formula.smooths if smooth.by}
    for name in lacking_a_margin(schema.formula, factors, truth_values) | smoothed_by:
        factors[name] = replace(factors[name], levels=(False, True))
    for factor, seen in first.grouping.items():
        if seen.labels is not None and not seen.labels.declared:
            refuse_respellings(factor, _merge_levels([survey.grouping[factor] for survey in surveys]))
    groups = {name: _merge_levels([survey.groups[name] for survey in surveys]) for name in first.groups}
    for name, levels in groups.items():
        if len(levels) < 2:
            raise BayesGLMError(f"The grouping factor '{name}' has only one level, {listing(levels)}. Leave it out.")
    if censuses := [survey.response.census for survey in surveys if survey.response.census]:
        family = with_limits(family, schema.response, censuses, tally.used)
    else:
        family = _bind_response(family, schema, [survey.response for survey in surveys])
    if family.takes_exposure and any(survey.rate for survey in surveys):
        family = replace(family, trials_in_weights=True)
    return replace(schema, kinds=first.kinds, factors=factors, group_levels=groups, years=first.years), family, tally


def _require_levels(smooth: SmoothTerm, surveys: list[_Survey]) -> None:
    """Of a monotone effect, or of the factor that a smooth is by."""
    factor = smooth.basis if smooth.monotone else smooth.by
    if factor is None:
        return
    seen = [survey.factors[factor.name] for survey in surveys]
    if seen[0].fields:
        raise BayesGLMError(f"In '{smooth.name}', by must be one column.")
    if (labels := seen[0].labels) is None:
        return
    used = _merge_levels(seen)
    if not smooth.monotone and (empty := [level for level in labels.levels if level not in set(used)]):
        raise BayesGLMError(
            f"'{smooth.name}' has no rows for the level {listing(empty, 4)}, so it can have no curve there. Remove "
            "the level from the data, as Series.cat.remove_unused_categories() does."
        )
    if smooth.monotone and not labels.ordered and any(isinstance(level, str) for level in used):
        raise BayesGLMError(
            f"'{smooth.name}' needs the order of its levels ({listing(used)}), and the alphabet's may be wrong. Make "
            f"it an ordered categorical, or write mo(C({smooth.arguments[0].written}, levels=[...]))."
        )
    if smooth.monotone and len(used) > MAX_MONOTONE_LEVELS:
        raise BayesGLMError(
            f"'{smooth.name}' has {len(used):,} distinct values, and the limit is {MAX_MONOTONE_LEVELS}. Bin the "
            "column, or use s()."
        )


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
        return callee(node) in LEARNED and callee(node) not in schema.functions

    rounds: dict[int, dict[str, ast.Call]] = {}
    # Smooths come first, since their errors say more than those of their own straight lines.
    for expression in (*(smooth.basis for smooth in schema.formula.smooths), *schema.formula.expressions):
        for call in filter(learns, expression.calls()):
            rounds.setdefault(sum(map(learns, ast.walk(call))), {})[ast.unparse(call)] = call
    return [rounds[depth] for depth in sorted(rounds)]


@dataclass(frozen=True)
class _Summary:
    """What one transform needs of one partition."""

    transform: Transform
    columns: list[tuple[Array, Array]]
    """Points and their counts."""
    several: bool


def _summarise(schema: Schema, calls: dict[str, ast.Call], shorten: bool, frame: Frame) -> dict[str, _Summary]:
    frame = informative(schema, frame)
    evaluator, found = schema.evaluator(frame), {}
    counts = np.ones(len(frame)) if frame.frequency is None else frame.frequency
    for name, call in calls.items() if len(frame) else ():
        given, transform = evaluator.transform_input(call), evaluator.transform(call)
        columns = [_naming(name, transform.summarise, x, counts) if shorten else (x, counts) for x in given.values]
        found[name] = _Summary(transform, columns, bool(given.fields))
    return found


def _learn_state(name: str, summaries: list[_Summary], *, uncentred: bool) -> dict[str, Any]:
    transform: Any = summaries[0].transform
    learn = (replace(transform, constraints=None) if uncentred else transform).learn
    states = [
        _naming(name, learn, *map(np.hstack, zip(*parts, strict=True)))
        for parts in zip(*(summary.columns for summary in summaries), strict=True)
    ]
    return {"columns": states} if summaries[0].several else states[0]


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
    response = evaluator.limits(schema.limited) if schema.limited else evaluator.factor(schema.formula.response)
    if not isinstance(response, Columns | Limits) and (classes or getattr(response, "dtype", None) == np.bool_):
        response = response if isinstance(response, Labels) else as_labels(response)
    _require_row_by_row(schema, frame, evaluator)
    kinds = {name: kind_of(column) for name, column in frame.columns.items()}
    # One row shows a basis's fields.
    bases = {s.basis: schema.evaluator(frame.take(np.arange(1))) for s in schema.formula.smooths if not s.monotone}
    return _Survey(
        tally,
        kinds,
        _see(response),
        {factor.name: _see(bases.get(factor, evaluator).factor(factor)) for factor in schema.formula.factors},
        {term_name(group.by): _see(group_labels(group.by, evaluator)) for group in schema.formula.groups},
        {factor: _see(evaluator.factor(factor)) for group in schema.formula.groups for factor in group.by},
        {name: _middle_year(frame.columns[name]) for name, kind in kinds.items() if kind == "dates"},
        frame.weights is not None and _is_rate(schema, response),
    )


def _middle_year(dates: Any) -> int:
    return 1970 + int(np.array([dates.min(), dates.max()], "datetime64[Y]").astype(int).mean())


def _is_rate(schema: Schema, response: Any) -> bool:
    match schema.formula.response.node:
        case ast.BinOp(op=ast.Div(), right=ast.Name(id=name)) if name.strip("`") == schema.weights:
            return True
    return isinstance(response, np.ndarray) and response.dtype.kind == "f" and bool((response % 1).any())


def _see(value: Any) -> _Seen:
    if isinstance(value, Limits):
        return _Seen(census=Census.of(value))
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


def _merge_factor(factor: Expression, seen: list[_Seen]) -> Factor:
    name = factor.name
    if seen[0].labels is None:
        return Factor(fields=seen[0].fields, two_valued=len({value for part in seen for value in part.used}) == 2)
    levels = _merge_levels(seen)
    if not seen[0].labels.declared:
        refuse_disguised_numbers(name, *_levels_and_rows(seen), factor.written)
    if len(levels) > MAX_SATURATED and len(levels) == sum(sum(part.counts) for part in seen):
        raise BayesGLMError(
            f"The factor '{name}' has another level in each of the {len(levels):,} rows, so it only identifies them. "
            "Leave it out."
        )
    if not seen[0].labels.declared:
        refuse_respellings(factor, levels)
    if len(levels) < 2:
        raise BayesGLMError(
            f"The factor '{name}' has only one level, {listing(levels)}, in the rows used. Leave it out."
        )
    return Factor(levels=levels)


def _bind_response(family: Family, schema: Schema, seen: list[_Seen]) -> Family:
    name, labels = schema.response, seen[0].labels
    if labels is None:
        return family.with_levels(seen[0].fields, name)
    levels = _merge_levels(seen)
    if all(isinstance(level, bool) for level in levels):
        both = levels if len(levels) == 2 else (False, True)
        levels = both if family.support in ("binary", "classes") else ()
    elif family.support not in ("binary", "classes"):
        if not labels.declared:
            refuse_disguised_numbers(name, *_levels_and_rows(seen))
    elif family.ordered and not labels.ordered and any(isinstance(level, str) for level in levels):
        column = quoted(schema.formula.response.column) if schema.formula.response.column else name
        raise BayesGLMError(
            f"The {family.name} family needs the order of the classes of '{name}' ({listing(levels)}), and the "
            f"alphabet's may be wrong. Make it an ordered categorical, or write C({column}, levels=[...])."
        )
    elif not labels.declared:
        refuse_respellings(schema.formula.response, levels)
    return family.with_levels(_reference_first(schema, family, levels), name)


def _reference_first(schema: Schema, family: Family, levels: tuple[Any, ...]) -> tuple[Any, ...]:
    """Of the response's classes, where it is written as C(y, Treatment('a'))."""
    contrasts = schema.contrasts_of(schema.formula.response)
    if contrasts is None or not levels:
        return levels
    reference = reference_level(schema.response, contrasts, levels)
    if family.ordered and reference != levels[0]:
        raise BayesGLMError(
            f"Ordered classes have no reference level to move, as '{schema.response}' asks. Give their whole order, "
            "with levels=[...] alone."
        )
    return (reference, *(level for level in levels if level != reference))


def _require_row_by_row(schema: Schema, frame: Frame, evaluator: Evaluator) -> None:
    """A user's function that looks at other rows, such as x − mean(x), would change meaning on new data."""
    expressions = schema.formula.expressions[bool(schema.limited) :]
    suspects = [e for e in expressions if any(callee(call) in schema.functions for call in e.calls())]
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
