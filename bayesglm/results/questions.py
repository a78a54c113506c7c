"""Averages and effects over the rows that a user gives."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.design.schema import KeptGroups
from bayesglm.errors import BayesGLMError
from bayesglm.numerics import scaled
from bayesglm.results.averages import Averager
from bayesglm.results.cases import observation_counts
from bayesglm.results.effects import Effects, explanatory, require_predictor
from bayesglm.results.quantities import MeanResponse
from bayesglm.results.result import Result
from bayesglm.runtime import numerical_work


def effects(
    result: Result,
    name: str | None,
    new: Any,
    values: Sequence[Any] | None,
    prob: float,
    weights: Any,
    frequency: Any,
    groups: KeptGroups | None,
) -> pd.DataFrame:
    schema, population = result.model.schema, groups is None and new is None and bool(result.model.schema.groups)
    groups = True if groups is None else groups
    known = [column for column in explanatory(schema) if column in schema.needed(groups=groups)]
    if name is not None:
        require_predictor(schema, name, known)
    elif values is not None or not known:
        raise BayesGLMError("values= needs the name of one column." if known else "This model has no predictors.")
    rows = result.rows(new, weights=weights, frequency=frequency, groups=groups)
    training = result.design.frame if result.design else None
    with numerical_work():
        if weights is None:
            counts = observation_counts(result.model, rows)
        else:
            counts = scaled(np.asarray(rows.frame.weights), None if frequency is None else rows.frame.frequency)
        averager = Averager(result.model, result.estimate, MeanResponse(result.family, population))
        effects = Effects(averager, rows, counts, training, groups)
        return effects.table(known if name is None else [name], values, prob)
