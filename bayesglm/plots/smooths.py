"""Each smooth and monotone effect on its linear predictor's scale, with its band and partial residuals."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.spatial import KDTree

from bayesglm.checks.residuals import Fitted
from bayesglm.data.columns import spelling
from bayesglm.data.table import Frame
from bayesglm.design.design import design_of_frame
from bayesglm.design.layout import Curve
from bayesglm.design.rows import EncodedRows
from bayesglm.errors import BayesGLMError, suggestion
from bayesglm.formula.expression import Evaluator, Expression
from bayesglm.model.model import Model, Parameters
from bayesglm.model.resolution import plainly
from bayesglm.numerics import Array
from bayesglm.plots.canvas import COLOURS, DATA_COLOUR, new_figure
from bayesglm.plots.decoration import FAINT, captioned, date_ticks, label, panel_grid, percent, setting
from bayesglm.plots.observed import MAX_POINTS
from bayesglm.results.result import Result
from bayesglm.results.smooths import arguments, curve_draws, multiplier, smooth_table, thinned
from bayesglm.results.tables import tail_probabilities
from bayesglm.results.uncertainty import evenly, uncertain_parameters
from bayesglm.runtime import numerical_work

CURVE_POINTS, SURFACE_POINTS = 200, 60
MAX_PANELS = 24
MAX_SURFACE_DRAWS = 1000
TOO_FAR = 0.1
"""From every row, as a share of the axes, for a surface to be drawn."""
MAX_ROWS = 100_000
BINS = 20
LINE = COLOURS[0]


def plot_smooths(result: Result, names: str | Sequence[str] | None, prob: float, residuals: bool) -> Figure:
    ends, freedom = tail_probabilities(prob), smooth_table(result)["edf"]
    curves, note = _chosen(result.model, names)
    frame = result.training("plot_smooths").frame
    if frame is None:
        raise BayesGLMError("plot_smooths needs the rows in memory, and this fit's are in a Dask frame.")
    alone = len(curves) == 1
    figure, panels = new_figure(*panel_grid(len(curves), 3 + (len(curves) > 9), (6.0, 3.7) if alone else (3.6, 2.9)))
    sheet, notes = _Sheet(result, thinned(frame, MAX_ROWS), ends, residuals), list[str]()
    with numerical_work():
        for place, (panel, curve) in enumerate(zip(panels, curves, strict=False)):
            is_surface = len(curve.term.arguments) > 1
            notes += (sheet.surface if is_surface else sheet.steps if curve.term.monotone else sheet.line)(panel, curve)
            edf = "" if np.isnan(freedom[curve.name]) else f", edf\N{NO-BREAK SPACE}{freedom[curve.name]:.1f}"
            panel.set_title(label(curve.name + edf, 60 if alone else 36), fontsize=10)
            # A term's levels or classes are there to be compared.
            same = [k for k in range(place) if curves[k].term is curve.term and not is_surface]
            if same:
                sheet.share(panels[same[0]], panel)
    for panel in panels[len(curves) :]:
        panel.set_visible(False)
    kind = "Posterior means" if result.method == "mcmc" else "Estimates"
    return captioned(figure, f"{kind}, with pointwise {percent(prob)} intervals.", *dict.fromkeys(notes), note)


def _chosen(model: Model, names: str | Sequence[str] | None) -> tuple[list[Curve], str]:
    """By a curve's name, its term's, or a column that it is of."""
    if names is None:
        note = f"The first {MAX_PANELS} of {len(model.curves)} smooths. Choose others with names=."
        return model.curves[:MAX_PANELS], note * (len(model.curves) > MAX_PANELS)
    chosen = dict[str, Curve]()
    for name in names if isinstance(names, Sequence) and not isinstance(names, str) else [names]:
        found = [curve for curve in model.curves if plainly(name) in map(plainly, _spellings(curve))]
        if not found:
            known = [curve.name for curve in model.curves]
            raise BayesGLMError(f"'{name}' is not among this model's smooths. {suggestion(name, known)}")
        chosen |= {curve.name: curve for curve in found}
    if not 0 < len(chosen) <= MAX_PANELS:
        raise BayesGLMError(f"This plot takes from 1 to {MAX_PANELS} smooths, not {len(chosen):,}.")
    return list(chosen.values()), ""


def _spellings(curve: Curve) -> list[str]:
    owner = curve.name.partition(curve.term.name)[0]
    return [
        curve.name,
        curve.term.name,
        owner + curve.term.name,
        *(v for a in curve.term.arguments for v in a.variables),
    ]


@dataclass(frozen=True)
class _Sheet:
    """What the panels share. Each way of drawing one returns its notes for the caption."""

    result: Result
    frame: Frame
    ends: Array
    residuals: bool

    @property
    def model(self) -> Model:
        return self.result.model

    @cached_property
    def evaluator(self) -> Evaluator:
        return self.model.schema.evaluator(self.frame)

    @cached_property
    def point(self) -> Parameters:
        return self.result.estimate.parameters.average()

    @cached_property
    def draws(self) -> Parameters:
        return uncertain_parameters(self.model, self.result.estimate)

    @cached_property
    def fitted(self) -> Fitted:
        rows = design_of_frame(self.model.schema, self.model.family, self.frame, self.result.tally).rows
        assert isinstance(rows, EncodedRows)
        return Fitted(self.model.family.for_rows(rows.encoded.observed), rows, self.point)

    @cached_property
    def scores(self) -> tuple[Array, Array]:
        """(predictors, rows): each row's score and information. Their ratio is its working residual."""
        fitted = self.fitted
        arguments = fitted.observed, fitted.eta, fitted.aux
        information = fitted.family.weighted_information(*arguments, expected=True)
        diagonal = np.einsum("aai->ai", information) if information.ndim == 3 else information
        score = np.atleast_2d(fitted.family.weighted_score(*arguments))
        diagonal = np.broadcast_to(diagonal, score.shape).copy()
        for k in range(1, 1 + len(fitted.family.modelled)):
            # A parameter's is given only up to a constant, which the variance of its scores supplies.
            diagonal[k] *= np.sum(score[k] ** 2 / np.maximum(diagonal[k], 1e-300)) / score.shape[1]
        return score, diagonal

    def _pools(self, curve: Curve) -> bool:
        """Single working residuals of classes, rare counts and spreads lie in stripes, far from the curve."""
        family, observed = self.fitted.family, self.fitted.observed
        if curve.predictor or family.censored_rows or (family.levels and observed.trials is None):
            return True
        if curve.term.by and curve.level is None:  # a row with a multiplier near zero says almost nothing
            return True
        return (family.discrete or family.support == "nonnegative") and np.mean(observed.y == 0) > 0.2

    def _band(self, curve: Curve, at: Array) -> tuple[Array, Array]:
        band = np.quantile(curve_draws(self.model, self.draws, curve, at), self.ends, axis=0)
        return curve_draws(self.model, self.point, curve, at)[0], band

    def _axis(self, panel: Any, which: str, argument: Expression, values: Array) -> Array:
        """Names the axis, and returns the values as it takes them."""
        axis = getattr(panel, f"{which}axis")
        axis.set_label_text(label(argument.name, 36))
        if argument.node is not None or self.model.schema.kinds.get(argument.variables[0]) != "dates":
            return values
        date_ticks(axis)
        return np.datetime64(0, "us") + (values * 86_400e6).astype("timedelta64[us]")

    def _effect(self, curve: Curve) -> str:
        family, name = self.model.family, self.model.schema.response
        link = family.link.name
        if curve.predictor and family.modelled:
            own = family.modelled[curve.predictor - 1]
            name, link = own.name, own.link.name
        scale = name if link == "identity" else f"{name}, {link} scale"
        by = curve.term.by
        return f"Slope of {by.name} on {scale}" if by and curve.level is None else f"Effect on {scale}"

    def _finish(self, panel: Any, curve: Curve) -> None:
        panel.axhline(0, color=FAINT, linewidth=0.8, linestyle="--", zorder=0)
        panel.set_ylabel(label(self._effect(curve), 32))

    def share(self, first: Any, panel: Any) -> None:
        for which in "xy":
            limits = [getattr(each, f"get_{which}lim")() for each in (first, panel)]
            getattr(panel, f"share{which}")(first)
            getattr(first, f"set_{which}lim")(np.min(limits), np.max(limits))

    def line(self, panel: Any, curve: Curve) -> list[str]:
        weights, argument = multiplier(self.model, curve, self.evaluator), curve.term.arguments[0]
        every = arguments(curve, self.evaluator)[0]
        x = every[rows := np.flatnonzero(weights)]
        span = x if len(x) and np.ptp(x) else every
        grid = np.linspace(span.min(), span.max(), CURVE_POINTS)
        mean, band = self._band(curve, grid[None])
        along = self._axis(panel, "x", argument, grid)
        panel.fill_between(along, *band, color=LINE, alpha=0.3, linewidth=0, zorder=1.8)
        panel.plot(along, mean, color=LINE)
        notes = list[str]()
        if self.residuals and len(rows):
            edges = np.quantile(x, np.linspace(0, 1, int(np.clip(np.sqrt(len(x)), 2, BINS)) + 1)[1:-1])
            own = curve_draws(self.model, self.point, curve, x[None])[0]
            x, y, notes = self._partial(curve, rows, x, own, np.searchsorted(edges, x))
            self._scatter(panel, curve, self._axis(panel, "x", argument, x), y)
        elif len(rows):
            rug = self._axis(panel, "x", argument, _few(np.unique(x)))
            panel.plot(
                rug, np.zeros(len(rug)), "|", color=DATA_COLOUR, alpha=0.4, transform=panel.get_xaxis_transform()
            )
        self._finish(panel, curve)
        own_slope = len(curve.lines) or "period" in self.model.schema.states[curve.term.basis.name]
        return [*notes, f"{curve.term.name} leaves out a slope that another term has." * (not own_slope)]

    def steps(self, panel: Any, curve: Curve) -> list[str]:
        schema, basis = self.model.schema, curve.term.basis
        levels, notes = schema.factors[basis.name].levels, list[str]()
        places = np.arange(len(levels))
        mean, band = self._band(curve, places[None])
        if self.residuals:
            codes = schema.values_of(basis, self.evaluator)
            x, y, notes = self._partial(curve, np.arange(len(codes)), codes, mean[codes], codes)
            aside = 0.2 if self._pools(curve) else np.random.default_rng(0).uniform(-0.25, 0.25, len(x))
            self._scatter(panel, curve, x + aside, y)
        panel.vlines(places, *band, LINE, linewidth=2, zorder=3)
        panel.plot(places, mean, "o-", color=LINE, linewidth=0.8, markersize=5, zorder=3)
        shown = places[:: -(-len(places) // 12)]
        panel.set_xticks(shown, [label(spelling(levels[k]), 16) for k in shown])
        if sum(len(spelling(levels[k])) + 2 for k in shown) > 36:
            panel.tick_params(axis="x", labelrotation=45, labelrotation_mode="xtick")
        panel.set_xlabel(label(curve.term.arguments[0].name, 36))
        self._finish(panel, curve)
        return [*notes, "A monotone effect is measured from its first level."]

    def _partial(self, curve: Curve, rows: Array, x: Array, own: Array, bins: Array) -> tuple[Array, Array, list[str]]:
        """The curve's `own` values plus the working residuals, of single rows or pooled in the `bins`."""
        weights = multiplier(self.model, curve, self.evaluator)[rows]
        score, information = (each[curve.predictor, rows] * weights**k for k, each in enumerate(self.scores, 1))
        if not self._pools(curve):
            shown = _few(np.flatnonzero(information > 0))
            some = f"At most {MAX_POINTS:,} are drawn." * (len(shown) == MAX_POINTS)
            return x[shown], own[shown] + score[shown] / information[shown], ["Dots are partial residuals.", some]
        mass = np.bincount(bins, information)
        x, y = (
            np.bincount(bins, each)[mass > 0] / mass[mass > 0] for each in (information * x, information * own + score)
        )
        return x, y, ["Circles are partial residuals, pooled in bins."]

    def _scatter(self, panel: Any, curve: Curve, x: Array, y: Array) -> None:
        if self._pools(curve):
            panel.scatter(x, y, 18, facecolors="white", edgecolors=DATA_COLOUR, linewidths=0.8, zorder=1.9)
        else:
            opacity = np.clip(7 / np.sqrt(max(len(x), 1)), 0.15, 0.7)
            panel.scatter(x, y, 9 if len(x) < 1000 else 6, DATA_COLOUR, alpha=opacity, linewidths=0, zorder=1.5)

    def surface(self, panel: Any, curve: Curve) -> list[str]:
        """Over its first two columns, with any others at their medians."""
        names, every = curve.term.arguments, arguments(curve, self.evaluator)
        points = every[:, multiplier(self.model, curve, self.evaluator) != 0]
        low, reach = every[:2].min(axis=1), np.ptp(every[:2], axis=1)
        unit = np.stack(np.meshgrid(*[np.linspace(0, 1, SURFACE_POINTS)] * 2), axis=-1).reshape(-1, 2)
        far = KDTree((points[:2].T - low) / reach).query(unit)[0] > TOO_FAR
        held = np.median(every[2:], axis=1)
        at = np.vstack([(low + unit * reach).T, np.repeat(held[:, None], len(unit), axis=1)])
        band = np.quantile(curve_draws(self.model, evenly(self.draws, MAX_SURFACE_DRAWS), curve, at), self.ends, axis=0)
        shape = SURFACE_POINTS, SURFACE_POINTS
        mean = np.ma.array(curve_draws(self.model, self.point, curve, at)[0], mask=far).reshape(shape)
        x, y = (self._axis(panel, which, names[k], at[k].reshape(shape)) for k, which in enumerate("xy"))
        most = float(np.abs(mean.filled(0)).max()) or 1.0
        levels = MaxNLocator(12, symmetric=True).tick_values(-most, most)
        filled = panel.contourf(x, y, mean, levels, cmap="RdBu_r")
        panel.contour(x, y, mean, levels, colors=FAINT, linewidths=0.4, linestyles="solid")
        # Positive where the interval holds zero.
        doubt = np.ma.array(np.minimum(-band[0], band[1]), mask=far).reshape(shape)
        if doubt.filled(0).max() > 0:
            hatched = panel.contourf(x, y, doubt, [0, np.inf], colors="none", hatches=["///"])
            hatched.set(edgecolor="#aaaaaa", linewidth=0, hatch_linewidth=0.4)
        shown = points[:, _few(np.arange(points.shape[1]))]
        dots = (self._axis(panel, which, names[k], shown[k]) for k, which in enumerate("xy"))
        panel.scatter(*dots, 3, DATA_COLOUR, alpha=np.clip(9 / np.sqrt(shown.shape[1] + 1), 0.15, 0.7), linewidths=0)
        bar = panel.figure.colorbar(filled, ax=panel, pad=0.02)
        bar.set_label(label(self._effect(curve), 36), fontsize=9)
        rest = ", ".join(setting(name.name, float(value)) for name, value in zip(names[2:], held, strict=True))
        return [
            "A surface is blank far from the rows, and hatched where its interval holds zero.",
            f"{curve.term.name} is at {rest}." * bool(rest),
        ]


def _few(values: Array) -> Array:
    return values if len(values) <= MAX_POINTS else np.random.default_rng(0).choice(values, MAX_POINTS, replace=False)
