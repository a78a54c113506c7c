"""The data against one predictor, with the fitted curve and its bands."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from bayesglm.design.rows import EncodedRows
from bayesglm.errors import BayesGLMError, listing
from bayesglm.families import Observations
from bayesglm.numerics import Array
from bayesglm.plots.canvas import COLOURS, DATA_COLOUR, new_figure
from bayesglm.plots.decoration import captioned, colour, label, legend_above, percent, setting
from bayesglm.plots.observed import Scene
from bayesglm.results.approximate import mixture_of
from bayesglm.results.cases import subset, with_observed
from bayesglm.results.effects import explanatory, require_predictor
from bayesglm.results.mixture import Mixture
from bayesglm.results.predictors import posterior_mean
from bayesglm.results.tables import tail_probabilities
from bayesglm.results.uncertainty import evenly
from bayesglm.runtime import numerical_work

CURVE_POINTS = 120
MOST_LEVELS = 60
BINS = 10
ADJUSTING_DRAWS = 500
OUTLINE: dict[str, Any] = {"linestyle": "--", "linewidth": 0.7}


@dataclass(frozen=True)
class Curve:
    name: str
    mean: Array
    inner: Array
    outer: Array | None


def plot_fit(scene: Scene, predictor: str | None, by: str | None, prob: float, adjust: bool) -> Figure:
    schema, family, ends = scene.fit._model.schema, scene.fit.family, tail_probabilities(prob)
    if predictor is None and not explanatory(schema):
        raise BayesGLMError("This model has no predictor to plot against. Use plot_ppc() or plot_predictive().")
    predictor = explanatory(schema)[0] if predictor is None else predictor
    require_predictor(schema, predictor, explanatory(schema))
    levels, splits = scene.levels(predictor), _splits(scene, predictor, by)
    if levels and len(levels) > MOST_LEVELS:
        raise BayesGLMError(f"'{predictor}' has {len(levels):,} levels, and this plot has room for {MOST_LEVELS}.")
    grid = levels or scene.sweep(predictor, CURVE_POINTS)
    binned = family.support == "classes" or (bool(family.levels) and scene.observed.trials is None)
    # Shares pool every row, while points are drawn for some.
    shown = np.arange(scene.data.rows.count) if binned else scene.points
    heights = scene.shares()[0] if binned else scene.observed.y[shown]
    with numerical_work():
        curves = [curve for split in splits for curve in _curves(scene, {predictor: grid, **split}, split, ends)]
        heights = _adjusted(scene, heights, shown, predictor, by) if adjust else heights
    figure, (panel,) = new_figure(size=(6.8, 4.6))
    dodges = (np.arange(len(curves)) - (len(curves) - 1) / 2) * 0.7 / len(curves)
    for position, curve in enumerate(curves):
        if levels:
            _draw_ranges(panel, np.arange(len(levels)) + dodges[position], curve, colour(position))
        else:
            _draw_bands(panel, grid, curve, colour(position), alone=len(curves) == 1)
    x = pd.Index(levels).get_indexer(scene.values(predictor)) if levels else scene.values(predictor)
    series = _series_of_rows(scene, by, splits)
    if binned:
        _draw_shares(panel, scene, heights, x, series, dodges if levels else None)
    else:
        x, series = x[shown], series[shown]
        if levels:
            x = x + dodges[series] + np.random.default_rng(0).uniform(-0.2, 0.2, len(x)) / len(curves)
        colours = [colour(k) if by and k >= 0 else DATA_COLOUR for k in series]
        panel.scatter(x, heights, 12, colours, alpha=np.clip(12 / np.sqrt(len(x)), 0.2, 0.6), linewidths=0, zorder=1.5)
    _decorate(figure, panel, scene, predictor, levels, curves, prob)
    held, sampled = scene.notes(predictor, by)
    moved = "The points are moved there, keeping their residuals." if adjust else "adjust=True moves the points there."
    return captioned(
        figure,
        "The points are the observed shares." if binned else sampled,
        held and f"{held} {moved}",
        "Unless a group is named, the curve is the population's, and a new response is a new group's."
        * bool(schema.groups),
        f"The wide band is for {_typical_precision(scene):,.0f} trials." if family.levels and not binned else "",
    )


def _splits(scene: Scene, predictor: str, by: str | None) -> list[dict[str, Any]]:
    """The setting of `by` for each curve: its levels, or its quartiles."""
    if by is None:
        return [{}]
    schema = scene.fit._model.schema
    require_predictor(schema, by, schema.predictors)
    if by == predictor or scene.fit.family.support == "classes":
        raise BayesGLMError("by= needs a second predictor, and a response with one curve. Use at= to fix a value.")
    values = pd.Series(scene.values(by))
    levels = scene.levels(by) or (None if by in explanatory(schema) else sorted(values.unique().tolist()))
    if levels and len(levels) > len(COLOURS):
        raise BayesGLMError(
            f"'{by}' has {len(levels):,} levels ({listing(levels, 3)}), and this plot has {len(COLOURS)} colours. "
            "Choose one level with at=."
        )
    return [{by: value} for value in levels or values.quantile([0.25, 0.5, 0.75], "nearest").drop_duplicates()]


def _series_of_rows(scene: Scene, by: str | None, splits: list[dict[str, Any]]) -> Array:
    """The curve that each row lies nearest to."""
    if by is None:
        return np.zeros(scene.data.rows.count, np.intp)
    settings = pd.Index([split[by] for split in splits])
    return settings.get_indexer(scene.values(by), None if scene.levels(by) else "nearest")


def _typical_precision(scene: Scene) -> float:
    given = scene.observed.trials if scene.fit.family.weights_repeat else scene.observed.weights
    return 1.0 if given is None else float(np.quantile(given[given > 0], 0.5, method="lower"))


def _mixture(scene: Scene, rows: EncodedRows) -> Mixture:
    precision, observed = np.full(rows.count, _typical_precision(scene)), scene.observed
    weights = None if scene.fit.family.weights_repeat else precision
    future = Observations(np.zeros(rows.count), None if observed.trials is None else precision, weights)
    return mixture_of(scene.fit._model, scene.fit._estimate, with_observed(rows, future))[0]


def _curves(scene: Scene, varied: dict[str, Any], split: dict[str, Any], ends: Array) -> list[Curve]:
    mixture = _mixture(scene, scene.rows(varied))
    mean, inner = mixture.mean(), mixture.mean_quantiles(ends)
    if mean.ndim == 2:
        return [Curve(str(level), mean[k], inner[:, k], None) for k, level in enumerate(mixture.family.levels)]
    name = "".join(setting(*pair) for pair in split.items())
    if mixture.of_labels:
        return [Curve(name, mean, inner, None)]
    outer = _mixture(scene, scene.rows(varied, new_groups=True)).quantiles(ends)
    return [Curve(name, mean, inner, outer if mixture.trials is None else outer / mixture.trials)]


def _adjusted(scene: Scene, y: Array, rows: Array, predictor: str, by: str | None) -> Array:
    """Each row as it would be at the held values: with the same residual, or ratio if it is an amount or a count."""
    family, parameters = scene.fit.family, evenly(scene.fit._estimate.parameters, ADJUSTING_DRAWS)
    kept = {name: scene.values(name, rows) for name in (predictor, by) if name is not None}
    own, held = (posterior_mean(family, parameters, r) for r in (subset(scene.data.rows, rows), scene.rows(kept)))
    if family.support != "real" and not family.levels:
        return y * held / own
    return y + (np.stack([own - held, held - own]) if y.ndim > own.ndim else held - own)


def _draw_bands(panel: Any, x: Any, curve: Curve, shade: str, *, alone: bool) -> None:
    """Several curves' wide bands would blur together, so they are drawn as outlines."""
    if curve.outer is not None and alone:
        panel.fill_between(x, *curve.outer, color=shade, alpha=0.13, linewidth=0)
    elif curve.outer is not None:
        panel.plot(x, curve.outer.T, color=shade, **OUTLINE)
    panel.fill_between(x, *curve.inner, color=shade, alpha=0.35 if alone else 0.22, linewidth=0, zorder=1.8)
    panel.plot(x, curve.mean, color=shade)


def _draw_ranges(panel: Any, x: Array, curve: Curve, shade: str) -> None:
    if curve.outer is not None:
        panel.vlines(x, *curve.outer, shade, alpha=0.13, linewidth=12, zorder=1)
    panel.vlines(x, *curve.inner, shade, alpha=0.6, linewidth=5)
    panel.plot(x, curve.mean, "_", color=shade, markersize=14, markeredgewidth=2)


def _draw_shares(panel: Any, scene: Scene, shares: Array, x: Array, series: Array, dodges: Array | None) -> None:
    """Single outcomes would only line the edges, so rows are pooled in bins of equal size."""
    weights = scene.shares()[1]
    by_class = scene.fit.family.support == "classes"
    for position in range(len(shares) if by_class else series.max() + 1):
        rows = (weights > 0) & (by_class | (series == position))
        if not rows.any():
            continue
        places, mass = x[rows].astype(float), weights[rows]
        edges = np.quantile(places, np.arange(1, BINS) / BINS, weights=mass, method="inverted_cdf")
        bins = np.unique(np.searchsorted(edges, places) if dodges is None else places, return_inverse=True)[1]
        share = shares[position if by_class else 1, rows]
        middle, height = (np.bincount(bins, mass * values) / np.bincount(bins, mass) for values in (places, share))
        middle = middle + (0 if dodges is None else dodges[position])
        style = {"facecolors": "white", "edgecolors": colour(position), "zorder": 3, "clip_on": False}
        panel.scatter(middle.astype(x.dtype) if x.dtype.kind == "M" else middle, height.clip(0, 1), 20, **style)


def _decorate(
    figure: Figure, panel: Any, scene: Scene, predictor: str, levels: list[Any] | None, curves: list[Curve], prob: float
) -> None:
    family, response = scene.fit.family, scene.fit._model.schema.response
    if family.support == "classes":
        response = f"P({response})"
    elif family.levels and scene.observed.trials is None:
        response = f"P({response} = {family.levels[1]})"
    elif response.startswith("cbind("):
        response = f"{family.levels[0]}, as a share of trials"
    panel.set(xlabel=label(predictor, 70), ylabel=label(response, 45))
    if levels:
        slant = {"rotation": 45, "ha": "right"} if sum(len(str(level)) + 2 for level in levels) > 60 else {}
        panel.set_xticks(range(len(levels)), [label(level) for level in levels], **slant)
        panel.set_xlim(-0.6, len(levels) - 0.4)
    elif scene.values(predictor, slice(1)).dtype.kind == "M":
        figure.autofmt_xdate()
    shade = COLOURS[0] if len(curves) == 1 else DATA_COLOUR
    entries: list[tuple[Any, str]] = [
        (Line2D([], [], color=colour(k)), curve.name or "Mean") for k, curve in enumerate(curves[:20])
    ]
    entries.append((Patch(color=shade, alpha=0.4, linewidth=0), f"{percent(prob)} for the mean"))
    if curves[0].outer is not None:
        filled = Patch(color=shade, alpha=0.13, linewidth=0)
        wide = filled if levels or len(curves) == 1 else Line2D([], [], color=shade, **OUTLINE)
        entries.append((wide, f"{percent(prob)} for a new response"))
    legend_above(figure, *zip(*entries, strict=True))
