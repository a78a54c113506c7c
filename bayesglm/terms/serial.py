"""Serial correlation as the algorithms see it: one more variance parameter h, which links each value to the last.

With a the correlation over the gap between them, the later is a times the earlier, plus noise of variance 1 − a².
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayesglm.compilation import exp, log1p, loop
from bayesglm.design.timeline import Timeline
from bayesglm.families.compiled import t_constant, t_constant_slope
from bayesglm.numerics import Array


class Links(NamedTuple):
    """For compiled code. Without serial correlation there are no `gaps`."""

    place: int
    """Of h, among the variance parameters and any aux before them."""
    signed: bool
    gaps: Array
    """(3, distinct gaps), as `gap_fields` gives them."""
    counts: Array
    kinds: Array
    """For a latent series, whose effects come first and whose log sd is at `sd_place`: each one's gap, by position."""
    sd_place: int


@dataclass(frozen=True)
class Correlation:
    """It stands among the group terms' variance parameters, with h itself as a factor of one entry."""

    name: str
    timeline: Timeline
    gaps: Array
    """In steps, before each value in turn."""

    size = count = 1
    sds = 0
    correlated = False
    entries = (np.zeros(1, np.intp),) * 2

    @property
    def levels(self) -> int:
        return len(self.gaps)

    def cholesky(self, h: Array) -> Array:
        return h[:, None].copy()

    def choleskys(self, h: Array) -> Array:
        return h[..., None]

    def reported_cholesky(self, choleskys: Array) -> Array:
        return choleskys

    def in_logs(self, h: Array, slopes: Array, *, with_prior: bool) -> tuple[float, Array]:
        """As for a group term."""
        return -2.0 * with_prior * float(np.logaddexp(h, -h)[0]), slopes[0] - 2 * with_prior * np.tanh(h)

    def log_prior(self, cholesky: Array) -> tuple[float, Array]:
        return 0.0, np.zeros((1, 1))

    def links(self, place: int, sd_place: int) -> Links:
        gaps, kinds, counts = np.unique(self.gaps, return_inverse=True, return_counts=True)
        kinds = kinds[: len(kinds) * self.timeline.latent].astype(np.uint32)
        return Links(place, self.timeline.signed, gap_fields(gaps), counts.astype(float), kinds, sd_place)


NO_LINKS = Links(0, False, np.zeros((3, 0)), np.zeros(0), np.zeros(0, np.uint32), 0)


def gap_fields(gaps: Array) -> Array:
    """Each gap, and the sign of its correlation if a step's is positive, and if it is negative."""
    finite = np.where(linked := np.isfinite(gaps), gaps, 0)
    return np.array([finite, linked, linked * np.cos(np.pi * finite).round()])


@loop
def correlation_at(links: Links, h: Array) -> tuple[float, float]:
    """Over one step, and its slope in h."""
    t = math.tanh(h[links.place])
    r, slope = (t, 1 - t * t) if links.signed else ((1 + t) / 2, (1 - t * t) / 2)
    return math.copysign(max(abs(r), 1e-12), r), slope


@loop
def add_links(links: Links, h: Array, starts: Array, a: Array, values: Array) -> float:
    """Sets `a` for each distinct gap, and adds a latent series' links to its precision. Returns h's own terms."""
    r, slope = correlation_at(links, h)
    total, logarithm, precision = math.log(slope), math.log(abs(r)), math.exp(-2 * h[links.sd_place])
    for k in range(len(links.counts)):
        a[k] = links.gaps[1 if r > 0 else 2, k] * math.exp(links.gaps[0, k] * logarithm)
        total -= links.counts[k] * math.log1p(-a[k] * a[k]) / 2
    for j in range(1, len(links.kinds)):
        own = a[links.kinds[j]]
        if own:
            across = -precision * own / (1 - own * own)
            values[starts[j - 1] + 1] += across
            values[starts[j - 1]] -= own * across
            values[starts[j]] -= own * across
    return total


@loop
def add_linked_prior(links: Links, h: Array, a: Array, u: Array, weight: float, gradient: Array) -> float:
    """What the links add to the log prior of a latent series."""
    total, precision = 0.0, math.exp(-2 * h[links.sd_place])
    for j in range(1, len(links.kinds)):
        own = a[links.kinds[j]]
        across = -precision * own / (1 - own * own)
        later, earlier = across * (u[j - 1] - own * u[j]), across * (u[j] - own * u[j - 1])
        total -= (later * u[j] + earlier * u[j - 1]) / 2
        gradient[j] -= weight * later
        gradient[j - 1] -= weight * earlier
    return total


@loop
def add_link_slopes(
    links: Links,
    h: Array,
    starts: Array,
    a: Array,
    u: Array,
    slopes: Array,
    of_rows: float,
    weight: float,
    gradient: Array,
) -> None:
    """Carries the `slopes` in the precision's entries, and that `of_rows` in the correlation, to h's gradient."""
    r, slope = correlation_at(links, h)
    precision, total = math.exp(-2 * h[links.sd_place]), 0.0
    for k in range(len(links.counts)):
        total += weight * links.counts[k] * links.gaps[0, k] * a[k] * a[k] / (1 - a[k] * a[k])
    for j in range(1, len(links.kinds)):
        own = a[links.kinds[j]]
        if own:
            along = slopes[starts[j]] + slopes[starts[j - 1]] - weight * (u[j] * u[j] + u[j - 1] * u[j - 1]) / 2
            across, ratio = slopes[starts[j - 1] + 1] - weight * u[j] * u[j - 1], own / (1 - own * own)
            gradient[links.sd_place] -= 2 * precision * ratio * (own * along - across)
            change = (2 * own * along - (1 + own * own) * across) / (1 - own * own)
            total += precision * ratio * change * links.gaps[0, links.kinds[j]]
    gradient[links.place] = (total / r + of_rows) * slope - 2 * weight * math.tanh(h[links.place])


def error_kernel(rows: Any, eta: Any, aux: Any, slopes: Any, n: int, predictors: int, size: int, wanted: int) -> float:
    """A row kernel for normal or t errors. Its fields are the gap's three, and then each of two rows' root weights.

    Its predictors are a row's mean less its response and any log sigma, and then the same for the row before.
    """
    r, before, heavy = aux[size], n * (predictors // 2), size + predictors // 2 > 2
    nu, log_variance = exp(-aux[size - 1]) if heavy else 1.0, aux[0] if size == 2 else 0.0
    logarithm, signs, precision = math.log(abs(r)), n * (2 if r > 0 else 3), exp(-log_variance)
    total = pull = count = squares = excess = 0.0
    for i in range(n):
        a = rows[signs + i] * exp(rows[n + i] * logarithm)
        now, last = rows[4 * n + i], rows[5 * n + i]
        if predictors > 2:
            now, last = now * exp(-eta[n + i]), last * exp(-eta[before + n + i])
            total -= rows[i] * eta[n + i]
        z, previous = now * eta[i], last * eta[before + i]
        innovation = z - a * previous
        ratio = innovation / (1 - a * a)
        square, scaled = precision * innovation * ratio, rows[i] * precision * ratio
        if heavy:
            scaled, excess = scaled * (nu + 1) / (nu + square), excess + rows[i] * log1p(square / nu)
        count, squares = count + rows[i], squares + scaled * innovation
        pull += scaled * (previous - a * ratio) * a * rows[n + i]
        eta[i], eta[before + i] = -scaled * now, a * scaled * last
        if predictors > 2:
            eta[n + i], eta[before + n + i] = scaled * z - rows[i], -a * scaled * previous
    slopes[size] += pull / r
    if not heavy:
        return total - squares / 2
    slopes[0] += (size == 2) * (squares - count) / 2
    slopes[size - 1] += (nu * excess - squares) / 2 - count * t_constant_slope(nu)
    return total + count * (t_constant(nu) - log_variance / 2) - (nu + 1) / 2 * excess
