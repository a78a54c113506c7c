"""A smooth that repeats: sines and cosines, whose squared curvature grows as the fourth power of their frequency."""

from dataclasses import dataclass
from numbers import Real

import numpy as np

from bayesglm.formula.smooths.base import Spline
from bayesglm.formula.transforms import State
from bayesglm.numerics import Array

DEFAULT_K = 10


@dataclass(frozen=True)
class Cyclic(Spline):
    periodic = True

    def place(self, x: Array) -> State:
        if len(x) > 1:
            raise ValueError("a cyclic smooth takes one column. For a surface, write te(x, z, bs=['cc', 'tp'])")
        # One usual step follows the last value, so that December is not taken for January.
        period = np.ptp(x) + np.median(np.diff(x)) if self.period is None and x.size > 1 else self.period or 1
        if self.period is not None and not (isinstance(self.period, Real) and 0 < float(self.period) < np.inf):
            raise ValueError("period must be a number above zero, in the column's own units (days, for dates)")
        phases = np.unique(((x - x[0, 0]) / period % 1).round(9) % 1)
        return self.size(DEFAULT_K, 3, len(phases)) | {"origin": float(x[0, 0]), "period": float(period)}

    def functions(self, x: Array, state: State) -> Array:
        frequencies = np.arange(1, state["k"] // 2 + 1)[:, None]
        angles = 2 * np.pi * frequencies * ((x - state["origin"]) / state["period"] % 1)
        return np.vstack([np.ones(x.shape[1]), np.sin(angles) / frequencies**2, np.cos(angles) / frequencies**2])
