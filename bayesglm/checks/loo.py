"""Leave-one-out cross-validation from the posterior draws, a few rows at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.polynomial import chebyshev

from bayesglm.checks.expanded_loo import loo_shortcut
from bayesglm.checks.psis import leave_one_out
from bayesglm.design.rows import Block, FormulaRows
from bayesglm.errors import BayesGLMError
from bayesglm.families import Family
from bayesglm.inference.estimate import Estimate
from bayesglm.inference.pareto import tail_length
from bayesglm.model.normaliser import NODES, POINTS, TO_SERIES
from bayesglm.model.variables import ROW
from bayesglm.numerics import Array, scaled
from bayesglm.results.predictors import Predictors

if TYPE_CHECKING:
    from arviz_stats.utils import ELPDData

BUDGET = 10.0
"""Seconds of estimated work for refits."""
MIN_DRAWS = 100
MAX_POINTWISE = 10_000_000
WIDEST_INTERPOLATED = 1.0
"""A range of log φ over which a row's normaliser is a polynomial, to rounding error."""


def log_likelihood(family: Family, aux: Array) -> Callable[[Block, Array], Array]:
    """From a tile and its η, the log density of one occurrence of each row under each draw."""
    if not family.dispersed or family.quadratic or not 0 < (width := np.ptp(aux)) < WIDEST_INTERPOLATED:
        return lambda tile, eta: family.log_density(tile.observed, eta, aux)
    # The normaliser can be costly (a Tweedie's is a series), so it is found at a few values of φ, not at every draw.
    nodes = aux.min() + width * (POINTS[:, None] + 1) / 2
    interpolation = chebyshev.chebvander(2 * (aux[:, 0] - aux.min()) / width - 1, NODES - 1) @ TO_SERIES

    def interpolated(tile: Block, eta: Array) -> Array:
        kernel = scaled(family.kernel(tile.observed.y, eta, aux), tile.observed.precision)
        return kernel / family.dispersion(aux) + interpolation @ family.normaliser(tile.observed, nodes)

    return interpolated


def total_and_error(values: Array, frequency: Array) -> tuple[float, float]:
    """The sum over occurrences, and its standard error."""
    total, count = values @ frequency, frequency.sum()
    return float(total), float(np.sqrt((values - total / count) ** 2 @ frequency * count / max(count - 1, 1)))


@dataclass(frozen=True)
class LeftOut:
    """For each row, with one occurrence of it left out."""

    elpd: Array
    pareto_k: Array
    parameters: Array
    frequency: Array
    draws: int
    refitted: int = 0
    """How many rows were left out by refitting. Their Pareto k is given as 0."""
    budget_needed: float = 0.0
    """To refit every unreliable row, if the budget fell short."""
    folds: int = 0
    """If whole folds were left out instead, by refitting."""

    @staticmethod
    def of(family: Family, estimate: Estimate, rows: FormulaRows) -> LeftOut:
        parameters, draws = estimate.parameters, len(estimate.parameters)
        if draws < MIN_DRAWS:
            raise BayesGLMError(f"LOO needs at least {MIN_DRAWS} draws, and this fit has {draws}. Refit with more.")
        assert estimate.convergence is not None
        tail = tail_length(draws, estimate.convergence.ess_bulk.mean() / draws)
        density = log_likelihood(family, parameters.aux)

        def of_tile(tile: Block, eta: Array) -> Array:
            frequency = scaled(np.ones(len(tile)), tile.observed.frequency)
            return np.vstack([leave_one_out(density(tile, eta), tail), frequency])

        shortcut = loo_shortcut(family, parameters, rows, tail)
        elpd, pareto_k, effective, frequency = Predictors(parameters, rows).collect(of_tile, shortcut)
        return LeftOut(elpd, pareto_k, effective, frequency, draws)

    @property
    def good_k(self) -> float:
        return float(min(1 - 1 / np.log10(self.draws), 0.7))

    @property
    def caution(self) -> str | None:
        if not (count := int((self.pareto_k > self.good_k).sum())):
            return None
        advice = "Look at them with influence(), or use kfold()."
        if self.budget_needed:
            advice = f"loo(budget={np.ceil(self.budget_needed):.0f}) would refit them all. Or use kfold()."
        return (
            f"LOO is unreliable, and probably too favourable, for {count:,} of {len(self.elpd):,} rows, whose Pareto k "
            f"is above {self.good_k:.2f}: leaving one of them out changes the posterior too much. "
            + f"{self.refitted:,} others were refitted. " * bool(self.refitted)
            + advice
        )

    def for_arviz(self) -> "ELPDData":
        """With a point for each occurrence, which is how ArviZ must count them to compare fits."""
        import xarray as xr
        from arviz_stats.utils import ELPDDataLOO, ELPDDataLOOKFold

        (elpd, error), count = total_and_error(self.elpd, self.frequency), round(self.frequency.sum())
        expanded = count <= max(MAX_POINTWISE, len(self.elpd))

        def pointwise(values: Array) -> xr.DataArray:
            values = np.repeat(values, self.frequency.astype(np.intp) if expanded else 1)
            return xr.DataArray(values, {ROW: np.arange(len(values))})

        shared: dict[str, Any] = {
            "elpd": elpd,
            "se": error,
            "p": float(self.parameters @ self.frequency),
            "n_samples": self.draws,
            "n_data_points": count,
            "scale": "log",
            "warning": self.caution is not None,
            "elpd_i": pointwise(self.elpd) if expanded else None,
        }
        if self.folds:
            return ELPDDataLOOKFold(**shared, good_k=None, n_folds=self.folds)  # type: ignore[arg-type]
        return ELPDDataLOO(**shared, good_k=self.good_k, pareto_k=pointwise(self.pareto_k))
