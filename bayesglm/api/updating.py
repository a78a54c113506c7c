"""A fit's own model, priors and transforms, on its rows and some more."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesglm.data.columns import Column, Labels, conform
from bayesglm.data.table import Frame, is_dask
from bayesglm.design.design import new_rows
from bayesglm.design.learning import Tally, informative
from bayesglm.design.schema import Schema, group_labels
from bayesglm.errors import BayesGLMError
from bayesglm.inference.adaptation import rechecked
from bayesglm.inference.estimate import Estimate
from bayesglm.inference.mcmc.chains import Settings
from bayesglm.inference.methods import Procedure, problem_on
from bayesglm.inference.problem import Problem
from bayesglm.inference.sandwich import with_robust_covariance
from bayesglm.results.result import Result
from bayesglm.runtime import generator


def updated(result: Result, more: Any, weights: Any, frequency: Any, seed: Any) -> tuple[Problem, Estimate]:
    model, old, own = result.model, result.estimate, result.training("update").frame
    if own is None or is_dask(more):
        raise BayesGLMError("update needs all the rows in memory, not in a Dask frame. Fit the joined frames instead.")
    for found, what in ((old.pooling, "pools imputed tables"), (old.clusters, "has clustered standard errors")):
        if found:
            raise BayesGLMError(f"This fit {what}, which update cannot extend. Pass all the rows to fit().")
    new = new_rows(model.schema, model.family, more, response=True, weights=weights, frequency=frequency)
    read = new.frame
    if origin := model.family.settings.get("origin"):
        entries = new.rows.encoded.observed.truncation
        if entries is None or (entries[0] < origin).any():
            raise BayesGLMError(
                f"Some new rows enter before {origin:g}, where this fit's baseline hazard starts. "
                "Pass all the rows to fit()."
            )
    if not len(added := informative(model.schema, read)):
        raise BayesGLMError(f"There is nothing to update with: none of the {len(read.index):,} rows is complete.")
    if own.weights is not None and added.weights is None:
        column = f", or as the column '{model.schema.weights}'" * bool(model.schema.weights)
        raise BayesGLMError(
            f"The fit's rows have weights, so the new ones need them too. Pass them as weights={column}."
        )
    frame, before = _joined(model.schema, own, added), result.tally
    missing = {name: before.missing.get(name, 0) + read.missing.get(name, 0) for name in before.missing | read.missing}
    tally = Tally(before.given + len(read.index), len(frame), before.incomplete + len(read.index) - len(read), missing)
    schema = _with_new_groups(model.schema, frame).with_timeline(model.family, frame)
    problem = rechecked(problem_on(replace(model, schema=schema), frame, tally))
    settings = Settings(len(old.parameters) // old.chains, old.chains, generator(seed))
    problem, estimate = Procedure("reml" if old.restricted else old.method, settings).run(problem)
    return problem, with_robust_covariance(problem, estimate, old.covariance, None) if old.covariance else estimate


def _joined(schema: Schema, first: Frame, second: Frame) -> Frame:
    def extra(role: str) -> Any:
        parts = [(getattr(frame, role), len(frame)) for frame in (first, second)]
        if all(values is None for values, _ in parts):
            return None
        return np.concatenate([np.ones(count) if values is None else values for values, count in parts])

    columns = {
        name: _appended(*(conform(name, frame.columns[name], schema.kinds[name]) for frame in (first, second)))
        for name in first.columns
    }
    return Frame(columns, first.kept_index.append(second.kept_index), None, extra("weights"), extra("frequency"))


def _appended(first: Column, second: Column) -> Column:
    if not isinstance(first, Labels) or not isinstance(second, Labels):
        return np.concatenate([first, second])
    levels = _extended(first.levels, second)
    return replace(first, codes=np.append(first.codes, second.positions_in(levels)[second.codes]), levels=levels)


def _extended(levels: tuple[Any, ...], labels: Labels) -> tuple[Any, ...]:
    unseen, used = labels.positions_in(levels) < 0, np.unique(labels.codes)
    return (*levels, *(labels.levels[code] for code in used[unseen[used]]))


def _with_new_groups(schema: Schema, frame: Frame) -> Schema:
    evaluator = schema.evaluator(frame)
    levels = {
        g.name: _extended(g.levels, group_labels(g.by, evaluator, g.levels)) for g in schema.groups if not g.serial
    }
    return replace(schema, group_levels=levels)
