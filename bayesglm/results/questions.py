"""Means and effects, from a user's arguments to an `Answer`."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from bayesglm.errors import BayesGLMError
from bayesglm.results.answers import Answer, gathered
from bayesglm.results.at import At
from bayesglm.results.averages import Averager
from bayesglm.results.columns import explanatory, require_predictor
from bayesglm.results.effects import Effects, across_subgroups
from bayesglm.results.means import average_predictions
from bayesglm.results.outcomes import Outcome, quantity_of
from bayesglm.results.predictors import posterior_mean, warn_beyond_follow_up
from bayesglm.results.result import Result
from bayesglm.results.scales import Scale
from bayesglm.results.tables import tail_probabilities
from bayesglm.results.targets import Scope, Target, target_of
from bayesglm.runtime import numerical_work


def means(result: Result, scope: Scope, at: Mapping[str, Any] | None, outcome: Outcome) -> Answer:
    fixed = At.of(result.model.schema, at, scope.groups)
    with numerical_work():
        target = target_of(result, scope, fixed.first)
        quantity, title = quantity_of(result, outcome)
        _warn_of_extrapolation(result, target, outcome)
        index, values = average_predictions(
            Averager(result.model, result.estimate, quantity, target.population, target.max_levels), target, fixed
        )
    title = title[0].upper() + title[1:]
    note = f"{title}{fixed}. {target.description}"
    return Answer(result, index, values, title, note, interval_link=quantity.interval_link)


def effects(
    result: Result,
    scope: Scope,
    name: str | None,
    values: Sequence[Any] | None,
    at: Mapping[str, Any] | None,
    outcome: Outcome,
    scale: str,
    pairwise: bool,
    between: bool,
) -> Answer:
    schema, fixed = result.model.schema, At.of(result.model.schema, at, scope.groups)
    needed = schema.needed(groups=True if scope.groups is None else scope.groups)
    known = [column for column in explanatory(schema) if column in needed]
    if name is not None:
        require_predictor(schema, name, known)
    elif values is not None or not known:
        raise BayesGLMError("values= needs the name of one column." if known else "This model has no predictors.")
    if not (names := [name] if name else [column for column in known if column not in fixed.first]):
        raise BayesGLMError("at= holds every predictor. Name the one whose effect you want.")
    with numerical_work():
        target = target_of(result, scope, fixed.first)
        quantity, what = quantity_of(result, outcome)
        _warn_of_extrapolation(result, target, outcome)
        averager = Averager(result.model, result.estimate, quantity, target.population, target.max_levels)
        chosen = Scale.of(scale, quantity, sampled=result.method == "mcmc")
        effects = Effects(averager, target, fixed, chosen, pairwise)
        found = {key: effect for column in names for key, effect in effects.of(column, values).items()}
        keys = fixed.index_names(target.by)
        if between:
            found, keys = across_subgroups(averager, found, keys, pairwise)
        index, columns = gathered(averager, found, [None, *keys])
    kind = f"{'ratio of' if chosen.is_ratio else 'difference between'} subgroups' effects: " * between
    title = f"{kind}{chosen.name} {'of' if chosen.is_ratio else 'in'} {what}"
    title = title[0].upper() + title[1:]
    slopes = ", for each unit of a number" * any(key[0] in names for key in found)
    note = f"{title}{slopes}{fixed}. {target.description}"
    return Answer(result, index, columns, title, note, chosen.is_ratio)


def require_output(result: Result, prob: float, draws: bool) -> None:
    """Before the work, rather than after it."""
    tail_probabilities(prob)
    if not isinstance(draws, bool):
        raise BayesGLMError(f"draws must be True or False, not {draws!r}. True gives every posterior draw.")
    if draws:
        result.require_mcmc("draws=True")


def output(answer: Answer, prob: float, draws: bool) -> pd.DataFrame:
    with numerical_work():
        return answer.draws() if draws else answer.table(prob)


def _warn_of_extrapolation(result: Result, target: Target, outcome: Outcome) -> None:
    if result.family.follow_up is not None and outcome == "response":
        means = posterior_mean(result.family, result.estimate.parameters.average(), target.new.rows)
        warn_beyond_follow_up(result.family, means)
