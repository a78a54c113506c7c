"""Bridge sampling (Bennett, 1976; Meng and Wong, 1996): the ratio of two densities' integrals, from draws of both."""

import numpy as np
from scipy import special

from bayesglm.inference.convergence import measure
from bayesglm.numerics import Array

MIN_OVERLAP = 10.0
"""Draws' worth of either density that lie where the other has mass. With fewer, the error is itself unreliable."""


def bridge(at_first: Array, at_second: Array) -> tuple[float, float, bool]:
    """log(∫first / ∫second), its Monte Carlo error, and whether the draws overlap enough to trust them.

    Each argument is log(first / second) at the draws of one of the two, shaped (chains, draws).
    """
    from scipy.optimize import brentq

    first, second = (np.nan_to_num(each, nan=-1e100, neginf=-1e100, posinf=1e100) for each in (at_first, at_second))
    odds = np.log(first.size / second.size)

    def imbalance(ratio: float) -> float:
        return float(
            special.logsumexp(special.log_expit(second - ratio + odds))
            - special.logsumexp(special.log_expit(ratio - odds - first))
        )

    centre, reach = float(np.median(first)), 1.0
    while reach < 1e12 and imbalance(centre - reach) * imbalance(centre + reach) > 0:
        reach *= 4
    if reach >= 1e12:
        return np.nan, np.inf, False
    ratio = brentq(imbalance, centre - reach, centre + reach)
    shares = special.expit(ratio - odds - first), special.expit(second - ratio + odds)
    variance = sum(_squared_relative_error(each) for each in shares)
    return ratio, float(np.sqrt(variance)), bool(shares[0].sum() >= MIN_OVERLAP)


def _squared_relative_error(values: Array) -> float:
    """Of their mean, allowing for the chains' autocorrelation."""
    if not values.any():
        return np.inf
    effective = measure(values[..., None])[1, 0] if np.ptp(values) else values.size
    return float((values / values.mean()).var() / np.clip(effective, 1, values.size))
