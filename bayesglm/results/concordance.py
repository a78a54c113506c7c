"""Harrell's concordance: how often, of two rows whose order is known, the model has that order right."""

import numpy as np

from bayesglm.families import Observations
from bayesglm.numerics import Array, scaled


def concordance(observed: Observations, predicted: Array) -> float:
    """Tied predictions count as halves. A row that entered late is not compared with earlier events."""
    assert observed.censoring is not None
    if np.isnan(predicted).any():
        return np.nan
    (low, high), mass = observed.censoring, scaled(np.ones(len(predicted)), observed.mass)
    mantissa, exponent = np.frexp(predicted)  # equal rows may differ in their last digits
    ranks = np.unique(np.ldexp(mantissa.round(12), exponent), return_inverse=True)[1]
    places = np.unique(np.concatenate([low, high]))
    # A row that is censored at a time outlives an event at that time.
    keys, weights, own = 2 * np.searchsorted(places, low) + ~observed.exact, mass, ranks
    if observed.truncation is not None:
        entered = 2 * np.searchsorted(places, observed.truncation[0], "right") - 1
        keys, weights, own = np.append(keys, entered), np.append(mass, -mass), np.tile(ranks, 2)
    ends = 2 * np.searchsorted(places, high)
    span = 2 * len(places) + 2

    def later(groups: Array, wanted: Array) -> float:
        """The weight of the pairs whose second row is in the wanted group, and surely later."""
        order = np.argsort(joint := groups * span + keys + 1)
        sums, joint = np.append(0, weights[order].cumsum()), joint[order]
        first, last = np.searchsorted(joint, wanted * span + ends + 2), np.searchsorted(joint, (wanted + 1) * span)
        return float(((sums[last] - sums[first]) * np.isfinite(high)) @ mass)

    # One rank is above another at the first bit in which they differ.
    bits = range(int(ranks.max()).bit_length())
    right = sum(later(own >> bit, np.where(ranks >> bit & 1, -1, (ranks >> bit) + 1)) for bit in bits)
    pairs = later(0 * own, 0 * ranks)
    return (right + later(own, ranks) / 2) / pairs if pairs > 0 else np.nan
