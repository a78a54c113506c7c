"""What a formula learned from its training data, which new data is then held to."""

import ast
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayesglm.data.columns import Kind, Labels, as_labels, as_numbers, conform, spelling
from bayesglm.data.table import Frame
from bayesglm.design.layout import Factor, Layout, lay_out
from bayesglm.design.rows import Encoded, Membership
from bayesglm.design.spellings import as_known
from bayesglm.design.timeline import Timeline
from bayesglm.errors import BayesGLMError, listing, suggestion
from bayesglm.families import Family, Observations
from bayesglm.formula.expression import Evaluator, Expression, callee
from bayesglm.formula.functions import CONSTANTS, FACTOR_FUNCTIONS, FUNCTIONS, Columns
from bayesglm.formula.parsing import Formula, GroupTerm, Term, Terms, term_name, variables_of
from bayesglm.formula.responses import RESPONSE_FORMS, as_range, observe_within
from bayesglm.numerics import Array

MAX_GROUP_EFFECTS = 50

type KeptGroups = bool | str | Collection[str]
"""The grouping factors whose effects count: all, none, or those named. The others' effects are zero."""


@dataclass(frozen=True)
class Group:
    """One group term, with its levels."""

    name: str
    by: Term
    levels: tuple[Any, ...]
    layout: Layout
    correlated: bool
    predictor: int = 0
    serial: bool = False
    """Whether its levels are the times of a latent series. Such a term is the last."""

    def has_new_levels(self, members: Membership) -> bool:
        return bool(members.codes.max() >= len(self.levels))

    @property
    def effects(self) -> list[str]:
        return self.layout.names


@dataclass(frozen=True)
class Schema:
    formula: Formula
    constants: dict[str, Any]
    """Single values and short lists that the formula took from the caller's scope."""
    functions: Mapping[str, Callable[..., Any]]
    states: dict[str, dict[str, Any]] = field(default_factory=dict)
    kinds: dict[str, Kind] = field(default_factory=dict)
    factors: dict[str, Factor] = field(default_factory=dict)
    group_levels: dict[str, tuple[Any, ...]] = field(default_factory=dict)
    years: dict[str, int] = field(default_factory=dict)
    """The middle of each column of dates, which settles the century of two-digit years in new rows."""
    weights: str | None = None
    frequency: str | None = None
    """These two name columns, if the fit was given them by name."""
    timeline: Timeline | None = None

    @property
    def response(self) -> str:
        return self.formula.response.name

    @property
    def counted(self) -> bool:
        """Whether the response is a `cbind` of counts."""
        return callee(self.formula.response.node) == "cbind"

    @property
    def limited(self) -> ast.Call | None:
        """The response, if it is censored or truncated."""
        node = self.formula.response.node
        return node if isinstance(node, ast.Call) and callee(node) in RESPONSE_FORMS.keys() - self.functions else None

    @property
    def open_ended(self) -> tuple[str, ...]:
        """The columns in which a missing value is the open end of an interval."""
        if callee(self.limited) != "interval":
            return ()
        return tuple(name for name in self.columns_of([self.formula.response]) if name not in self.predictors)

    @cached_property
    def _truncation(self) -> dict[str, ast.expr]:
        """The limits of truncated(), which belong to a prediction as the predictors do."""
        if (call := self.limited) is None or callee(call) != "truncated":
            return {}
        given = dict(zip(("y", "lower", "upper"), call.args, strict=False)) | {w.arg: w.value for w in call.keywords}
        return {str(name): node for name, node in given.items() if name != "y"}

    @cached_property
    def limit_columns(self) -> list[str]:
        nodes = (node for limit in self._truncation.values() for node in ast.walk(limit))
        names = {node.id.strip("`") for node in nodes if isinstance(node, ast.Name)}
        return [name for name in self.columns_of([self.formula.response]) if name in names]

    def truncation(self, evaluator: Evaluator, family: Family) -> Array | None:
        """Of rows without a response, where the limits are columns."""
        if not self.limit_columns:
            return None
        ends = {"lower": -np.inf, "upper": np.inf} | {k: evaluator.numbers(v) for k, v in self._truncation.items()}
        return as_range(family, np.asarray(ends["lower"]), np.asarray(ends["upper"]), inclusive=True)

    def outcomes(self, family: Family) -> tuple[Any, ...]:
        """The classes in the order of their chances, a success last, though `cbind` lists it first."""
        return family.levels[::-1] if self.counted and family.support == "binary" else family.levels

    def columns_of(self, expressions: list[Expression]) -> list[str]:
        return [name for name in variables_of(expressions) if name not in self.constants]

    @cached_property
    def predictors(self) -> list[str]:
        """The table's columns that prediction needs."""
        return self.columns_of(self.formula.expressions[1:])

    def needed(self, *, groups: KeptGroups) -> list[str]:
        """Those of `predictors` that a prediction needs if it keeps only some group effects."""
        by = [factor for term in self._kept(groups) for factor in term.by]
        if (serial := self.formula.serial) and serial.name in self.kept_names(groups):
            by += serial.factors
        return self.columns_of([*self._factors(groups), *self.formula.offsets, *by])

    def _kept(self, groups: KeptGroups) -> list[GroupTerm]:
        names = self.kept_names(groups)
        return [term for term in self.formula.groups if term_name(term.by) in names]

    def kept_names(self, groups: KeptGroups) -> list[str]:
        """A serial term counts as a grouping factor."""
        known = list(dict.fromkeys(term_name(term.by) for term in self.formula.groups))
        known += [self.formula.serial.name] if self.formula.serial else []
        if isinstance(groups, bool | np.bool_):
            return known if groups else []
        names: Any = [groups] if isinstance(groups, str) else groups
        if not isinstance(names, Collection) or isinstance(names, Mapping) or getattr(names, "ndim", 1) != 1:
            raise BayesGLMError(f"groups must be True, False, a grouping factor or a list of them, not {groups!r:.80}.")
        for name in names:
            if not isinstance(name, str) or name not in known:
                advice = suggestion(name, known) or "It has no group terms: leave groups= out."
                raise BayesGLMError(f"groups= names '{name}', which is not a grouping factor of this model. {advice}")
        return [name for name in known if name in set(names)]

    def _factors(self, groups: KeptGroups) -> list[Expression]:
        varying = [factor for term in self._kept(groups) for factor in term.effects.factors]
        return list(dict.fromkeys([*self.formula.fixed_factors, *varying]))

    @cached_property
    def layout(self) -> Layout:
        others = []
        for part in self.parts.values():
            offsets = tuple(offset.name for offset in part.formula.offsets)
            for name in (name for name in offsets if self.factors[name].levels or self.factors[name].fields):
                raise BayesGLMError(f"The offset '{name}' must be one column of numbers.")
            others.append(replace(part.layout, offsets=offsets))
        return replace(lay_out(self._fixed, self.factors, self._contrasts, self.states), others=tuple(others))

    @cached_property
    def _fixed(self) -> Terms:
        """A smooth is centred, so it brings the intercept back if nothing else spans a constant."""
        fixed = self.formula.fixed
        if fixed.intercept or all(smooth.by for smooth in fixed.smooths):
            return fixed
        spanned = any(all(self.factors[factor.name].levels for factor in term) for term in fixed.terms)
        return replace(fixed, intercept=not spanned)

    @cached_property
    def unpenalised(self) -> Schema:
        """Without the columns that smooths and monotone effects have priors of their own for."""
        parts = tuple(part.unpenalised.formula for part in self.parts.values())
        return replace(self, formula=replace(self.formula, fixed=replace(self._fixed, smooths=()), parameters=parts))

    @cached_property
    def parts(self) -> dict[str, Schema]:
        """For each parameter that has a formula, that formula's fixed effects alone."""
        return {part.response.name: replace(self, formula=part) for part in self.formula.parameters}

    @cached_property
    def groups(self) -> tuple[Group, ...]:
        groups = []
        for term in self.formula.groups:
            name, layout = term_name(term.by), lay_out(term.effects, self.factors, self._contrasts, {})
            if len(layout.names) > MAX_GROUP_EFFECTS:
                raise BayesGLMError(
                    f"The group term of '{name}' has {len(layout.names):,} effects ({listing(layout.names, 3)}), and "
                    f"the limit is {MAX_GROUP_EFFECTS}. The grouping factor goes after the bar, as in (1 + x|g)."
                )
            groups.append(Group(name, term.by, self.group_levels[name], layout, term.correlated, term.predictor))
        if self.formula.serial and self.timeline and self.timeline.latent:
            serial, levels = self.formula.serial, self.timeline.labels(self.timeline.points)
            groups.append(Group(serial.name, serial.factors, levels, Layout.intercept_only(), True, serial=True))
        return tuple(groups)

    def with_timeline(self, family: Family, frame: Frame) -> Schema:
        """Learned from these rows, if the formula has serial correlation."""
        if (term := self.formula.serial) is None:
            return self
        evaluator, latent = self.evaluator(frame), not family.additive_noise
        if family.predictor_names:
            raise BayesGLMError(f"'{term.name}' needs one linear predictor, and the {family.name} family has several.")
        if not latent and frame.frequency is not None and frame.frequency.max() > 1:
            raise BayesGLMError(f"frequency= repeats a time of '{term.name}'. For a row that is a mean, use weights=.")
        timeline = replace(
            Timeline.of(term, evaluator, latent=latent), normal=latent or family.without_formulas.quadratic
        )
        series = timeline.moments(term, evaluator).real
        for by in dict.fromkeys(group.by for group in self.formula.groups):
            if len(np.unique(series + 1j * group_labels(by, evaluator).codes)) > len(np.unique(series)):
                raise BayesGLMError(
                    f"'{term_name(by)}' changes within a series of '{term.name}', and a group must hold whole series. "
                    f"Name the series with by=, or make it a plain factor: C({term_name(by)})."
                )
        return replace(self, timeline=timeline)

    @cached_property
    def _contrasts(self) -> dict[str, Any]:
        return {factor.name: self.contrasts_of(factor) for factor in self.formula.factors}

    def contrasts_of(self, factor: Expression) -> Any:
        """Those that a call such as C(g, Sum) gives, or None."""
        if not isinstance(factor.node, ast.Call) or callee(factor.node) not in FACTOR_FUNCTIONS:
            return None
        given = factor.node.args[1:] + [word.value for word in factor.node.keywords if word.arg == "contrasts"]
        return _as_contrasts(factor.name, Evaluator({}, 0, self.constants, {}, {}), given[0]) if given else None

    def evaluator(self, frame: Frame) -> Evaluator:
        columns = frame.columns
        if self.kinds:
            columns = {name: conform(name, column, self.kinds[name]) for name, column in columns.items()}
        return Evaluator(columns, len(frame), self.constants, self.functions, self.states)

    def encode(self, evaluator: Evaluator, observed: Observations, *, groups: KeptGroups = True) -> Encoded:
        factors, kept = self._factors(groups), self.kept_names(groups)
        values = {factor.name: self.values_of(factor, evaluator) for factor in factors}
        if self.formula.serial and self.timeline and self.formula.serial.name in kept:
            values[self.formula.serial.name] = self.timeline.moments(self.formula.serial, evaluator)
        offsets = [single_column(offset.name, evaluator.factor(offset)) for offset in self.formula.offsets]
        members = tuple(
            self._membership(group, evaluator, values) if group.name in kept else _no_effect(group, evaluator.rows)
            for group in self.groups
            if kept
        )
        return Encoded(evaluator.rows, values, observed, np.sum(offsets, axis=0) if offsets else None, members)

    def encode_nothing(self, *, groups: KeptGroups = True) -> Encoded:
        """No rows, whose columns' types then say nothing."""
        values = {
            name: np.zeros(0, np.int32) if factor.levels else np.zeros((factor.width, 0))
            for name, factor in self.factors.items()
        }
        members = tuple(_no_effect(group, 0) for group in self.groups) if self.kept_names(groups) else ()
        return Encoded(0, values, Observations(np.zeros(0)), None, members)

    def observe(self, evaluator: Evaluator, family: Family, frame: Frame) -> Observations:
        if family.trials_in_weights and frame.weights is None:
            what = "a rate. Pass its exposures" if family.takes_exposure else "a share of trials. Pass them"
            advice = f", or as the column '{self.weights}'" if self.weights else ", as for the fit"
            raise BayesGLMError(f"The response is {what} as weights={advice}.")
        if self.limited:
            return observe_within(family, self.response, evaluator.limits(self.limited), frame.weights, frame.frequency)
        value = evaluator.factor(self.formula.response)
        if isinstance(value, Columns):
            values = value.values
        elif family.levels and (isinstance(value, Labels) or family.levels != (0, 1) or family.support == "classes"):
            values = codes_among(self.response, as_labels(value), family.levels).astype(float)
        else:
            values = as_numbers(self.response, value)
        return family.observe(self.response, values, frame.weights, frame.frequency)

    def values_of(self, factor: Expression, evaluator: Evaluator) -> Array:
        name, value = factor.name, evaluator.factor(factor)
        if levels := self.factors[name].levels:
            return codes_among(name, as_labels(value), levels)  # type: ignore[arg-type]
        return value.values if isinstance(value, Columns) else as_numbers(name, value)

    def _membership(self, group: Group, evaluator: Evaluator, values: dict[str, Array]) -> Membership:
        """Each level not seen in training gets a code of its own, after the known ones."""
        if group.serial and self.timeline:
            moments, points = values[group.name], self.timeline.points
            codes = np.minimum(np.searchsorted(points, moments), len(points) - 1)
            new = points[codes] != moments
            codes[new] = len(points) + np.unique(moments[new], return_inverse=True)[1]
            return Membership(codes, np.ones((1, evaluator.rows)))
        labels = group_labels(group.by, evaluator, group.levels)
        places = labels.positions_in(group.levels)
        unseen = (places < 0) & (np.bincount(labels.codes, minlength=len(places)) > 0)
        places[unseen] = len(group.levels) + np.arange(unseen.sum())
        basis = group.layout.plain_basis
        columns = group.layout.matrix(values, slice(None), evaluator.rows, basis).to_dense()
        return Membership(places[labels.codes].astype(np.intp), columns[np.argsort(basis.order)], group.predictor)


def _no_effect(group: Group, rows: int) -> Membership:
    return Membership(np.zeros(rows, np.intp), np.zeros((len(group.effects), rows)), group.predictor)


def _as_contrasts(term: str, evaluator: Evaluator, node: ast.expr) -> Any:
    from formulaic.transforms.contrasts import Contrasts

    names = {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}
    if names <= {*CONSTANTS, *FUNCTIONS, *evaluator.constants}:
        given = evaluator.value(node)
        contrasts = given() if callable(given) else given
        if contrasts is None or isinstance(contrasts, Contrasts):
            return contrasts
    raise BayesGLMError(f"The second argument of '{term}' must be contrasts, such as Treatment('a') or Sum.")


def single_column(name: str, value: Any) -> Array:
    if isinstance(value, Columns):
        raise BayesGLMError(f"'{name}' must be one column, not several.")
    return as_numbers(name, value)


def codes_among(name: str, labels: Labels, levels: tuple[Any, ...]) -> Array:
    if labels.levels == levels:
        return labels.codes
    codes = labels.positions_in(levels)[labels.codes]
    if (codes < 0).any():
        raise BayesGLMError(
            f"'{name}' has the level {listing(labels[np.flatnonzero(codes < 0)].used(), 4)}, which the model was not "
            f"fitted on. Its levels are {listing(levels)}."
        )
    return codes


def group_labels(by: Term, evaluator: Evaluator, known: tuple[Any, ...] = ()) -> Labels:
    """The levels of `a:b` are the pairs that occur. Those among the `known` ones are spelt as they are."""
    parts = []
    for factor, levels in zip(by, levels_of_each(by, known), strict=True):
        value = evaluator.factor(factor)
        if isinstance(value, Columns):
            raise BayesGLMError(f"The grouping factor '{factor.name}' must be one column.")
        parts.append(as_known(factor.name, as_labels(value), levels))
    if len(parts) == 1:
        return parts[0]
    pairs, codes = np.unique([part.codes for part in parts], axis=1, return_inverse=True)
    spellings = [[spelling(level).replace(":", r"\:") for level in part.levels] for part in parts]
    levels = tuple(":".join(names[code] for names, code in zip(spellings, pair, strict=True)) for pair in pairs.T)
    return replace(parts[0], codes=codes.ravel(), levels=levels, ordered=True)


def levels_of_each(by: Term, levels: tuple[Any, ...]) -> list[tuple[Any, ...]]:
    """From the levels of `a:b`, those of a and of b."""
    if len(by) == 1 or not levels:
        return [levels] * len(by)
    pairs = [re.split(r"(?<!\\):", level) for level in levels]
    parts = [dict.fromkeys(pair[place] for pair in pairs if len(pair) == len(by)) for place in range(len(by))]
    return [tuple(level.replace(r"\:", ":") for level in part) for part in parts]
