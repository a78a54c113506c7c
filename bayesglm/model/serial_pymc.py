"""Serial correlation in the PyMC model."""

from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt

from bayesglm.design.timeline import Timeline
from bayesglm.numerics import Array


def _over(correlation: Any, gaps: Array) -> Any:
    return np.isfinite(gaps) * correlation ** np.where(np.isfinite(gaps), gaps, 1)


def latent_series(timeline: Timeline, correlation: Any, innovations: Any) -> Any:
    """Its values, with a variance of 1, from standard normals."""
    a = _over(correlation, timeline.gaps_before(timeline.points))
    parts = [a, pt.sqrt(1 - a**2) * innovations]
    return pytensor.scan(lambda own, noise, last: own * last + noise, parts, pt.zeros(()), return_updates=False)


def given_the_last_error(
    timeline: Timeline, correlation: Any, moments: Array, y: Array, mu: Any, sigma: Any, **others: Any
) -> dict:
    """A normal's or a t's arguments for each row given the one before it. These densities multiply to the whole."""
    order = np.argsort(moments)
    before, gaps = np.empty(len(y), np.intp), np.empty(len(y))
    before[order], gaps[order] = np.roll(order, 1), timeline.gaps_before(moments[order])
    a, sigma = _over(correlation, gaps), sigma + pt.zeros(len(y))
    return {"mu": mu + a * sigma * ((y - mu) / sigma)[before], "sigma": sigma * pt.sqrt(1 - a**2), **others}
