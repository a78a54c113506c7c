"""Where a table's predictors are missing, and a first filling that lets the formula be learned from every row."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from bayesglm.data.columns import kind_of, read_column
from bayesglm.data.table import Frame
from bayesglm.design.schema import Schema
from bayesglm.errors import BayesGLMError
from bayesglm.numerics import Array

MIN_OBSERVED = 3
MAX_OCCURRENCES = 1_000_000


@dataclass
class Gaps:
    rng: np.random.Generator
    masks: dict[str, Array] = field(default_factory=dict)
    """Over all the table's rows."""

    def fill(self, schema: Schema, table: pd.DataFrame) -> pd.DataFrame:
        """With random observed values. A row that lacks its response, a group or a date is left to be dropped."""
        formula, filled = schema.formula, table.copy(deep=False)
        kept = schema.columns_of([formula.response, *(factor for term in formula.groups for factor in term.by)])
        for name in (name for name in schema.predictors if name not in kept):
            column, missing = read_column(name, table[name])
            if missing is None or kind_of(column) == "dates":
                continue
            _require_observed(name, missing)
            donors = np.arange(len(table))
            donors[missing] = self.rng.choice(donors[~missing], missing.sum())
            filled[name], self.masks[name] = table[name].iloc[donors].array, missing
        return filled

    def within(self, frame: Frame) -> tuple[Frame, dict[str, Array]]:
        """Those in the rows used. An incomplete row is split into its occurrences, since each has its own value."""
        masks = {name: mask if frame.kept is None else mask[frame.kept] for name, mask in self.masks.items()}
        masks = {name: mask for name, mask in masks.items() if mask.any()}
        for name, mask in masks.items():
            _require_observed(name, mask)
        if frame.frequency is None or not masks:
            return frame, masks
        incomplete = np.any(list(masks.values()), axis=0)
        if (total := frame.frequency[incomplete].sum()) > MAX_OCCURRENCES:
            raise BayesGLMError(
                f"By their frequency the incomplete rows occur {total:,.0f} times, and each occurrence is imputed "
                f"apart, up to {MAX_OCCURRENCES:,} of them. Use missing='drop'."
            )
        rows = np.repeat(np.arange(len(frame)), np.where(incomplete, frame.frequency, 1).astype(np.intp))
        split = replace(frame, frequency=np.where(incomplete, 1.0, frame.frequency)).take(rows)
        return split, {name: mask[rows] for name, mask in masks.items()}


def _require_observed(name: str, missing: Array) -> None:
    if (count := int((~missing).sum())) < MIN_OBSERVED:
        has = f"has only {count} of its values" if count else "is all missing"
        raise BayesGLMError(
            f"The column '{name}' {has} in the rows used, so there is nothing to impute it from. Leave it out."
        )
