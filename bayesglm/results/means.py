"""Average predictions: standardised means, marginal means and post-stratification."""

from typing import Any

import pandas as pd

from bayesglm.numerics import Array
from bayesglm.results.answers import gathered, require_room
from bayesglm.results.at import At
from bayesglm.results.averages import Average, Averager
from bayesglm.results.targets import Target
from bayesglm.runtime import Progress


def average_predictions(averager: Averager, target: Target, at: At) -> tuple[pd.Index, Array]:
    count = len(target.subgroups) * at.count
    require_room(averager, count, "by= and at=")
    combinations, found = at.combinations(), {}
    firsts: dict[Any, tuple[Average, Array]] = {}
    with Progress("Means", count) as progress:
        for values, setting in combinations.items():
            rows = target.with_values(setting) if setting else target.new.rows
            for subgroup in target.subgroups:
                average = averager.average(subgroup.of(rows), subgroup.shares)
                found[subgroup.key, values] = level = averager.level(average, count, firsts.get(subgroup.key))
                if len(combinations) > 1:
                    firsts.setdefault(subgroup.key, (average, level))
                progress.advance()
    ordered = {
        (*subgroup.key, *values) or ("all",): found[subgroup.key, values]
        for subgroup in target.subgroups
        for values in combinations
    }
    return gathered(averager, ordered, at.index_names(target.by) or [None])
