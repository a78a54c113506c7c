"""Observed responses beside predicted ones, in order of the prediction."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.errors import BayesGLMError, require_count
from bayesglm.families.links import LOG
from bayesglm.numerics import Array, scaled
from bayesglm.results.predictors import posterior_mean, predictor_at
from bayesglm.results.result import Result
from bayesglm.runtime import numerical_work


@dataclass(frozen=True)
class Ranked:
    """Each row's observed and predicted response for one unit of exposure, and how many units it has."""

    observed: Array
    predicted: Array
    exposure: Array
    variance: Array
    """Of the row's observed total, under the model."""
    unit: str

    @staticmethod
    def of(result: Result, data: Any, weights: Any) -> Ranked:
        family, parameters = result.family, result.estimate.parameters
        if family.support == "classes":
            raise BayesGLMError("Several classes have no single prediction to rank by. plot_ppc() checks each class.")
        rows = result.rows(data, response=True, weights=weights).rows
        if not rows.encoded.observed.exact.all():
            raise BayesGLMError(
                "Censored rows have no values to average. plot_survival() and plot_ppc() allow for them."
            )
        family = family.for_rows(rows.encoded.observed)
        observed, offset = rows.encoded.observed, rows.encoded.offset
        mass, point = scaled(np.ones(rows.count), observed.mass), parameters.average()
        with numerical_work():
            mean = posterior_mean(family, parameters, rows)
            eta, aux = predictor_at(family, point, rows, mean), point.aux[0]
            variance = mass * family.row_variance(observed, eta, aux) * family.dispersion(aux)
        # Ranking by expected counts would reward a model for knowing each row's exposure.
        is_rate = offset is not None and family.link == LOG and not family.levels
        size = np.exp(offset) if offset is not None and is_rate else np.ones(rows.count)
        if not (used := (mass > 0) & np.isfinite(mean)).any():
            raise BayesGLMError("There is no complete row, with its response, to plot.")
        unit = "exposure" if is_rate else "weight" if observed.weights is not None else "observations"
        return Ranked((observed.y / size)[used], (mean / size)[used], (mass * size)[used], variance[used], unit)

    @cached_property
    def _ties(self) -> tuple[Array, Array]:
        """Each row's place among the distinct predictions, and the exposure at each. Rounding must not split a tie."""
        spread = np.abs(self.predicted).max() or 1.0
        places = np.unique((self.predicted / spread).round(12), return_inverse=True)[1]
        return places, np.bincount(places, self.exposure)

    def bins(self, count: int) -> pd.DataFrame:
        """Of about equal exposure: `predicted`, `observed`, and the `sd` that the model expects of the latter."""
        places, exposures = self._ties
        middles = (exposures.cumsum() - exposures / 2) / exposures.sum()
        bins = np.unique((middles * require_count("bins", count)).astype(int), return_inverse=True)[1][places]
        total = np.bincount(bins, self.exposure)
        means = {
            name: np.bincount(bins, self.exposure * getattr(self, name)) / total for name in ("predicted", "observed")
        }
        return pd.DataFrame(means | {"sd": np.sqrt(np.bincount(bins, self.variance)) / total})

    def gains(self) -> tuple[Array, Array]:
        """The shares of the exposure and of the observed total that are reached, from the highest prediction down."""
        places, exposures = self._ties
        totals = np.bincount(places, self.exposure * self.observed)
        if (self.observed < 0).any() or not totals.any():
            raise BayesGLMError(
                "A lift chart needs responses of zero or more, and some above zero. Use plot_calibration()."
            )
        return np.append(0, exposures[::-1].cumsum() / exposures.sum()), np.append(
            0, totals[::-1].cumsum() / totals.sum()
        )
