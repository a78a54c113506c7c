"""The rows that a question is asked about: choosing among them, and giving them their trials and weights."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.data.columns import as_numbers
from bayesglm.data.table import read_extra, read_frame
from bayesglm.design.design import NewRows
from bayesglm.design.rows import Block, Encoded, EncodedRows
from bayesglm.errors import BayesGLMError, listing
from bayesglm.families import Observations
from bayesglm.model.model import Model
from bayesglm.numerics import Array, scaled
from bayesglm.runtime import Progress, in_threads

CHUNK_ROWS = 512


def subset(rows: EncodedRows, chosen: slice | Array) -> EncodedRows:
    encoded = rows.encoded
    observed = encoded.observed.take(chosen)
    values = {name: column[..., chosen] for name, column in encoded.values.items()}
    offset = None if encoded.offset is None else encoded.offset[chosen]
    groups = tuple(group.take(chosen) for group in encoded.groups)
    history = encoded.history and encoded.history.take(chosen)
    return replace(rows, encoded=Encoded(observed.y.shape[-1], values, observed, offset, groups, history))


def with_observed(rows: EncodedRows, observed: Observations) -> EncodedRows:
    return replace(rows, encoded=replace(rows.encoded, observed=observed))


def in_chunks[R](function: Callable[[EncodedRows], R], rows: EncodedRows) -> Iterator[R]:
    """For work with several passes over each row's draws, which finishes a few rows before it starts on the next."""
    starts = range(0, max(rows.count, 1), CHUNK_ROWS)
    with Progress("Predicting", len(starts)) as progress:
        for result in in_threads(lambda start: function(subset(rows, slice(start, start + CHUNK_ROWS))), starts):
            progress.advance()
            yield result


def span(tile: Block) -> slice:
    """Where a tile lies among the rows that it was cut from."""
    return slice(tile.position[1], tile.position[1] + len(tile))


def kept(new: NewRows, values: Array) -> Array:
    """Of values for every row of the table, along the last axis, those of the complete rows."""
    return values if new.frame.kept is None else values[..., new.frame.kept]


def one_occurrence(model: Model, new: NewRows, trials: Array | None) -> NewRows:
    """Rows that each stand for one future observation. One with unknown trials, or no weight, counts as incomplete."""
    truncation = new.rows.encoded.observed.truncation
    future = Observations(np.zeros(new.rows.count), trials, new.frame.weights, truncation=truncation)
    rows = with_observed(new.rows, model.family.once(future))
    precision = rows.encoded.observed.precision
    if precision is None or (usable := precision > 0 if trials is None else precision >= 0).all():
        return replace(new, rows=rows)
    return replace(new, rows=subset(rows, np.flatnonzero(usable)), frame=new.frame.take(np.flatnonzero(usable)))


def given_trials(model: Model, new: NewRows, trials: Any) -> Array:
    column, missing = read_extra(new.table, "trials", trials)
    present = slice(None) if missing is None else np.flatnonzero(~missing)
    values = np.full(len(column), np.nan)
    values[present] = as_numbers("trials", column[present])
    whole = not model.family.takes_exposure
    if (invalid := (values < 0) | (whole & (values % 1 > 0))).any():
        raise BayesGLMError(
            f"trials must be {'whole ' * whole}numbers of zero or more, not {listing(np.unique(values[invalid]), 3)}."
        )
    return kept(new, values)


def implied_trials(model: Model, new: NewRows) -> Array:
    """The totals of a `cbind` response, where they do not depend on what the table lacks, as in cbind(y, n - y)."""
    schema, table = model.schema, new.table
    names = schema.columns_of([schema.formula.response])

    def totals(stand_in: int) -> Array:
        filled = pd.DataFrame({name: table.get(name, stand_in) for name in names}, table.index).fillna(stand_in)
        counts: Any = schema.evaluator(read_frame(filled, names)).factor(schema.formula.response)
        return counts.values.sum(axis=0)

    first, second = totals(0), totals(1)
    if (first != second).all() and len(first):
        raise BayesGLMError(
            f"The response '{schema.response}' counts out of a number of trials, which the new rows do not give. "
            "Pass trials=, as a number or a column's name; trials=1 gives probabilities."
        )
    return given_trials(model, new, np.where(first == second, np.round(first, 6), np.nan))


def observation_counts(model: Model, new: NewRows) -> Array:
    """How many single observations each row stands for: by its frequency, a weight that repeats it, and its trials."""
    counts = scaled(np.ones(new.rows.count), model.family.repeats(new.rows.encoded.observed))
    if model.schema.counted:
        with suppress(BayesGLMError):  # New rows need not give their trials, and then count alike.
            counts = counts * np.nan_to_num(implied_trials(model, new))
    return counts
