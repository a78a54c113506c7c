"""For each failed check, the column at fault and the user's own call, amended. No call is offered untried."""

import ast
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesglm import families
from bayesglm.checks.calls import Call, split_text
from bayesglm.checks.ordering import Ordering, ordering
from bayesglm.checks.statistics import Outcome
from bayesglm.checks.suspects import Bend, Suspects
from bayesglm.data.columns import as_labels, as_numbers
from bayesglm.data.table import Frame
from bayesglm.design.schema import Schema
from bayesglm.errors import BayesGLMError, listing
from bayesglm.formula.expression import Expression, callee, column_expression
from bayesglm.formula.parsing import term_name
from bayesglm.formula.tokens import is_name, quoted, tokenize
from bayesglm.inference.optimize.point import fit_mle
from bayesglm.model.resolution import PriorChoices, plainly
from bayesglm.priors import Ridge
from bayesglm.results.page import number
from bayesglm.results.result import Result
from bayesglm.results.smooths import larger_k, thinned

MAX_TRIED_ROWS, MAX_COMPARED_ROWS = 20_000, 5_000
MAX_BENDS = 5
MARGIN = 2.0
"""Of log likelihood: what a family must gain for each parameter, and over any that is listed before it."""
AMOUNTS = ("student_t", "gamma", "lognormal", "weibull")
RIVALS = {
    "real": AMOUNTS,
    "positive": AMOUNTS[1:],
    "counts": (
        "negative_binomial",
        "zero_inflated_poisson",
        "zero_inflated_negative_binomial",
        "hurdle_poisson",
        "hurdle_negative_binomial",
    ),
    "binary": ("beta_binomial", "zero_inflated_binomial"),
    "nonnegative": ("hurdle_gamma", "hurdle_lognormal", "tweedie"),
}
"""By support, the families whose likelihoods can be compared with one another."""


class Advice(NamedTuple):
    text: str
    call: Call | None = None


type Remedy = tuple[str, Call]
"""A sentence, and the call that it describes."""


@dataclass(frozen=True)
class Advisor:
    result: Result
    suspects: Suspects
    alpha: float

    @cached_property
    def _call(self) -> Call:
        return Call.of(self.result)

    @property
    def _frame(self) -> Frame:
        frame = self.result.training("Advice").frame
        assert frame is not None
        return frame

    @cached_property
    def _rows(self) -> Frame:
        """On which a call is tried: a sample, unless that lacks something which even the user's own call needs."""
        sample = thinned(self._frame, MAX_TRIED_ROWS)
        return sample if sample is self._frame or self._call.is_accepted(self.result, sample) else self._frame

    def _accepted(self, remedies: Iterable[Remedy], more: Mapping[str, Any] | None = None) -> Remedy | None:
        for sentence, call in remedies:
            try:
                settled = call.settled(self.result)
            except BayesGLMError:
                continue
            if settled.text == self._call.text:
                continue
            if settled.is_accepted(self.result, self._rows, more):
                return sentence, settled
            posterior = replace(settled, method="mcmc", covariance=None)
            if settled.method in ("mle", "reml") and posterior.is_accepted(self.result, self._rows, more):
                return f"{sentence}, under priors since that model has no MLE", posterior
        return None

    def _advice(
        self, cause: str, remedies: Iterable[Remedy], otherwise: str, more: Mapping[str, Any] | None = None
    ) -> Advice:
        found = self._accepted(remedies, more)
        return Advice(f"{cause} {found[0]}:", found[1]) if found else Advice(f"{cause} {otherwise}")

    # Linearity

    def linearity(self, failing: list[Bend]) -> Advice:
        last = "a transformed response" if self.result.family.quadratic else "another link"
        otherwise = f"Try an interaction, a predictor that the model lacks, or {last}."
        if not failing:  # only RESET has failed
            best = min(self.suspects.bends, key=lambda bend: bend.outcome.p_value, default=None)
            pair = self.suspects.interaction()
            if pair and pair[2].p_value < min(best.outcome.p_value if best else 1, 5 * self.alpha):
                a, b = (self._written(factor) for factor in pair[:2])
                cause = f"The effect of '{_named(pair[0])}' changes with '{_named(pair[1])}'."
                return self._advice(cause, [("Add their interaction", self._call.with_term(f"{a}:{b}"))], otherwise)
            if not best or (best.outcome.p_value > 0.2 and len(self.suspects.bends) > 1):
                return Advice(f"The residuals follow a curve, but in no one predictor. {otherwise}")
            failing = [best]
        names = listing(dict.fromkeys(_named(bend.factor) for bend in failing[:MAX_BENDS]))
        cause = f"The residuals follow a curve in {names} (p = {max(failing[0].outcome.p_value, 1e-300):.2g})."
        call, sentences = self._call, list[str]()
        for bend in {
            b.curve.term.name if b.curve else b.factor.variables: b for b in failing[MAX_BENDS - 1 :: -1]
        }.values():
            if found := self._accepted(self._straightened(call, bend)):
                call, sentences = found[1], [found[0], *sentences]
        return Advice(f"{cause} {'. '.join(sentences)}:", call) if sentences else Advice(f"{cause} {otherwise}")

    def _straightened(self, call: Call, bend: Bend) -> Iterator[Remedy]:
        model, factor, curve = self.result.model, bend.factor, bend.curve
        if curve and curve.term.monotone:
            free = f"C({factor.written})"
            yield f"It turns back, which {curve.term.name} cannot", call.with_term(free, _spelt_as(curve.term.name))
        elif curve:
            state, k = model.schema.states[curve.term.basis.name], larger_k(model, curve)
            if k > min(own["k"] for own in state.get("margins", [state])):
                yield f"Give {curve.term.name} a larger k", _with_k(call, curve.term.name, k)
        else:
            yield from self._smoothed(call, factor, "")

    def _smoothed(self, call: Call, factor: Expression, parameter: str) -> Iterator[Remedy]:
        """A smooth takes the place of all the terms that are made of its column alone, such as x and I(x**2)."""
        schema = self.result.model.schema
        columns = schema.columns_of([factor])
        own = [f for f in schema.formula.fixed_factors if schema.columns_of([f]) == columns]
        alone = len(columns) == 1 and (len(own) > 1 or schema.factors[factor.name].fields or _learns(factor, schema))
        written = quoted(columns[0]) if alone else factor.written
        replaced = _spelt_as(*(f.written for f in own)) if alone else _spelt_as(written)
        sentence, prior = f"Let s({written}) learn its shape", call.choices.prior
        # The slope stays beside the smooth if it has a prior, which would otherwise be lost.
        if not (isinstance(prior, Mapping) and any(map(_spelt_as(written), prior))):
            yield sentence, call.with_term(f"s({written})", replaced, parameter)
        yield sentence, call.with_term(f"s({written})", None, parameter)
        if len(columns) == 1 and len(np.unique(self.suspects.evidence.fitted.rows.encoded.values[factor.name])) < 10:
            yield "Give each of its values a level", call.with_term(f"C({written})", replaced, parameter)

    def _written(self, factor: Expression) -> str:
        """As a plain term: a monotone effect or a basis gives way to its column."""
        schema = self.result.model.schema
        columns, known = schema.columns_of([factor]), schema.factors.get(factor.name)
        several = callee(factor.node) == "mo" or (known is not None and bool(known.fields))
        return quoted(columns[0]) if several and len(columns) == 1 else factor.written

    # Independence

    def independence(self, outcome: Outcome) -> Advice:
        cause = f"Neighbouring rows have {'similar' if outcome.statistic < 2 else 'opposite'} residuals"
        call, schema, found = self._call, self.result.model.schema, self._ordering()
        present = {term_name(term) for term in schema.formula.fixed.terms} | {group.name for group in schema.groups}
        present |= {factor.column for factor in schema.formula.fixed.factors if factor.column}
        group = found.group if found.group not in present else None
        grouped = call.with_term(f"(1|{quoted(group)})") if group else call
        levels: list[Remedy] = [(f"Give each level of '{group}' an effect of its own", grouped)] * bool(group)
        more = self._stand_ins(found)
        if schema.formula.serial:
            otherwise = "Look for a trend or a season, which s(time) or s(month, bs='cc') would take up."
            return self._advice(f"{cause}, beyond what ar1 allows for.", levels, otherwise, more)
        time, sentence = found.time, f"Allow for serial correlation along '{found.time}'"
        if time is None:
            time = next(name for k in range(99) if (name := "row" + "_" * k) not in self._header)
            sentence = f"No column looks like a time. If the rows are in order of time, number them as '{time}'"
            more |= {time: np.arange(len(self._rows))}
        # A group term must hold whole series, so the model's own groups may have to name them.
        own = [column for each in schema.groups if len(each.by) == 1 and (column := each.by[0].column)]
        series = []
        for by in dict.fromkeys([found.series, *own]):
            if found.time and by in own and self._head.duplicated([time, by]).any():
                continue
            term = f"ar1({quoted(time)}, by={quoted(by)})" if by else f"ar1({quoted(time)})"
            for start in (grouped, call):
                serial = start.with_term(term)
                serial = serial if found.time else replace(serial, data=f"data.assign({time}=range(len(data)))")
                series.append((sentence + f", within each '{by}'" * bool(by), serial))
        otherwise = "If their order is that of place or group, add (1|group). If it is that of time, add a trend."
        return self._advice(
            f"{cause}, so intervals are wrong, unless the rows were merely sorted by the response.",
            series + levels if found.serial else levels + series,
            otherwise,
            more,
        )

    @cached_property
    def _head(self) -> pd.DataFrame:
        """The first of the rows that were used, with the table's other columns where those are known."""
        frame, head = self._frame, self.result.training("Advice").head
        if head is None:
            return frame.take(np.arange(min(len(frame), MAX_COMPARED_ROWS))).to_pandas()
        return head if frame.kept is None else head.iloc[frame.kept[frame.kept < len(head)]]

    @property
    def _header(self) -> set[Any]:
        return {*self._head.columns, *self._frame.columns}

    def _ordering(self) -> Ordering:
        schema, head, residuals = self.result.model.schema, self._head, self.suspects.evidence.residuals
        if len(head) < 10 or len(residuals) != len(self._frame):
            return Ordering(None, None, None, serial=True)
        apart = [*schema.formula.response.variables, schema.weights, schema.frequency]
        head, places = (
            head.loc[:, ~head.columns.isin(apart)],
            np.argsort(np.arange(len(residuals))[self.suspects.chosen]),
        )
        found = ordering(head, residuals[places[: len(head)]], whole=len(head) == len(residuals))
        y = pd.Series(np.atleast_2d(self.suspects.evidence.fitted.observed.y)[0, places[: len(head)]])
        if found.group and y.groupby(head[found.group].to_numpy()).nunique().max() == 1:
            found = replace(found, group=None)  # its levels would give the response exactly
        keys = [name for name in (found.time, found.series) if name]
        if found.time and set(keys) <= set(self._frame.columns) and self._frame.to_pandas().duplicated(keys).any():
            return replace(found, time=None)
        return found

    def _stand_ins(self, found: Ordering) -> dict[str, Any]:
        """For trying a call with columns of which only the first rows are known."""
        count, head = len(self._rows), self._head
        made = {name: np.arange(count) * 4 // count for name in (found.series, found.group) if name}
        groups = [self._rows.columns.get(each.by[0].column or "") for each in self.result.model.schema.groups]
        if found.series and found.time in self._rows.columns:
            time = as_numbers(found.time, self._rows.columns[found.time])
            made[found.series] = np.cumsum(np.diff(time, prepend=time[0]) <= 0)
        elif found.series and found.series != found.group and groups and groups[0] is not None:
            made[found.series] = as_labels(groups[0]).codes
        if found.time:
            times = head[found.time].drop_duplicates().sort_values()
            made[found.time] = pd.Series(times.iloc[0] + times.diff().min() * pd.RangeIndex(count))
        known = {name: head[name].reset_index(drop=True) for name in made} if len(head) == count else made
        return {name: values for name, values in known.items() if name not in self._frame.columns}

    # Multicollinearity

    def multicollinearity(self, inflated: list[str]) -> Advice:
        cause = (
            f"The other predictors nearly determine {listing(inflated, 5)}. Predictions are sound, but single "
            "coefficients are not."
        )
        call, schema, remedies = self._call, self.result.model.schema, list[Remedy]()
        fixed, prior = schema.formula.fixed, call.choices.prior
        owners = {term_name(term): ", ".join(sorted(schema.columns_of(list(term)))) for term in fixed.reported}
        terms = [name for name, owner in owners.items() if owner in inflated]
        if set(inflated) <= set(owners.values()):
            ridge = {**prior, **dict.fromkeys(terms, Ridge())} if isinstance(prior, Mapping) else Ridge()
            method = "map" if call.method == "mle" else "mcmc" if call.method == "reml" else call.method
            sentence = "Drop or combine some, or let a ridge prior share the effect among them"
            remedies.append((sentence, replace(call, method=method).with_priors(prior=ridge)))
        for name in inflated[:MAX_BENDS]:
            smooths = [s.name for s in fixed.smooths if schema.columns_of(list(s.arguments)) == [name]]
            gone = _spelt_as(*smooths, *(term for term in terms if owners[term] == name))
            remedies.append((f"Leave out one, such as '{name}'", call.with_term(None, gone)))
        return self._advice(cause, remedies, "Drop or combine some.")

    # The distribution

    def homoskedasticity(self) -> Advice:
        family, call, drivers = self.result.family, self._call, self.suspects.of_spread(self.alpha)
        names = listing(dict.fromkeys(map(_named, drivers))) if drivers else "the predictors"
        if family.ordered:
            cause = f"The latent spread changes with {names}, so one slope may not suit every cutpoint."
            free = ("Give each class slopes of its own", call.with_family("categorical"))
            return self._advice(cause, [free], "Compare family='categorical'.")
        cause = f"The spread changes with {names} in a way that the model does not allow."
        if self.result.estimate.covariance:
            cause += " The robust standard errors allow for it, but predictive intervals do not."
        return self._advice(cause, self._for_spread(drivers), "Try more terms, or another family.")

    def _for_spread(self, drivers: list[Expression]) -> Iterator[Remedy]:
        call = self._call
        if (own := _spread_parameter(call)) and drivers:
            known = self.result.model.schema.parts.get(own)
            present = known.columns_of(known.formula.fixed.factors) if known else []
            for some in (drivers[:count] for count in range(len(drivers), 0, -1)):
                if new := [self._written(factor) for factor in some if not set(factor.variables) <= set(present)]:
                    amended = call.with_term(" + ".join(dict.fromkeys(new)), parameter=own)
                    yield f"Give {own} {'more terms' if known else 'a formula'}", amended
            written = self._written(drivers[0])
            if call.has(_spelt_as(written), own) and len(self.suspects.columns[drivers[0]]) == 1:
                yield f"Let {own} follow a curve", call.with_term(f"s({written})", _spelt_as(written), own)
        yield from self._other_family()
        yield from self._robust()

    def normality(self) -> Advice:
        errors = self.suspects.evidence.errors
        low, middle, high = np.quantile(errors, [0.05, 0.5, 0.95])
        skew = (high + low - 2 * middle) / max(high - low, 1e-300)
        shape = "are not normal" if abs(skew) < 0.15 else f"have a long {'upper' if skew > 0 else 'lower'} tail"
        cause = (
            f"The residuals of '{self.result.model.schema.response}' {shape}, which harms predictive intervals more "
            "than coefficients. influence() finds any outliers."
        )
        otherwise = "No other family was found to fit better. Try a transformed response, or more terms."
        return self._advice(cause, self._other_family(), otherwise)

    def dispersion(self, outcome: Outcome) -> Advice:
        over, call = outcome.statistic > 1, self._call
        cause = (
            f"'{self.result.model.schema.response}' is {'over' if over else 'under'}dispersed: its variance is "
            f"{number(outcome.statistic, 3)} times the model's, so intervals are too {'narrow' if over else 'wide'}."
        )
        remedies = [
            ("Let the fit estimate it", call.with_priors(dispersion=None)),
            *self._other_family(),
            *self._robust(),
        ]
        allowed = "The robust standard errors allow for it, but predictive intervals do not."
        return self._advice(cause, remedies, allowed if call.covariance else "No other family was found to fit better.")

    def zeros(self) -> Advice:
        seen, expected = self.suspects.evidence.zero_counts
        cause = (
            f"'{self.result.model.schema.response}' has {seen:,} zeros where the model expects {number(expected, 3)}."
        )
        names = families.with_zeros(self._call.family, extra=seen > expected)
        remedies = [(f"Try family='{name}'", self._call.with_family(name)) for name in names]
        return self._advice(cause, [*self._other_family(), *remedies], "Try more terms, or another family.")

    def proportional_hazards(self, column: str) -> Advice:
        schema, call = self.result.model.schema, self._call
        cause = (
            f"The hazard ratio changes with time, most clearly for '{column}', so the one reported is an average. "
            "Split the follow-up with Surv(start, stop, event) and give each period its own slope."
        )
        piece = next(piece for piece in schema.layout.pieces if column in piece.names)
        smooth = next(
            (s for s in schema.formula.fixed.smooths if piece.term in (s.name, *map(term_name, s.lines))), None
        )
        factors = (
            smooth.arguments
            if smooth
            else [f for f in schema.formula.fixed.factors if f.name in {p.name for p in piece.parts}]
        )
        shaped = call.with_family("weibull").with_term(" + ".join(map(self._written, factors)), parameter="shape")
        return self._advice(cause, [("Or let a Weibull's shape depend on it", shaped)], "Or try family='lognormal'.")

    def _robust(self) -> Iterator[Remedy]:
        if self._call.method == "mle" and not self._call.covariance and not self.result.model.schema.formula.marginal:
            yield "Robust standard errors allow for it", replace(self._call, covariance="HC3")

    def _other_family(self) -> Iterator[Remedy]:
        if name := self._best_family:
            yield f"Try family='{name}', which fits better", self._call.with_family(name)

    @cached_property
    def _best_family(self) -> str | None:
        """Each is fitted with this fit's η as its one predictor, which is quick whatever the model."""
        own, frame, fitted = self._call.family, self._frame, self.suspects.evidence.fitted
        names = [name for name in RIVALS.get(own.support, ()) if name != own.name]
        if frame.weights is not None and fitted.observed.trials is None:
            names = [name for name in names if families.get(name).weights_repeat == own.weights_repeat]
        if not names or own.absorbs_intercept or (own.support != "binary" and np.isfinite(own.greatest)):
            return None
        rows = np.arange(len(frame))[self.suspects.chosen]
        some = np.linspace(0, len(rows) - 1, min(len(rows), MAX_COMPARED_ROWS)).astype(np.intp)
        # The evidence has each row as often as it occurred already.
        weights = None if own.weights_repeat and fitted.observed.trials is None else frame.weights
        sample = replace(frame, frequency=None, weights=weights).take(rows[some])
        eta = column_expression("linear predictor")
        more = {eta.name: fitted.family.main(fitted.eta)[some]}
        side = (("+", eta.written if np.ptp(more[eta.name]) > 0 else "1"),)

        def merit(call: Call) -> float:
            trial = replace(call, sides={"": side}, method="mle", choices=PriorChoices())
            try:
                statistics = fit_mle(trial.problem(self.result, sample, more)).statistics
            except BayesGLMError:
                return -np.inf
            return statistics.loglik - MARGIN * call.family.aux_size if statistics else -np.inf

        best, highest = None, merit(self._call)
        for name in names:
            if (found := merit(self._call.with_family(name))) > highest + MARGIN * (best is not None):
                best, highest = name, found
        return best


def _named(factor: Expression) -> str:
    return factor.variables[0] if len(factor.variables) == 1 else factor.name


def _learns(factor: Expression, schema: Schema) -> bool:
    return any(ast.unparse(call) in schema.states for call in factor.calls())


def _spelt_as(*names: str) -> Callable[[str], bool]:
    def key(text: str) -> str:
        return text.strip("`") if is_name(text) else plainly(text).replace('"', "'")

    keys = {*map(key, names), *names}
    return lambda text: key(text) in keys


def _with_k(call: Call, name: str, k: int) -> Call:
    """Any prior on the smooth follows it to its new name."""
    old = next((text for _, text in call.sides[""] if _spelt_as(name)(text)), name)
    function, _, inside = old[:-1].partition("(")
    kept = [text for _, text in split_text(inside, ",") if tokenize(text)[:2] != ["k", "="]]
    new, prior = f"{function}({', '.join(kept)}, k={k})", call.choices.prior
    amended = call.with_term(new, _spelt_as(name))
    if isinstance(prior, Mapping) and name in prior:
        return amended.with_priors(prior={new if key == name else key: each for key, each in prior.items()})
    return amended


def _spread_parameter(call: Call) -> str | None:
    return next((own.name for own in call.family.parameters if own.takes_formula and not own.is_chance), None)
