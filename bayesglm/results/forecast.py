"""P(t|x) where the errors are serially correlated, so that each draw gives each row a variance of its own."""

from dataclasses import dataclass

import numpy as np

from bayesglm.design.rows import Block, EncodedRows
from bayesglm.inference.estimate import Estimate
from bayesglm.model.model import Model
from bayesglm.numerics import Array
from bayesglm.results.approximate import AroundPoint, mixture_of
from bayesglm.results.inversion import invert
from bayesglm.results.mixture import Mixture
from bayesglm.results.uncertainty import source, uncertain_parameters


def mixture_in_series(model: Model, estimate: Estimate, rows: EncodedRows) -> tuple[Mixture, str]:
    """As `mixture_of`, for rows that may have a history."""
    if (history := rows.encoded.history) is None or history.known is None:
        return mixture_of(model, estimate, rows)
    words = f"given the series' known errors, and averaged over {source(model, estimate)}"
    return Forecast(model.family, uncertain_parameters(model, estimate), rows, estimate), words


@dataclass(frozen=True)
class Forecast(AroundPoint):
    def quantiles(self, q: Array) -> Array:
        family, aux = self.family, self.parameters.aux

        def solve(tile: Block, eta: Array) -> Array:
            means, variances = self._moments(tile.observed, eta, aux)

            def cdf(t: Array, at: Array) -> Array:
                return self._cdfs(tile.observed.take(at), t, eta[..., at], aux).mean(axis=0)

            mean, sd = means.mean(axis=0), np.sqrt(means.var(axis=0) + variances.mean(axis=0))
            return np.array([invert(cdf, level, family, mean, sd) for level in q])

        return self._collect(solve)
