"""From a formula and data to rows that a model can use, and from new data to rows that it can predict."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.data.hints import Hint
from bayesglm.data.table import Frame, Wanted, as_pandas, is_dask, is_single, read_frame, require_columns
from bayesglm.design.expectations import new_row_hints, training_hints
from bayesglm.design.layout import Layout
from bayesglm.design.learning import Tally, informative, learn_schema
from bayesglm.design.matrix import Basis, Matrix
from bayesglm.design.rows import Block, EncodedRows, FormulaRows
from bayesglm.design.schema import KeptGroups, Schema
from bayesglm.errors import BayesGLMError, suggestion
from bayesglm.families import Family, Observations
from bayesglm.families.distributional import OfParameter, with_formulas
from bayesglm.formula.expression import callee
from bayesglm.formula.functions import Functions, users_functions
from bayesglm.formula.parsing import formula_text, mentioned, parse_formula

ROWS_FOR_THE_SHIFT = 512
HEAD_ROWS, HEAD_COLUMNS = 500, 60
ROW_NAMES = re.compile(r"|Unnamed: 0(\.\d+)*|rownames|[Rr]ow\.names|\.\.\.1|__index_level_\d+__")
"""What pandas, Polars, R and Arrow call a table's row names once they are a column."""
NOT_NEEDED: Any = object()


@dataclass(frozen=True)
class Scope:
    """The caller's variables, standing in for a table."""

    variables: Mapping[str, Any]


@dataclass(frozen=True)
class Design:
    schema: Schema
    family: Family
    """With the response's levels."""
    rows: FormulaRows
    """In working coordinates: see `rows.basis`."""
    tally: Tally
    frame: Frame | None
    """The rows used, unless they are in a Dask frame."""
    head: pd.DataFrame | None = None
    """The table's first rows, with columns that the model does not use, for advice. It is never saved or pickled."""

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"head": None}

    def require_memory(self, purpose: str) -> None:
        if not self.rows.in_memory:
            raise BayesGLMError(
                f"{purpose} takes a great many passes over the rows, so it needs them in memory, not in a Dask frame. "
                "Pass data.compute(), or a sample of the rows."
            )

    @property
    def moments(self) -> np.ndarray:
        """Of the rows, in their series."""
        assert isinstance(self.rows, EncodedRows) and self.schema.formula.serial
        return self.rows.encoded.values[self.schema.formula.serial.name]

    @property
    def unpenalised(self) -> Design:
        """As in `Schema`."""
        schema = self.schema.unpenalised
        rows = replace(self.rows, layout=schema.layout, basis=self.rows.basis.within(schema.layout.plain_basis))
        return replace(self, schema=schema, rows=rows)

    @property
    def parts(self) -> dict[str, Design]:
        """For each parameter that has a formula, that formula's fixed effects as a design of their own."""
        pairs = zip(self.family.modelled, self.rows.layout.others, self.rows.basis.others, strict=True)
        return {
            own.name: replace(
                self,
                schema=self.schema.parts[own.name],
                family=OfParameter(chosen_link=own.link),
                rows=replace(self.rows, layout=layout, basis=basis),
            )
            for own, layout, basis in pairs
        }


@dataclass(frozen=True)
class _OneFrame:
    frame: Frame
    count = 1

    def map[R](self, function: Callable[[Frame], R]) -> list[R]:
        return [function(self.frame)]


def build_design(
    formula: str | Sequence[str],
    data: Any,
    family: Family,
    weights: Any = None,
    frequency: Any = None,
    functions: Functions | None = None,
    fill: Callable[[Schema, pd.DataFrame], pd.DataFrame] | None = None,
) -> Design:
    """`fill` gives values to missing predictors, so that their rows are kept."""
    formula = formula_text(formula)
    functions, constants = users_functions(functions), dict[str, Any]()
    reserved = [name for name in (weights, frequency) if isinstance(name, str)]
    if isinstance(data, Scope):
        data, constants = _from_scope(formula, data.variables, functions, reserved)
    names = mentioned(formula)
    table = data if is_dask(data) else as_pandas(data, _wanted(formula, names, functions, reserved))
    header = list(table.columns)
    parsed = parse_formula(formula, [*header, *constants], functions, [*reserved, *constants, *_row_names(header)])
    with_formulas(family, parsed.parameter_names)  # refuses an unknown parameter before any rows are read
    called = {callee(call) for expression in parsed.expressions for call in expression.calls()} if functions else set()
    schema = Schema(
        parsed,
        constants,
        {name: function for name, function in functions.items() if name in called},
        weights=weights if isinstance(weights, str) else None,
        frequency=frequency if isinstance(frequency, str) else None,
    )
    used = schema.columns_of(parsed.expressions)
    require_columns([*used, *reserved, *parsed.removed], header)
    if not is_dask(data):
        frame = read_frame(fill(schema, table) if fill else table, used, weights, frequency, schema.open_ended)
        schema, family, tally = learn_schema(schema, family, _OneFrame(frame))
        family, frame = with_formulas(family, parsed.parameter_names), informative(schema, frame)
        found = design_of_frame(schema.with_timeline(family, frame), family, frame, tally)
        narrow = table if len(header) <= HEAD_COLUMNS else table.iloc[:, :HEAD_COLUMNS]  # which pandas is slow to cut
        return replace(found, head=narrow.iloc[:HEAD_ROWS].copy())
    if parsed.serial:
        raise BayesGLMError(
            f"'{parsed.serial.name}' needs the rows in memory, not in a Dask frame. Pass data.compute()."
        )
    from bayesglm.design.partitioned import DaskPartitions, PartitionedRows

    partitions = DaskPartitions(table, used, weights, frequency, schema.open_ended)
    schema, family, tally = learn_schema(schema, family, partitions)
    family = with_formulas(family, parsed.parameter_names)
    rows = PartitionedRows(schema.layout, schema.layout.plain_basis, partitions, schema, family, tally.used)
    return Design(schema, family, _shifted(rows, rows.sample(ROWS_FOR_THE_SHIFT)), tally, None)


def _row_names(header: list[str]) -> list[str]:
    """A file's first column is called by its position if it has no name, and blank columns may precede it."""
    return [name for name in header if ROW_NAMES.fullmatch(name) or (name == header[0] and name[:9] == "Unnamed: ")]


def design_of_frame(schema: Schema, family: Family, frame: Frame, tally: Tally) -> Design:
    evaluator, layout = schema.evaluator(frame), schema.layout
    encoded = schema.encode(evaluator, schema.observe(evaluator, family, frame))
    rows = EncodedRows(layout, layout.plain_basis, encoded)
    few = slice(None, None, 1 + len(frame) // ROWS_FOR_THE_SHIFT)
    return Design(schema, family, _shifted(rows, encoded.block(layout, rows.basis, few)), tally, frame)


def _shifted(rows: FormulaRows, sample: Block) -> FormulaRows:
    """Roughly centred, so that a timestamp's cross-products lose no digits."""

    def centred(layout: Layout, basis: Basis, X: Matrix) -> Basis:
        dense = basis.order[: len(X.dense)]
        continuous = ~layout.discrete[dense] & (dense < layout.plain)
        return replace(basis, shift=np.where(continuous, X.dense.mean(axis=1), 0.0)) if layout.intercept else basis

    others = tuple(
        map(centred, rows.layout.others, rows.basis.others, (other.X for other in sample.others), strict=True)
    )
    if not rows.layout.intercept and not others:
        return rows
    return rows.rebased(replace(centred(rows.layout, rows.basis, sample.X), others=others))


def _wanted(formula: str, names: set[str] | None, functions: Mapping[str, Any], reserved: list[str]) -> Wanted:
    def choose(header: list[str]) -> dict[str, Hint]:
        parsed = parse_formula(formula, header, functions, reserved)
        # All of them for '.', and to suggest one for a misspelt name.
        every = names is None or set(parsed.variables) - set(header)
        return training_hints(parsed, header if every else [*parsed.variables, *parsed.removed, *reserved])

    return choose


def _from_scope(
    formula: str, scope: Mapping[str, Any], functions: Mapping[str, Any], reserved: list[str]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The formula's columns and constants. A list much shorter than the response is a constant, such as knots."""
    parsed = parse_formula(formula, list(scope.keys() & (mentioned(formula) or set())), functions)
    names = [*parsed.variables, *parsed.removed, *reserved]
    for name in names:
        if (
            name not in scope
            or callable(scope[name])
            or (not hasattr(scope[name], "__len__") and not np.isscalar(scope[name]))
        ):
            known = [key for key, value in scope.items() if hasattr(value, "__len__") and not key.startswith("_")]
            raise BayesGLMError(
                f"No data was given, and there is no variable '{name}' holding values where the call was made. "
                f"Pass the table as the second argument. {suggestion(name, known)}"
            )
    rows = max((1 if is_single(scope[name]) else len(scope[name]) for name in parsed.response.variables), default=0)
    bare = {expression.variables[0] for expression in parsed.expressions if expression.node is None}
    constants = {
        name: np.asarray(scope[name]).tolist()
        for name in parsed.variables
        if name not in bare
        and (np.isscalar(scope[name]) or (np.ndim(scope[name]) == 1 and 2 * len(scope[name]) < rows))
    }
    return {name: scope[name] for name in names if name not in constants}, constants


@dataclass(frozen=True)
class NewRows:
    """New data's complete rows, in the formula's own coordinates (`rows.basis` only orders the columns)."""

    rows: EncodedRows
    frame: Frame
    table: pd.DataFrame

    def restore(self, values: np.ndarray, fill: Any = np.nan) -> np.ndarray:
        """Results along the last axis, put back among the incomplete rows."""
        if self.frame.kept is None:
            return values
        every = np.full(
            (*values.shape[:-1], len(self.frame.index)), fill, np.result_type(values, np.min_scalar_type(fill))
        )
        every[..., self.frame.kept] = values
        return every


def new_rows(
    schema: Schema,
    family: Family,
    data: Any,
    *,
    response: bool = False,
    groups: KeptGroups = True,
    weights: Any = NOT_NEEDED,
    frequency: Any = NOT_NEEDED,
) -> NewRows:
    """Without `response`, the rows' `observed.y` is a placeholder.

    `weights` and `frequency` that are None, or left out beside a response, are the fit's own columns if the data has
    them.
    """
    formula = schema.formula
    names = list(dict.fromkeys([*schema.columns_of([formula.response] * response), *schema.needed(groups=groups)]))
    names += [name for name in schema.limit_columns if name not in names]
    roles = [(weights, schema.weights), (frequency, schema.frequency)]
    extras = [name for pair in roles for name in pair if isinstance(name, str)]
    wanted = [*names, *formula.response.variables, *extras]
    table = as_pandas(
        data, lambda header: new_row_hints(schema, family, wanted if names and set(names) <= set(header) else header)
    )

    def chosen(given: Any, own: str | None) -> Any:
        if given is not None and given is not NOT_NEEDED:
            return given
        return own if own in table.columns and (given is None or response) else None

    weights, frequency = (chosen(*pair) for pair in roles)
    frame = read_frame(table, names, weights, frequency, schema.open_ended * response)
    if len(frame):
        evaluator = schema.evaluator(frame)
        observed = Observations(
            np.zeros(len(frame)), None, frame.weights, frame.frequency, truncation=schema.truncation(evaluator, family)
        )
        encoded = schema.encode(
            evaluator, schema.observe(evaluator, family, frame) if response else observed, groups=groups
        )
    else:
        encoded = schema.encode_nothing(groups=groups)
    return NewRows(EncodedRows(schema.layout, schema.layout.plain_basis, encoded), frame, table)
