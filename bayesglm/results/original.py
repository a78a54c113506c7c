"""P(y|x), where the model is of a logarithm of y."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.design.rows import Block
from bayesglm.model.model import Parameters
from bayesglm.numerics import Array
from bayesglm.results.logged import LoggedResponse
from bayesglm.results.mixture import draw_quantiles
from bayesglm.results.predictive import ENDS, Predictive
from bayesglm.results.predictors import NEW_GROUP_DRAWS, Predictors
from bayesglm.results.tables import tail_probabilities
from bayesglm.runtime import numerical_work


@dataclass(frozen=True, repr=False, eq=False)
class OriginalPredictive(Predictive):
    _logged: LoggedResponse
    _estimate: Parameters
    """What the mean is taken at: the posterior draws, or a point estimate alone."""

    def mean(self) -> Any:
        def average(tile: Block, eta: Array) -> Array:
            return self._logged.mean(eta, self._estimate.aux, tile.observed.weights).mean(axis=0)

        parameters, members = self._estimate, self._mixture.rows.encoded.groups
        known = (group.effects.shape[1] for group in parameters.groups)
        if len(parameters) == 1 and any((each.codes >= n).any() for each, n in zip(members, known, strict=False)):
            parameters = parameters.repeated(NEW_GROUP_DRAWS)
        with numerical_work():
            return self._by_row(Predictors(parameters, self._mixture.rows).collect(average))

    def mean_interval(self, prob: float = 0.95) -> pd.DataFrame:
        tails, draws = tail_probabilities(prob), Predictors(self._mixture.parameters, self._mixture.rows)
        with numerical_work():
            ends = draws.collect(lambda tile, eta: draw_quantiles(self._mean_of(tile, eta), tails))
        ends = ends if len(draws.parameters) > 1 else np.full_like(ends, np.nan)
        return pd.concat([self._by_row(end) for end in ends], axis=1, keys=ENDS)

    def logpdf(self, t: Any) -> Any:
        values, shaped = self._read(t)
        logged = self._logged.logged(values)
        inside = np.where(np.isfinite(logged), logged, 0)
        with numerical_work():
            found = self._mixture.logpdf(inside) - self._logged.factor * inside - np.log(self._logged.factor)
        return shaped(np.where(np.isinf(logged), -np.inf, np.where(np.isnan(logged), np.nan, found)))

    def cdf(self, t: Any) -> Any:
        values, shaped = self._read(t)
        logged = self._logged.logged(values)
        with numerical_work():
            found = self._mixture.cdf(np.where(np.isfinite(logged), logged, 0))
        return shaped(np.where(np.isfinite(logged), found, np.heaviside(logged, 0)))

    def sample(self, n: int = 1000, seed: Any = None) -> Array:
        return self._logged.original(super().sample(n, seed))

    def _mean_of(self, tile: Block, eta: Array) -> Array:
        return self._logged.mean(eta, self._mixture.parameters.aux, tile.observed.weights)

    def _as_responses(self, values: Array) -> Any:
        return self._by_row(self._logged.original(values))
