"""Plots of a fit's parameters."""

import warnings
from collections.abc import Sequence
from typing import Any

import arviz as az
import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.base import array_stats
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bayesglm.errors import BayesGLMError, suggestion
from bayesglm.numerics import Array
from bayesglm.plots.canvas import COLOURS, new_figure
from bayesglm.plots.decoration import (
    FAINT,
    arviz_figure,
    arviz_options,
    captioned,
    label,
    legend_above,
    panel_grid,
    percent,
    plain_log_ticks,
)
from bayesglm.results import estimates
from bayesglm.results.prior_draws import stated_prior_draws
from bayesglm.results.result import Result
from bayesglm.results.tables import tail_probabilities
from bayesglm.runtime import numerical_work

type Names = str | Sequence[str] | None

PRIOR_DRAWS = 8000


def choose(fit: Result, names: Names, among: pd.Index, usual: int) -> tuple[list[str], str]:
    """The parameters named, or those of a named term; otherwise all, or the strongest, with a note that says so."""
    if names is None:
        if len(among) <= usual:
            return list(among), ""
        coef = estimates.coef(fit)
        strength = (coef / estimates.se(fit)).abs().fillna(coef.abs()).reindex(among).fillna(np.inf)
        # Those that a lasso has set to zero are not worth their room.
        strongest = strength.nlargest(min(usual, np.count_nonzero(strength)) or usual).index
        note = (
            f"{len(strongest)} of {len(among):,} parameters, leaving out the coefficients nearest to zero in standard "
            "errors. Choose others with names=."
        )
        return list(among[among.isin(strongest)]), note
    term_of, chosen = dict(zip(fit.model.coef_names, fit.model.coef_terms, strict=True)), []
    for curve in fit.model.curves:  # a smooth's only parameters are its sds
        term_of |= dict.fromkeys(curve.sd_names, fit.model.coef_terms[curve.columns[0]])
    for name in [names] if isinstance(names, str) else names:
        if not (found := [name] if name in among else [each for each in among if term_of.get(each) == name]):
            raise BayesGLMError(f"'{name}' is not among the parameters of this plot. {suggestion(name, among)}")
        chosen += found
    if not 0 < len(chosen := list(dict.fromkeys(chosen))) <= 2 * usual:
        raise BayesGLMError(f"This plot takes from 1 to {2 * usual} parameters, not {len(chosen):,}.")
    return chosen, ""


def _dataset(table: pd.DataFrame, dims: dict[str, Any]) -> xr.Dataset:
    """Under stand-in names, as a user's may hold a slash or be 'chain'."""
    shape = [len(values) for values in dims.values()]
    columns = table.to_numpy().T
    return xr.Dataset({f"v{k}": (tuple(dims), column.reshape(shape)) for k, column in enumerate(columns)}, dims)


def _labeller(names: Sequence[str], width: int) -> Any:
    return az.labels.MapLabeller({f"v{k}": label(name, width) for k, name in enumerate(names)})


def _varying(fit: Result, names: Names, usual: int, purpose: str) -> tuple[pd.DataFrame, str]:
    fit.require_mcmc(purpose)
    draws = estimates.draws(fit)
    varying = draws.columns[draws.max() > draws.min()]
    if len(draws) < 20 or varying.empty:
        raise BayesGLMError(f"{purpose} needs at least 20 draws that differ. Refit with more.")
    chosen, note = choose(fit, names, varying, usual)
    return draws[chosen], note


def _tree(fit: Result, draws: pd.DataFrame) -> xr.DataTree:
    dims = {name: np.asarray(level) for name, level in zip(("chain", "draw"), draws.index.levels, strict=True)}
    diverging = fit.estimate.sample_stats.get("diverging", np.zeros([len(level) for level in dims.values()], bool))
    statistics = xr.Dataset({"diverging": (tuple(dims), diverging)}, dims)
    return xr.DataTree.from_dict({"posterior": _dataset(draws, dims), "sample_stats": statistics})


def _few_ticks(panels: Any) -> None:
    for panel in panels:
        panel.xaxis.set_major_locator(MaxNLocator(3))
        panel.tick_params(labelsize=9)


def plot_posterior(fit: Result, names: Names, prob: float) -> Figure:
    tail_probabilities(prob)
    draws, note = _varying(fit, names, 16, "plot_posterior")
    _, columns, size = panel_grid(draws.shape[1])
    visuals = {"dist": {"color": COLOURS[0]}, "face": {"color": COLOURS[0], "alpha": 0.15}, "title": {"size": 10}}
    collection = az.plot_dist(
        _tree(fit, draws),
        kind="kde",
        point_estimate="mean",
        ci_kind="eti",
        ci_prob=prob,
        labeller=_labeller(list(draws), 30),
        visuals=visuals | {"point_estimate_text": False},
        col_wrap=columns,
        **arviz_options(size),
    )
    _few_ticks((figure := arviz_figure(collection)).axes)
    return captioned(figure, f"Posterior densities, with means and {percent(prob)} intervals.", note)


def plot_trace(fit: Result, names: Names) -> Figure:
    draws, note = _varying(fit, names, 8, "plot_trace")
    collection = az.plot_trace_dist(
        _tree(fit, draws),
        kind="kde",
        compact=False,
        visuals={"trace": {"width": 0.4, "alpha": 0.7}, "dist": {"width": 1}},
        color=list(COLOURS),
        **arviz_options((9, 1.35 * draws.shape[1] + 0.7), width_ratios=[1, 2]),
    )
    _few_ticks((figure := arviz_figure(collection)).axes[::2])
    for density, trace, name in zip(figure.axes[::2], figure.axes[1::2], draws, strict=True):
        density.set_xlabel("")
        density.set_title(label(name, 36), fontsize=10)
        trace.set(xlabel="Draw" if trace is figure.axes[-1] else "", ylabel="")
        trace.tick_params(labelsize=9)
    return captioned(figure, "One colour for each chain. Chains that have mixed look alike.", note)


def plot_pair(fit: Result, names: Names) -> Figure:
    draws, note = _varying(fit, names, 5, "plot_pair")
    if draws.shape[1] < 2:
        raise BayesGLMError("plot_pair needs two parameters or more. For one, use plot_posterior().")
    tree, side = _tree(fit, draws), 1.6 * draws.shape[1] + 1
    diverged = bool(tree["sample_stats"]["diverging"].any())
    scatter = {"color": COLOURS[0], "size": 4, "alpha": min(600 / len(draws), 0.6), "width": 0, "rasterized": True}
    collection = az.plot_pair(
        tree,
        marginal_kind="kde",
        labeller=_labeller(list(draws), 18),
        visuals={"scatter": scatter, "dist": {"color": COLOURS[0]}, "divergence": diverged and {"color": COLOURS[1]}},
        **arviz_options((side, side)),
    )
    _few_ticks((figure := arviz_figure(collection)).axes)
    # The diagonal's heights are densities, which the first row's name would mislabel.
    for panel in figure.axes[:: draws.shape[1] + 1]:
        panel.set(yticks=[], ylabel="")
        panel.spines["left"].set_visible(False)
    return captioned(figure, "Divergent draws are red." * diverged, note)


def plot_forest(fit: Result, names: Names, prob: float, exp: bool) -> Figure:
    """ArviZ draws the summary's own intervals, so that every method gets the plot."""
    outer, inner = estimates.summary(fit, prob, exp), estimates.summary(fit, min(0.5, prob), exp)
    coefficients = estimates.coef(fit).index
    slopes = coefficients[[name.rpartition("|")[2] != "Intercept" for name in coefficients]]
    chosen, note = choose(fit, names, slopes if names is None and len(slopes) else outer.index, 40)
    outer, inner = outer.loc[chosen], inner.loc[chosen]
    centre = outer["median" if exp and "median" in outer else outer.columns[0]]
    ends, blue = {"ci_bound": ["lower", "upper"]}, {"color": COLOURS[0]}
    statistics = {"twig": _dataset(outer[ends["ci_bound"]].T, ends), "trunk": _dataset(inner[ends["ci_bound"]].T, ends)}
    with warnings.catch_warnings():
        # ArviZ's forest plot calls this deprecated method of xarray's.
        warnings.filterwarnings("ignore", "Dataset.to_array", FutureWarning)
        collection = az.plot_forest(
            _dataset(centre.to_frame().T, {"chain": [0], "draw": [0]}),
            combined=True,
            stats=statistics | {"point_estimate": _dataset(centre.to_frame().T, {})},
            labels=[],
            visuals={"twig": blue | {"alpha": 1, "width": 1}, "trunk": blue | {"width": 3}, "point_estimate": blue},
            **arviz_options((6.4, 0.28 * len(chosen) + 1.3), width_ratios=[1e-3, 1]),
        )
    figure = arviz_figure(collection)
    names_panel, panel = figure.axes
    names_panel.set_visible(False)
    heights = [float(collection.get_aes_as_dataset("y")[f"v{k}"]) for k in range(len(chosen))]
    panel.set_yticks(heights, [label(name, 50) for name in chosen])
    margin = 0.6 * (abs(heights[1] - heights[0]) if len(heights) > 1 else 1)
    panel.set_ylim(min(heights) - margin, max(heights) + margin)
    panel.tick_params(axis="y", labelleft=True, length=0)
    panel.axvline(float(exp), color=FAINT, linewidth=0.8, linestyle="--", zorder=0)
    panel.set_xlabel(label("Ratio" if exp else "Coefficient" if set(chosen) <= set(coefficients) else "Value", 70))
    if exp:
        plain_log_ticks(panel)
    kind = f"Posterior {centre.name}s" if fit.method == "mcmc" else f"{fit.method.upper()} estimates"
    smooths = "plot_smooths() draws the smooths." * bool(fit.model.smooth_sds and names is None)
    return captioned(figure, f"{kind}, with {percent(min(0.5, prob))} and {percent(prob)} intervals.", note, smooths)


def plot_prior_posterior(fit: Result, names: Names) -> Figure:
    """On one scale of density a weak prior would lie on the axis, so each curve is scaled to its own peak."""
    draws, note = _varying(fit, names, 16, "plot_prior_posterior")
    with numerical_work():
        every, values, _ = fit.model.scalars(stated_prior_draws(fit.model, PRIOR_DRAWS, np.random.default_rng(0)))
    figure, panels = new_figure(*panel_grid(draws.shape[1]))
    for panel, name in zip(panels, draws, strict=False):
        prior, posterior = values[:, every.index(name)], draws[name].to_numpy()
        low, high = posterior.min(), posterior.max()
        if np.isnan(prior).any():
            panel.plot([low, high], [0.5, 0.5], color=COLOURS[1], linestyle="--", label="Improper prior")
        else:
            # A heavy tail is cut off, or the window would show nothing else.
            first, middle, third = np.quantile(prior, [0.25, 0.5, 0.75])
            low, high = min(low, middle - 2 * (third - first)), max(high, middle + 2 * (third - first))
            _density(panel, prior[(prior >= low) & (prior <= high)], COLOURS[1], "Prior")
        _density(panel, posterior, COLOURS[0], "Posterior")
        panel.set(yticks=[], ylim=(0, 1.05))
        panel.set_title(label(name), fontsize=10)
        panel.spines["left"].set_visible(False)
    for panel in panels[draws.shape[1] :]:
        panel.set_visible(False)
    _few_ticks(panels)
    entries = {line.get_label(): line for panel in panels for line in panel.lines}
    legend_above(figure, list(entries.values()), list(entries))
    cut = "The prior is drawn before its truncation to valid means." * fit.family.constrained
    return captioned(figure, "Each density is scaled to its own peak.", cut, note)


def _density(panel: Any, values: Array, colour: str, name: str) -> None:
    grid, density, _ = array_stats.kde(values, bw="scott")
    panel.plot(grid, density / density.max(), color=colour, label=name)
    panel.fill_between(grid, density / density.max(), color=colour, alpha=0.15, linewidth=0)
