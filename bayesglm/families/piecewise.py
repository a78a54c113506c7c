"""PyMC's side of a hazard that is level in pieces. The cumulative hazard at the event is a standard exponential."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesglm.numerics import Array


@dataclass(frozen=True)
class PiecewiseExponential:
    """It is called as PyMC's distributions are. `log_hazards` is (1, pieces), and the last piece has no end."""

    starts: Array

    def __call__(self, name: str, eta: Any, log_hazards: Any, **options: Any) -> Any:
        return pm.CustomDist(name, eta, log_hazards, **self._definition, **options)

    def dist(self, eta: Any, log_hazards: Any, **options: Any) -> Any:
        return pm.CustomDist.dist(eta, log_hazards, **self._definition, **options)

    @property
    def _definition(self) -> dict[str, Any]:
        return {"dist": self._draws, "logp": self._logp}

    def _pieces(self, t: Any) -> Any:
        return pt.maximum(pt.searchsorted(pt.as_tensor(self.starts), t) - 1, 0)

    def _accumulated(self, log_hazards: Any) -> Any:
        return pt.concatenate([pt.zeros(1), pt.cumsum(pt.exp(log_hazards[0, :-1]) * np.diff(self.starts))])

    def cumulative(self, t: Any, eta: Any, log_hazards: Any) -> Any:
        pieces = self._pieces(t)
        within = pt.exp(log_hazards[0])[pieces] * (t - pt.as_tensor(self.starts)[pieces])
        return pt.exp(eta) * (self._accumulated(log_hazards)[pieces] + within)

    def _logp(self, t: Any, eta: Any, log_hazards: Any) -> Any:
        standard = pm.logp(pm.Exponential.dist(1.0), self.cumulative(t, eta, log_hazards))
        return standard + eta + log_hazards[0][self._pieces(t)]

    def _draws(self, eta: Any, log_hazards: Any, size: Any) -> Any:
        level, sums = pm.Exponential.dist(pt.exp(eta), size=size), self._accumulated(log_hazards)
        pieces = pt.searchsorted(sums, level, side="right") - 1
        return pt.as_tensor(self.starts)[pieces] + (level - sums[pieces]) / pt.exp(log_hazards[0])[pieces]
