"""The tables that answer questions, each of which carries a note of what it is."""

import html
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayesglm.errors import BayesGLMError, warn
from bayesglm.families.links import Link
from bayesglm.numerics import Array
from bayesglm.printing import printable
from bayesglm.results.averages import Averager
from bayesglm.results.estimates import draw_index
from bayesglm.results.mixture import draw_quantiles
from bayesglm.results.page import MAX_ROWS, WIDTH
from bayesglm.results.predictors import MAX_OUT_OF_RANGE
from bayesglm.results.result import Result
from bayesglm.results.scales import Scale
from bayesglm.results.tables import posterior_sd, tail_probabilities, wald_freedom

MAX_COLUMNS = 8
MAX_VALUES = 25_000_000
"""Of draws × the rows of one table."""


class Table(pd.DataFrame):
    """A DataFrame that shows `attrs["note"]` beneath itself."""

    @property
    def _constructor(self) -> type[Table]:
        return Table

    def __repr__(self) -> str:
        # pandas would hide the interval's columns to make room for a long label.
        whole = len(self.columns) <= MAX_COLUMNS and len(self) <= MAX_ROWS
        return in_full(self) if whole else _with_note(super().__repr__(), self)

    def _repr_html_(self) -> str | None:
        table, note = super()._repr_html_(), html.escape(self.attrs.get("note", ""))
        return table and f'{table}<p class="tex2jax_ignore mathjax_ignore">{note}</p>'


def in_full(table: pd.DataFrame) -> str:
    return _with_note(table.to_string(), table)


def _with_note(text: str, table: pd.DataFrame) -> str:
    return printable(f"{text}\n\n{textwrap.fill(table.attrs.get('note', ''), WIDTH)}".rstrip())


def noted(table: pd.DataFrame, note: str) -> Table:
    result = Table(table)
    result.attrs["note"] = note
    return result


@dataclass(frozen=True)
class Answer:
    """A column of `values` for each row of a table: draws, or an estimate followed by its derivatives."""

    result: Result
    index: pd.Index
    values: Array
    title: str
    """What the values are."""
    note: str
    is_ratio: bool = False
    """Whether the values are the logarithms of what is reported."""
    interval_link: Link | None = None
    """The scale on which a point estimate's interval is symmetric."""

    @property
    def freedom(self) -> Any:
        """Of a point estimate's t distributions."""
        return wald_freedom(self.result.model, self.result.estimate, self.values[1:])

    def draws(self) -> Table:
        values = np.exp(self.values) if self.is_ratio else self.values
        return noted(pd.DataFrame(values, draw_index(self.result), self.index), self.note)

    def table(self, prob: float) -> Table:
        summarise = self._of_draws if self.result.method == "mcmc" else self._of_estimate
        return noted(pd.DataFrame(summarise(tail_probabilities(prob)), self.index), self.note)

    def _of_draws(self, ends: Array) -> dict[str, Array]:
        values = np.exp(self.values) if self.is_ratio else self.values
        lower, upper = draw_quantiles(values, ends)
        mean, sd = values.mean(axis=0), posterior_sd(values)
        for column in np.flatnonzero(np.isnan(mean)):
            valid = pd.Series(values[:, column])
            mean[column], sd[column] = valid.mean(), valid.std()
        return {"mean": mean, "sd": sd, "lower": lower, "upper": upper}

    def _of_estimate(self, ends: Array) -> dict[str, Array]:
        multiples = special.stdtrit(self.freedom, ends[:, None])
        estimate, error = self.values[0], np.linalg.norm(self.values[1:], axis=0)
        interval = estimate + multiples * error
        if self.is_ratio:
            estimate, error, interval = np.exp(estimate), np.exp(estimate) * error, np.exp(interval)
        elif (link := self.interval_link) is not None:
            linked = Scale(link.name, link, sampled=False).transformed(np.stack([estimate, error]))
            bounded = link.mean(linked[0] + multiples * np.abs(linked[1]) * np.sign(link.slope(linked[0])))
            interval = np.where(np.isfinite(bounded), bounded, interval)
        return {"estimate": estimate, "se": error, "lower": interval[0], "upper": interval[1]}


def require_room(averager: Averager, rows: int, cause: str) -> None:
    height = averager.height
    rows *= len(averager.quantity.outputs) or 1
    if rows * height > MAX_VALUES:
        raise BayesGLMError(
            f"{cause} make a table of {rows:,} rows, and this fit has room for {MAX_VALUES // height:,}. Ask for "
            "fewer, or cut a number into bands. predictive(new).summary() gives a mean for every row."
        )


def gathered(averager: Averager, found: Mapping[tuple[Any, ...], Array], names: list[Any]) -> tuple[pd.Index, Array]:
    """The index and values of a table, from each key's outputs. What too many draws leave undefined becomes NaN."""
    keys, family = list(found), averager.model.family
    if outputs := averager.quantity.outputs:
        keys, names = [(*key, each) for key in keys for each in outputs], [*names, averager.model.schema.response]
    index = keyed_index(keys, names)
    values = np.column_stack(list(found.values()))
    undefined = np.isnan(values[: len(averager.estimate.parameters)]).mean(axis=0) > MAX_OUT_OF_RANGE
    if undefined.any():
        warn(
            f"The answer for '{index[undefined][0]}' is undefined, and given as NaN: under the {family.link.name} "
            f"link, some rows' predictors leave its range. Refit with "
            f"link='{family.free_link}'{', or pass groups=True' * averager.population}."
        )
        values[:, undefined] = np.nan
    return index, values


def keyed_index(keys: list[tuple[Any, ...]], names: list[Any]) -> pd.Index:
    if len(names) == 1:
        return pd.Index([key[0] for key in keys], name=names[0], tupleize_cols=False)
    # Levels numbered in order of appearance keep the index sorted in pandas' eyes, so look-ups do not warn.
    codes, levels = zip(*(pd.factorize(pd.Series(list(part))) for part in zip(*keys, strict=True)), strict=True)
    return pd.MultiIndex(levels, codes, names=names)
