"""Rows in the light of their series: each is predicted from the known values next to it in time."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesglm.design.rows import Block, EncodedRows, History
from bayesglm.design.schema import Schema
from bayesglm.design.timeline import Timeline
from bayesglm.numerics import Array


def with_history(
    schema: Schema, rows: EncodedRows, known: EncodedRows | None, *, both_sides: bool = False
) -> EncodedRows:
    """Correlated errors are read from the `known` rows, and a latent series has values of its own.

    A row at a known time is then predicted from its past alone, unless from `both_sides`; never from itself.
    """
    timeline, term = schema.timeline, schema.formula.serial
    if timeline is None or term is None or term.name not in rows.encoded.values:
        return rows
    moments = rows.encoded.values[term.name]
    points = timeline.points if known is None else known.encoded.values[term.name]
    order = np.argsort(points)
    points = points[order]
    first, last = (np.searchsorted(points, moments, side) for side in ("left", "right"))
    seen = last > first
    places = np.array([(first if known else last) - 1, last])
    inside = (places >= 0) & (places < len(points))
    places = np.clip(places, 0, len(points) - 1)
    gaps = np.array([timeline.gaps(points[places[0]], moments), timeline.gaps(moments, points[places[1]])])
    inside[1] &= (~seen | both_sides) & timeline.normal
    gaps = np.where(inside, gaps, np.inf)
    # Joint draws run through the distinct moments in order. A new one follows the last if no known one lies between.
    distinct, ones, codes = np.unique(moments, return_index=True, return_inverse=True)
    follows = np.append(False, ~seen[ones[1:]] & ~seen[ones[:-1]] & (np.diff(first[ones]) == 0))
    steps = timeline.gaps_before(distinct)
    follows &= np.isfinite(steps)
    path = np.array([np.where(follows, steps, gaps[0, ones]), gaps[1, ones], follows])
    history = History(order[places], gaps, codes, timeline, path, known.encoded if known else None, rows.layout)
    return replace(rows, encoded=replace(rows.encoded, history=history))


def in_series(schema: Schema, rows: Any, *, both_sides: bool = False) -> Any:
    """The training rows, each given the others' errors."""
    errors = schema.timeline and not schema.timeline.latent
    return with_history(schema, rows, rows, both_sides=both_sides) if errors else rows


def bridge_weights(timeline: Timeline, h: Array, gaps: Array) -> tuple[Array, Array, Array]:
    """What multiplies the values before and after a row, and the share of the variance that they leave."""
    before, after = timeline.over(h, gaps[0]), timeline.over(h, gaps[1])
    whole = 1 - (before * after) ** 2
    return before * (1 - after**2) / whole, after * (1 - before**2) / whole, (1 - before**2) * (1 - after**2) / whole


def random_paths(timeline: Timeline, h: Array, path: Array, innovations: Array) -> Array:
    """(draws, moments) along a `History`'s path: what the known values leave of a series whose scale is 1."""
    before, _, left = bridge_weights(timeline, h, path[:2])
    found = np.sqrt(left) * innovations
    for k in np.flatnonzero(path[2]):
        found[:, k] += before[:, k] * found[:, k - 1]
    return found


def relative_sd(block: Block, eta: Array) -> Array:
    """Over √φ: from the rows' weights, and any formula for sigma."""
    sd = np.exp(eta[:, 1]) if block.others else np.ones((1, len(block)))
    return sd if block.observed.weights is None else sd / np.sqrt(block.observed.weights)
