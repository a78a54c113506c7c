"""R-hat and effective sample sizes (Vehtari and others, 2021), as ArviZ defines them.

ArviZ takes one parameter at a time and ranks it three times over, which takes longer than drawing it. So they are
computed here for all parameters together, and a test holds the results equal to ArviZ's own.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import special

from bayesglm.inference.pareto import fit_pareto, tail_length
from bayesglm.numerics import Array

MAX_R_HAT = 1.01
MIN_ESS = 400
MAX_PARETO_K = 0.7
MIN_DRAWS = 8
PARAMETERS_AT_ONCE = 16
FIRST_LAGS = 16


@dataclass(frozen=True)
class Convergence:
    names: list[str]
    r_hat: Array
    ess_bulk: Array
    ess_tail: Array
    divergences: int = 0
    objection: str | None = None
    """A fault that the sampler found in itself."""

    @property
    def problems(self) -> list[str]:
        found = []
        if not (self.r_hat <= MAX_R_HAT).all():
            worst = int(np.argmax(self.r_hat))
            found.append(
                f"R-hat is {self.r_hat[worst]:.3f} for '{self.names[worst]}' (it should be at most {MAX_R_HAT})"
            )
        if not (ess := np.minimum(self.ess_bulk, self.ess_tail)).min() >= MIN_ESS:
            worst = int(np.argmin(ess))
            found.append(f"'{self.names[worst]}' has {ess[worst]:.0f} effective draws (it needs {MIN_ESS})")
        if self.divergences:
            found.append(f"{self.divergences:,} transitions diverged")
        return found + ([self.objection] if self.objection else [])

    @property
    def ok(self) -> bool:
        return not self.problems


def measure(draws: Array) -> Array:
    """R-hat, bulk ESS and tail ESS, as three rows, of draws shaped (chains, draws, parameters)."""
    if draws.shape[1] < MIN_DRAWS:
        return np.outer([np.inf, 0, 0], np.ones(draws.shape[-1]))
    starts = range(0, draws.shape[-1], PARAMETERS_AT_ONCE)
    return np.hstack([_measure_some(draws[..., start : start + PARAMETERS_AT_ONCE]) for start in starts])


def _measure_some(draws: Array) -> Array:
    chains, half = len(draws), draws.shape[1] // 2
    flat = np.ascontiguousarray(np.concatenate([draws[:, :half], draws[:, -half:]]).reshape(2 * chains * half, -1).T)
    scores, ordered = _normal_scores(flat)
    places = np.array([0.05, 0.5, 0.95]) * (flat.shape[1] - 1)
    below = places.astype(int)
    low, median, high = (ordered[:, below] + (places - below) * (ordered[:, below + 1] - ordered[:, below])).T[
        ..., None
    ]
    folded, _ = _normal_scores(np.abs(flat - median))
    series = np.stack([folded, scores, flat <= low, flat <= high]).reshape(4, len(flat), 2 * chains, half)
    means = series.mean(axis=-1)
    series -= means[..., None]
    variance = np.einsum("...ct,...ct->...", series, series) / flat.shape[1]
    within, pooled = variance * half / (half - 1), variance + means.var(axis=-1, ddof=1)
    with np.errstate(all="ignore"):
        r_hat = np.sqrt(pooled[:2] / within[:2]).max(axis=0)
        times = _correlation_times(series[1:].reshape(-1, 2 * chains, half), within[1:].ravel(), pooled[1:].ravel())
    bulk, *tails = flat.shape[1] / np.maximum(times, 1 / np.log10(flat.shape[1])).reshape(3, -1)
    stuck = ~(ordered[:, 0] < ordered[:, -1])
    return np.where(stuck, [[np.inf], [0.0], [0.0]], [r_hat, bulk, np.minimum(*tails)])


def _correlation_times(series: Array, within: Array, pooled: Array, lags: int = FIRST_LAGS) -> Array:
    """Of centred (series, chains, draws), by Geyer's initial monotone sequence. Most end within the first few lags."""
    (count, chains, length), each = series.shape, np.arange(len(series))
    most = max((length - 1) // 2, 1) * 2
    if lags < most:
        products = np.array([np.vecdot(series[..., lag:], series[..., : length - lag]).sum(-1) for lag in range(lags)])
    else:
        power = (np.abs(np.fft.rfft(series, 2 * length)) ** 2).sum(axis=1)
        products = np.fft.irfft(power)[:, :most].T
    correlations = 1 - (within - products / (chains * length)) / pooled
    correlations[0] = 1
    pairs = correlations.reshape(-1, 2, count).sum(axis=1)
    ended = ~(pairs > 0)
    unfinished = ~ended.any(axis=0) & (lags < most)
    ended[-1] = True
    last = ended.argmax(axis=0)
    even = correlations[2 * last, each]
    total = np.minimum.accumulate(pairs).sum(axis=0, where=np.arange(len(pairs))[:, None] < last)
    times = np.where(pooled > 0, 2 * total - 1 + even * ((even > 0) | (pairs[last, each] >= 0)), 1.0)
    if unfinished.any():
        times[unfinished] = _correlation_times(series[unfinished], within[unfinished], pooled[unfinished], most)
    return times


def _normal_scores(values: Array) -> tuple[Array, Array]:
    """Each row's ranks as normal quantiles, ties sharing their average rank; and the sorted rows."""
    size = values.shape[1]
    order = (np.argsort(values, axis=1) + np.arange(0, values.size, size)[:, None]).ravel()
    ordered = values.ravel()[order]
    is_new = np.ones(values.size + 1, bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_new[1:-1])
    is_new[::size] = True
    edges = np.flatnonzero(is_new)
    lengths = np.diff(edges)
    scores = np.empty(values.size)
    scores[order] = np.repeat(score_of_doubled_rank(size)[2 * (edges[:-1] % size) + lengths - 1], lengths)
    return scores.reshape(values.shape), ordered.reshape(values.shape)


@lru_cache(maxsize=4)
def score_of_doubled_rank(size: int) -> Array:
    return special.ndtri((np.arange(2, 2 * size + 1) / 2 - 3 / 8) / (size + 1 / 4))


def missed_tail(log_weights: Array) -> str | None:
    """R-hat cannot see a tail that no proposal reached, but the largest importance weights can."""
    weights = np.exp(log_weights - log_weights.max())
    # Weights this even can do no harm, whatever the shape of their tail.
    if not weights.mean() < 1 / max(8, len(weights) / 1000):
        return None
    largest = np.sort(weights)[None, -1 - tail_length(len(weights), 1.0) :]
    k = float(fit_pareto(largest[:, 1:] - largest[:, :1])[0][0])
    return None if k <= MAX_PARETO_K else f"the proposal misses a tail of the posterior (Pareto k is {k:.2f})"
