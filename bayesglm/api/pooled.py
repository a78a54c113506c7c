"""A fit to several completed tables, imputed here or elsewhere."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from bayesglm.data.table import Frame, is_dask
from bayesglm.design.design import Design, design_of_frame, new_rows
from bayesglm.design.geometry import with_whitened_parameters
from bayesglm.design.learning import informative
from bayesglm.errors import BayesGLMError, listing
from bayesglm.imputation.chain import Imputer
from bayesglm.imputation.gaps import Gaps
from bayesglm.imputation.pooling import Pool
from bayesglm.inference.estimate import Estimate
from bayesglm.inference.mcmc.chains import Settings
from bayesglm.inference.problem import Problem
from bayesglm.model.model import Model
from bayesglm.runtime import Progress

type Solver = Callable[[Design, Model | None], tuple[Problem, Estimate]]
"""Fits a design, under the priors of the model if one is given."""


def require_tables(tables: Any) -> None:
    if len(tables) < 2:
        raise BayesGLMError(f"A list as data holds two or more imputed tables, but this one has {len(tables)}.")
    if any(map(is_dask, tables)):
        raise BayesGLMError("Imputed tables must be in memory or in files, not in Dask frames.")
    for table in tables:
        if isinstance(table, dict) and not any(
            hasattr(v, "__len__") and not isinstance(v, str) for v in table.values()
        ):
            raise BayesGLMError("A list as data holds imputed tables, not rows. For rows, pass pandas.DataFrame(data).")
        if not isinstance(table, str | os.PathLike | dict) and not hasattr(table, "columns"):
            raise BayesGLMError(f"A list as data holds imputed tables, but this one holds a {type(table).__name__}.")


def fit_imputed(
    design: Design, gaps: Gaps, count: int, dispersion: float | None, solve: Solver, settings: Settings
) -> tuple[Problem, Estimate]:
    assert design.frame is not None
    frame, masks = gaps.within(design.frame)
    if not masks:
        return solve(design, None)
    design = replace(
        design, tally=replace(design.tally, used=len(frame), given=design.tally.given + len(frame) - len(design.frame))
    )
    try:
        imputer = Imputer(design, frame, masks, dispersion, settings.rng)
    except BayesGLMError as error:
        raise BayesGLMError(
            f"Cannot impute {listing(masks)}, which takes the model under its default priors. {error}"
        ) from error
    imputed = {name: int(mask.sum()) for name, mask in masks.items()}
    return _pooled(design, imputer.tables(count), count, imputed, solve, settings)


def fit_tables(
    design: Design, tables: Any, weights: Any, frequency: Any, solve: Solver, settings: Settings
) -> tuple[Problem, Estimate]:
    """`design` is that of the first table, whose transforms and levels hold for all."""

    def frames() -> Iterator[Frame]:
        assert design.frame is not None
        yield design.frame
        for number, table in enumerate(tables[1:], 2):
            try:
                rows = new_rows(
                    design.schema, design.family, table, response=True, weights=weights, frequency=frequency
                )
            except BayesGLMError as error:
                raise BayesGLMError(f"In table {number}: {error}") from error
            if len(frame := informative(design.schema, rows.frame)) != len(design.frame):
                raise BayesGLMError(
                    f"Imputed tables must complete the same rows, but table {number} has {len(frame):,} complete rows "
                    f"and the first has {len(design.frame):,}. To fit different rows together, concatenate them."
                )
            yield frame

    return _pooled(design, list(frames()), len(tables), {}, solve, settings)


def _pooled(
    design: Design, frames: Iterable[Frame], count: int, imputed: dict[str, int], solve: Solver, settings: Settings
) -> tuple[Problem, Estimate]:
    """The first table settles the priors, and is kept as the fit's rows."""
    first, pool = None, Pool(count, settings.draws)
    with Progress("Fitting the imputed tables", count) as progress:
        for frame in frames:
            own = with_whitened_parameters(design_of_frame(design.schema, design.family, frame, design.tally))
            problem, estimate = solve(own, first.model if first else None)
            first = first or problem
            pool.add(problem.model, estimate)
            progress.advance()
    assert first is not None
    return first, pool.estimate(imputed)
