"""`at=`: the values to which every row is set."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.data.columns import spelling
from bayesglm.design.schema import KeptGroups, Schema
from bayesglm.errors import BayesGLMError, suggestion


@dataclass(frozen=True)
class At:
    held: dict[str, Any]
    """Single values, which a table gives in its note."""
    varied: dict[str, list[Any]]
    """Lists, which a table gives in its index."""

    @staticmethod
    def of(schema: Schema, at: Mapping[str, Any] | None, groups: KeptGroups | None) -> At:
        if not isinstance({} if at is None else at, Mapping):
            raise BayesGLMError("at must be a dict from columns to values, such as at={'age': [20, 40]}.")
        found, known = At({}, {}), schema.needed(groups=True if groups is None else groups)
        for name, given in (at or {}).items():
            if name not in known:
                raise BayesGLMError(f"at= names '{name}', which is not among the predictors. {suggestion(name, known)}")
            values = list(given) if (is_list := pd.api.types.is_list_like(given)) else [given]
            if not values or any(np.ndim(value) or pd.isna(value) for value in values):
                raise BayesGLMError(f"at= needs one value of '{name}' or a list of them, with none missing.")
            if is_list:
                found.varied[name] = list(dict.fromkeys(values))
            else:
                found.held[name] = given
        return found

    @property
    def first(self) -> dict[str, Any]:
        """A value for each column."""
        return self.held | {name: values[0] for name, values in self.varied.items()}

    @property
    def count(self) -> int:
        return math.prod(map(len, self.varied.values()))

    def combinations(self) -> dict[tuple[Any, ...], dict[str, Any]]:
        """Every column's value, by the key that it has in a table's index."""
        keys = itertools.product(*self.varied.values())
        return {key: self.held | dict(zip(self.varied, key, strict=True)) for key in keys}

    def index_names(self, by: list[str]) -> list[str]:
        return [*(f"{name} (observed)" if name in self.varied else name for name in by), *self.varied]

    def __str__(self) -> str:
        """To end a sentence of a table's note."""
        parts = [f"each value of {name}" for name in self.varied]
        parts += [f"{name} = {spelling(value)}" for name, value in self.held.items()]
        return f", with every row set to {' and '.join(parts)}" * bool(parts)
