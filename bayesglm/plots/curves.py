"""The data against one predictor, with the fitted curve and its bands."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from bayesglm.design.rows import EncodedRows
from bayesglm.design.schema import Schema
from bayesglm.errors import BayesGLMError, listing, require_count
from bayesglm.families import Observations
from bayesglm.numerics import Array
from bayesglm.plots.canvas import COLOURS, DATA_COLOUR, new_figure
from bayesglm.plots.decoration import captioned, colour, label, legend_above, panel_grid, percent, setting
from bayesglm.plots.dots import Dots
from bayesglm.plots.exposure import Exposure
from bayesglm.plots.observed import Scene
from bayesglm.results.approximate import mixture_of
from bayesglm.results.cases import subset, with_observed
from bayesglm.results.columns import explanatory, require_predictor
from bayesglm.results.mixture import Mixture
from bayesglm.results.predictors import Predictors, posterior_mean
from bayesglm.results.tables import tail_probabilities
from bayesglm.results.uncertainty import evenly, source
from bayesglm.runtime import numerical_work

CURVE_POINTS = 120
MAX_LEVELS = 60
MAX_PANELS = 48
MAX_CURVES = 1000
RARE_COUNT = 1.0
"""Counts with a lower mean are mostly 0 and 1, and are pooled as classes are."""
ADJUSTING_CELLS = 12_000_000
"""Of rows × draws. Many rows leave so narrow a posterior that few draws will do."""
OUTLINE: dict[str, Any] = {"linestyle": "--", "linewidth": 0.7}


@dataclass(frozen=True)
class Curve:
    name: str
    mean: Array
    inner: Array
    outer: Array | None
    draws: Array
    """(curves, points): the mean under a few draws of the parameters."""

    def over(self, divisor: float, *, wide: bool) -> Curve:
        outer = self.outer / divisor if wide and self.outer is not None else None
        return Curve(self.name, self.mean / divisor, self.inner / divisor, outer, self.draws / divisor)


def plot_fit(
    scene: Scene, predictor: str | None, by: str | None, prob: float, adjust: bool, span: Any, count: int | None
) -> Figure:
    count = _curve_count(scene, count)
    schema, family, ends = scene.fit.model.schema, scene.fit.family, tail_probabilities(prob)
    if predictor is None and not explanatory(schema):
        raise BayesGLMError("This model has no predictor to plot against. Use plot_ppc() or plot_predictive().")
    predictor = _first_column(schema) if predictor is None else predictor
    require_predictor(schema, predictor, explanatory(schema))
    levels, splits = scene.levels(predictor), _splits(scene, predictor, by)
    if levels and len(levels) > MAX_LEVELS:
        raise BayesGLMError(f"'{predictor}' has {len(levels):,} levels, and this plot has room for {MAX_LEVELS}.")
    if levels and (span is not None or count):
        raise BayesGLMError(f"span= and curves= need a number or a date, but '{predictor}' has levels.")
    grid = levels or scene.sweep(predictor, CURVE_POINTS, span)
    with numerical_work():
        exposure = Exposure.of(scene, {predictor: grid[:1], **splits[0]})
        by_split = [_curves(scene, {predictor: grid, **split}, split, ends, count) for split in splits]
        dots = _dots(scene, predictor, by, splits, exposure, adjust)
    if span is not None:
        dots = dots.within(grid[0], grid[-1])
    # One row's band, over its short exposure, would dwarf the pooled rates.
    wide = not (dots.pooled and exposure.columns)
    by_split = [[curve.over(exposure.divisor, wide=wide) for curve in curves] for curves in by_split]
    # Groups, many levels, and levels that each have a curve for every class all get a panel each.
    if by is not None and (by not in explanatory(schema) or len(splits) > len(COLOURS) or len(by_split[0]) > 1):
        columns, size = (6, (1.7, 1.6)) if len(splits) > 8 else (4, (2.8, 2.6))
        figure, panels = new_figure(*panel_grid(len(splits), columns, size), sharex=True, sharey=True)
        for position, (panel, split, curves) in enumerate(zip(panels, splits, by_split, strict=False)):
            _draw(panel, grid, curves, dots.of_series(position))
            panel.set_title(label(setting(by, split[by]), int(11 * size[0])), fontsize=9)
        curves = [replace(curve, name=curve.name * (len(curves) > 1)) for curve in curves]
    else:
        figure, panels = new_figure(size=(6.8, 4.6))
        _draw(panels[0], grid, curves := [curve for curves in by_split for curve in curves], dots)
    _label_axes(figure, len(splits), scene, predictor, exposure.unit)
    _legend(figure, curves, prob, filled=bool(levels) or len(curves) == 1)
    held, sampled = scene.notes(predictor, by, *exposure.columns)
    moved = "The points are moved there, keeping their residuals." if adjust else "adjust=True moves the points there."
    unnamed = any(not set(schema.columns_of(list(term.by))) <= {by, *scene.at} for term in schema.groups)
    pooled = "shares" if family.levels else "rates" if exposure.unit else "means"
    return captioned(
        figure,
        f"The points are observed {pooled}, in bins." if dots.pooled else sampled,
        "Hollow points are censored: a triangle points towards the value, and a diamond is within its interval."
        * bool(family.censored_rows),
        held and f"{held} {moved}",
        exposure.note(wide=wide),
        f"The thin curves are {count} of {source(scene.fit.model, scene.fit.estimate)}." * bool(count),
        "The curve is the population's, and a new response is a new group's." * unnamed,
        f"The wide band is for {_typical_precision(scene):,.0f} trials." if family.levels and not dots.pooled else "",
    )


def _first_column(schema: Schema) -> str:
    """A smooth's columns come after the plain ones, wherever it is written."""
    if smooths := schema.formula.fixed.smooths:
        return schema.columns_of(list(smooths[0].arguments))[0]
    return explanatory(schema)[0]


def _curve_count(scene: Scene, count: int | None) -> int:
    if count is None:
        return 0
    scene.fit.require_mcmc("curves=")
    if require_count("curves", count) > (most := min(MAX_CURVES, len(scene.fit.estimate.parameters))):
        raise BayesGLMError(f"curves can be at most {most:,}, not {count:,}.")
    return count


def _splits(scene: Scene, predictor: str, by: str | None) -> list[dict[str, Any]]:
    """The setting of `by` for each curve: its levels, or its quartiles."""
    if by is None:
        return [{}]
    schema = scene.fit.model.schema
    require_predictor(schema, by, schema.predictors)
    if by == predictor:
        raise BayesGLMError(f"by= needs a second predictor, other than '{by}'.")
    values = pd.Series(scene.values(by))
    levels = scene.levels(by) or (None if by in explanatory(schema) else sorted(values.unique().tolist()))
    if levels and len(levels) > MAX_PANELS:
        raise BayesGLMError(
            f"'{by}' has {len(levels):,} levels ({listing(levels, 3)}), and this plot has room for {MAX_PANELS}. "
            "Choose one level with at=."
        )
    return [{by: value} for value in levels or values.quantile([0.25, 0.5, 0.75], "nearest").drop_duplicates()]


def _dots(
    scene: Scene, predictor: str, by: str | None, splits: list[dict[str, Any]], exposure: Exposure, adjust: bool
) -> Dots:
    family, levels = scene.fit.family, scene.levels(predictor)
    if family.support == "classes" or (family.levels and scene.observed.trials is None):
        rows, y, weights = np.arange(scene.data.rows.count), scene.shares(), scene.weights
        y = y[1] if family.support == "binary" else y
    elif _is_rare(scene, exposure):
        rows, y, weights = np.arange(scene.data.rows.count), scene.observed.y, scene.weights
    else:
        rows, y, weights = scene.points, scene.observed.y[scene.points], None
    if adjust or exposure.columns:
        own, held = _own_and_held_means(scene, rows, predictor, by) if adjust else exposure.own_and_held_means(rows)
        if family.support == "real" or family.levels:
            y = y + held - own
        else:
            # Amounts keep their ratio to the mean. In a bin, each row then counts by its exposure.
            y, weights = y * held / own, None if weights is None else weights * own / held
    x = scene.values(predictor, rows)
    x = pd.Index(levels).get_indexer(x) if levels else x
    series, sides = _series_of_rows(scene, by, splits)[rows], None
    if (ends := scene.observed.censoring) is not None:
        sides = np.select([scene.observed.exact, np.isinf(ends[1]), np.isinf(ends[0])], [0, 1, -1], 2)[rows]
    return Dots(x, y / exposure.divisor, series, weights, 1.0 if family.levels else np.inf, sides)


def _is_rare(scene: Scene, exposure: Exposure) -> bool:
    """Whether single rows say little: many are zero, and over a short exposure the others have enormous rates."""
    y, support = scene.observed.y, scene.fit.family.support
    if scene.fit.family.censored_rows:
        return False
    if support == "nonnegative":
        return bool(exposure.columns) and np.average(y == 0, weights=scene.weights) > 0.5
    if support != "counts":
        return False
    # A rate's mean is for one unit of exposure.
    shortness = exposure.shortness if scene.observed.trials is None else np.quantile(scene.observed.trials, 0.1)
    return np.average(y, weights=scene.weights) * shortness < RARE_COUNT


def _series_of_rows(scene: Scene, by: str | None, splits: list[dict[str, Any]]) -> Array:
    """The curve that each row lies nearest to."""
    if by is None:
        return np.zeros(scene.data.rows.count, np.intp)
    settings = pd.Index([split[by] for split in splits])
    return settings.get_indexer(scene.values(by), None if scene.levels(by) else "nearest")


def _typical_precision(scene: Scene) -> float:
    given = scene.fit.family.once(scene.observed).precision
    return 1.0 if given is None else float(np.quantile(given[given > 0], 0.5, method="lower"))


def _mixture(scene: Scene, rows: EncodedRows) -> Mixture:
    precision, observed = np.full(rows.count, _typical_precision(scene)), scene.observed
    weights = None if scene.fit.family.weights_repeat else precision
    future = Observations(np.zeros(rows.count), None if observed.trials is None else precision, weights)
    future = replace(future, truncation=rows.encoded.observed.truncation)
    return mixture_of(scene.fit.model, scene.fit.estimate, with_observed(rows, future))[0]


def _curves(scene: Scene, varied: dict[str, Any], split: dict[str, Any], ends: Array, count: int) -> list[Curve]:
    mixture = _mixture(scene, scene.rows(varied))
    mean, inner = mixture.mean(), mixture.mean_quantiles(ends)
    draws = np.zeros((0, *mean.shape))
    if count:
        few = mixture.parameters.take(np.linspace(0, len(mixture.parameters) - 1, count).astype(int))
        draws = Predictors(few, mixture.rows).collect(
            lambda tile, eta: mixture.family.for_rows(tile.observed).expectation(eta, few.aux)
        )
    if mean.ndim == 2:
        return [
            Curve(str(level), mean[k], inner[:, k], None, draws[:, k]) for k, level in enumerate(mixture.family.levels)
        ]
    name = "".join(setting(*pair) for pair in split.items())
    if mixture.of_labels:
        return [Curve(name, mean, inner, None, draws)]
    outer = _mixture(scene, scene.rows(varied, new_groups=True)).quantiles(ends)
    return [Curve(name, mean, inner, outer if mixture.trials is None else outer / mixture.trials, draws)]


def _own_and_held_means(scene: Scene, rows: Array, predictor: str, by: str | None) -> list[Array]:
    family, parameters = scene.fit.family, evenly(scene.fit.estimate.parameters, max(ADJUSTING_CELLS // len(rows), 20))
    kept = {name: scene.values(name, rows) for name in (predictor, by) if name is not None}
    return [posterior_mean(family, parameters, each) for each in (subset(scene.data.rows, rows), scene.rows(kept))]


def _draw(panel: Any, grid: Any, curves: list[Curve], dots: Dots) -> None:
    """`grid` is a list of levels, or an array of values."""
    dodges = (np.arange(len(curves)) - (len(curves) - 1) / 2) * 0.7 / len(curves) if isinstance(grid, list) else None
    for position, curve in enumerate(curves):
        if dodges is None:
            _draw_bands(panel, grid, curve, colour(position), alone=len(curves) == 1)
        else:
            _draw_ranges(panel, np.arange(len(grid)) + dodges[position], curve, colour(position))
    dots.draw(panel, len(curves), dodges)


def _draw_bands(panel: Any, x: Any, curve: Curve, shade: str, *, alone: bool) -> None:
    """Several curves' wide bands would blur together, so they are drawn as outlines."""
    if curve.outer is not None and alone:
        panel.fill_between(x, *curve.outer, color=shade, alpha=0.13, linewidth=0)
    elif curve.outer is not None:
        panel.plot(x, curve.outer.T, color=shade, **OUTLINE)
    if len(curve.draws):
        opacity = np.clip(2.5 / np.sqrt(len(curve.draws)), 0.05, 0.7)
        panel.plot(x, curve.draws.T, color=shade, alpha=opacity, linewidth=0.5, zorder=1.8)
    else:
        panel.fill_between(x, *curve.inner, color=shade, alpha=0.35 if alone else 0.22, linewidth=0, zorder=1.8)
    panel.plot(x, curve.mean, color=shade)


def _draw_ranges(panel: Any, x: Array, curve: Curve, shade: str) -> None:
    if curve.outer is not None:
        panel.vlines(x, *curve.outer, shade, alpha=0.2, linewidth=12, zorder=1.7)
    panel.vlines(x, *curve.inner, shade, alpha=0.6, linewidth=5)
    panel.plot(x, curve.mean, "_", color=shade, markersize=14, markeredgewidth=2)


def _label_axes(figure: Figure, used: int, scene: Scene, predictor: str, unit: str) -> None:
    """The first `used` panels, along their left and lower edges. The rest are hidden."""
    family, response = scene.fit.family, scene.fit.model.schema.response
    if family.support == "classes":
        response = f"P({response})"
    elif family.levels and scene.observed.trials is None:
        response = f"P({response} = {family.levels[1]})"
    elif scene.fit.model.schema.counted:
        response = f"{family.levels[0]}, as a share of trials"
    response += unit
    panels, levels = figure.axes, scene.levels(predictor)
    columns = panels[0].get_gridspec().ncols  # type: ignore[union-attr]
    room = int(10 * figure.get_figwidth() / columns)
    for panel in panels[used:]:
        panel.set_visible(False)
    for panel in panels[:used][-columns:]:
        panel.set_xlabel(label(predictor, room))
        panel.tick_params(labelbottom=True)
        if levels:
            panel.set_xticks(range(len(levels)), [label(level) for level in levels])
            panel.set_xlim(-0.6, len(levels) - 0.4)
        is_date = not levels and scene.values(predictor, slice(1)).dtype.kind == "M"
        if is_date or sum(len(str(level)) + 2 for level in levels or []) > room:
            panel.tick_params(axis="x", labelrotation=45, labelrotation_mode="xtick")
    if len(panels) > columns:
        figure.supylabel(label(response, 45), fontsize="medium")
    else:
        panels[0].set_ylabel(label(response, int(10 * figure.get_figheight())))


def _legend(figure: Figure, curves: list[Curve], prob: float, *, filled: bool) -> None:
    shade = COLOURS[0] if len(curves) == 1 else DATA_COLOUR
    entries: list[tuple[Any, str]] = [
        (Line2D([], [], color=colour(k)), curve.name or "Mean") for k, curve in enumerate(curves[:20])
    ]
    if len(curves[0].draws):
        entries.append((Line2D([], [], color=shade, alpha=0.6, linewidth=0.5), "Posterior draws"))
    else:
        entries.append((Patch(color=shade, alpha=0.4, linewidth=0), f"{percent(prob)} for the mean"))
    if curves[0].outer is not None:
        wide = Patch(color=shade, alpha=0.13, linewidth=0) if filled else Line2D([], [], color=shade, **OUTLINE)
        entries.append((wide, f"{percent(prob)} for a new response"))
    legend_above(figure, *zip(*entries, strict=True))
