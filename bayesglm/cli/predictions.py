"""Predictions as CSV."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, BinaryIO

import pandas as pd

from bayesglm.api.fitted import Fit
from bayesglm.cli.sources import tables
from bayesglm.data.columns import PLAIN_NUMBER
from bayesglm.design.expectations import new_row_hints
from bayesglm.errors import BayesGLMError, listing
from bayesglm.results.prediction import classes_of
from bayesglm.storage.atomic import PathLike

FORMULA_STARTS = ("=", "+", "-", "@")
ROWS_IN_A_WRITE = 2**14


@dataclass(frozen=True)
class Request:
    keep: list[str]
    interval: float | None
    trials: int | str | None
    weights: str | None
    groups: bool
    outcome: str


def write_predictions(fit: Fit, path: PathLike, request: Request, output: BinaryIO) -> None:
    if request.interval is None and (request.trials is not None or request.weights is not None):
        raise BayesGLMError("--trials and --weights change only the intervals. Add --interval 0.95.")
    schema, header = fit._model.schema, True
    required = schema.needed(groups=request.groups)
    required += [name for name in (request.trials, request.weights) if isinstance(name, str)]
    hints = new_row_hints(schema, fit.family, [*required, *filter(None, [schema.weights])])
    for table, kept in tables(path, hints, required, request.keep):
        columns = _predictions(fit, table, request)
        if clashing := [name for name in request.keep if name in columns]:
            raise BayesGLMError(f"--keep {listing(clashing)} has the name of an output column. Rename it in the file.")
        columns = {name: kept[name].convert_dtypes() for name in request.keep} | columns
        write_csv(columns.items(), output, header=header)
        header = header and not len(table)


def write_csv(columns: Iterable[tuple[Any, pd.Series]], output: BinaryIO, *, header: bool) -> None:
    cells = pd.concat([_guarded(column).rename(_as_text(name)) for name, column in columns], axis=1)
    for start in range(0, len(cells), ROWS_IN_A_WRITE):
        # Unlike a bare line feed, this ending has the writer quote a carriage return inside a cell.
        text = cells.iloc[start : start + ROWS_IN_A_WRITE].to_csv(index=False, header=header, lineterminator="\r\n")
        output.write(_with_line_feeds(text).encode(errors="backslashreplace"))
        header = False


def _with_line_feeds(text: str) -> str:
    """Outside quotes, which is every other stretch between them."""
    return '"'.join(part if k % 2 else part.replace("\r\n", "\n") for k, part in enumerate(text.split('"')))


def _predictions(fit: Fit, table: pd.DataFrame, request: Request) -> dict[str, pd.Series]:
    family, means = fit.family, fit.predict(table, groups=request.groups, outcome=request.outcome)
    several = isinstance(means, pd.DataFrame)
    name = "probability" if family.levels else "mean"
    columns = {f"P({level})": column for level, column in means.items()} if several else {name: means}
    if family.levels and not fit._model.schema.counted:
        columns["class"] = classes_of(fit._result, means)
    if request.interval is None:
        return columns
    trials, weights = request.trials, request.weights
    if family.trials_in_weights and trials is None:
        own = fit._model.schema.weights
        trials, weights = weights or (own if own in table.columns else None), None
    options: dict[str, Any] = {"weights": weights, "groups": request.groups, "outcome": request.outcome}
    single = fit.predictive(table, trials=1 if family.has_trials else None, **options)
    for key, column in single.mean_interval(request.interval).items():
        columns[f"P({key[1]})_{key[0]}" if several else f"{name}_{key}"] = column
    if trials is not None or not family.levels:
        responses = single if trials is None else fit.predictive(table, trials=trials, **options)
        for key, column in responses.interval(request.interval).items():
            columns[f"{key[1]}_{key[0]}" if several else key] = column.convert_dtypes() if family.discrete else column
    return columns


def _guarded(column: pd.Series) -> pd.Series:
    if column.dtype.kind in "biufmM":
        return column
    return pd.Series([_as_text(value) for value in column], column.index, dtype=object)


def _as_text(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula; after an apostrophe it shows it."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(FORMULA_STARTS)
    return f"'{value}" if is_formula and not PLAIN_NUMBER.fullmatch(value.strip()) else value
