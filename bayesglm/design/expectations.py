"""What a formula, or a fitted schema, says of the columns of a file that is about to be read."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from bayesglm.data.hints import NO_HINT, Hint
from bayesglm.design.schema import Schema, levels_of_each
from bayesglm.families import Family
from bayesglm.formula.parsing import Formula, variables_of

DATE_LEVEL = re.compile(r"\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d)?")
"""A level that was a date, which a file may spell in any way."""


def training_hints(formula: Formula, names: Iterable[str]) -> dict[str, Hint]:
    """A column that only names groups is an identifier."""
    grouping = {factor.column for group in formula.groups for factor in group.by}
    series, times = (formula.serial.factors[1:], formula.serial.factors[:1]) if formula.serial else ((), ())
    grouping |= {factor.column for factor in series}
    grouping -= set(variables_of([formula.response, *formula.factors, *formula.offsets, *times]))
    return {name: Hint(identifier=True) if name in grouping else NO_HINT for name in names}


def new_row_hints(schema: Schema, family: Family, names: Iterable[str]) -> dict[str, Hint]:
    """A column that was text is read as text, whatever its cells look like."""
    levels = _known_levels(schema, family)

    def hint(name: str) -> Hint:
        texts = frozenset(level for level in levels.get(name, ()) if isinstance(level, str))
        if schema.kinds.get(name) == "labels" and not all(map(DATE_LEVEL.fullmatch, texts)):
            return Hint(labels=texts)
        return Hint(year=schema.years[name]) if name in schema.years else NO_HINT

    return {name: hint(name) for name in names}


def _known_levels(schema: Schema, family: Family) -> dict[str | None, list[Any]]:
    formula, found = schema.formula, defaultdict[str | None, list[Any]](list)
    found[formula.response.column] += family.levels
    for factor in formula.factors:
        found[factor.column] += schema.factors[factor.name].levels
    if formula.serial and formula.serial.by and schema.timeline:
        found[formula.serial.by.column] += schema.timeline.series
    for group in schema.groups[: len(formula.groups)]:
        for factor, levels in zip(group.by, levels_of_each(group.by, group.levels), strict=True):
            found[factor.column] += levels
    for expression in formula.expressions:
        if expression.node is not None and expression.column is None:  # such as I(g == '001')
            constants = [node.value for node in ast.walk(expression.node) if isinstance(node, ast.Constant)]
            for name in expression.variables:
                found[name] += constants
    return found
