"""Predictive checks: the observed responses beside data sets simulated from the fit."""

import warnings
from typing import Any

import arviz as az
import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from bayesglm.errors import BayesGLMError, listing
from bayesglm.families import Family, Observations
from bayesglm.numerics import Array
from bayesglm.plots.canvas import COLOURS
from bayesglm.plots.decoration import arviz_figure, arviz_options, captioned, label, legend_above, panel_grid, percent
from bayesglm.plots.observed import some_rows
from bayesglm.plots.survival import plot_censored_check
from bayesglm.results.approximate import mixture_of
from bayesglm.results.cases import subset, with_observed
from bayesglm.results.result import Result
from bayesglm.results.sampling import responses
from bayesglm.results.tables import tail_probabilities
from bayesglm.results.uncertainty import source
from bayesglm.runtime import generator, numerical_work

MAX_ROWS = 5000
MAX_PANELS = 12
MAX_BARS = 30
REPLICATES = {"density": 40, "ecdf": 40, "rootogram": 400, "calibration": 1000}


def plot_ppc(fit: Result, data: Any, kind: str | None, prob: float, seed: Any) -> Figure:
    tail_probabilities(prob)
    if fit.family.censored_rows:
        if kind not in (None, "ecdf"):
            raise BayesGLMError(f"kind='{kind}' would show censored values as observed. Leave kind= out.")
        return plot_censored_check(fit, data, prob)
    family, rng, every = fit.family, generator(seed), fit.rows(data, response=True).rows
    chosen, total = some_rows(every.encoded.observed, family.weights_repeat, MAX_ROWS, rng)
    rows = subset(every, chosen)
    observed = family.as_observed(rows.encoded.observed)
    suitable = _suitable_kinds(family, rows.encoded.observed, observed)
    if (kind := kind or suitable[0]) not in suitable:
        raise BayesGLMError(f"kind='{kind}' does not suit this response. Use {listing(suitable)}.")
    with numerical_work():
        mixture, _ = mixture_of(fit.model, fit.estimate, with_observed(rows, family.once(rows.encoded.observed)))
        simulated = responses(mixture, REPLICATES[kind], rng)
    panels = _panels(fit, kind, observed, simulated)
    figure = _draw(family, kind, dict(list(panels.items())[:MAX_PANELS]), prob)
    origin = source(fit.model, fit.estimate)
    notes = {
        "rootogram": f"Bars span {percent(prob)} of {REPLICATES[kind]} data sets simulated from {origin}.",
        "calibration": f"The band spans {percent(prob)} of {REPLICATES[kind]:,} data sets simulated from {origin}.",
    }
    return captioned(
        figure,
        notes.get(kind, f"{REPLICATES[kind]} data sets simulated from {origin}."),
        f"A random {len(chosen):,} of {total:,} rows." * (len(chosen) < total),
        f"The first {MAX_PANELS} classes only." * (len(panels) > MAX_PANELS),
    )


def _suitable_kinds(family: Family, rows: Observations, observed: Array) -> list[str]:
    """The best first."""
    if family.levels and rows.trials is None:
        return ["calibration"]
    if family.discrete:
        return ["rootogram", "ecdf"] if np.quantile(observed, 0.9) <= MAX_BARS else ["ecdf"]
    return ["ecdf"] if family.support == "nonnegative" or not np.ptp(observed) else ["density", "ecdf"]


def _panels(fit: Result, kind: str, observed: Array, simulated: Array) -> dict[str, tuple[Array, Array]]:
    """Each panel's name, observed values and simulated ones."""
    family, response = fit.family, fit.model.schema.response
    levels = list(enumerate(family.levels))
    if kind == "calibration" and family.ordered:
        return {f"{response} ≤ {level}": (observed <= k, simulated <= k) for k, level in levels[:-1]}
    if kind == "calibration":
        return {f"{response} = {level}": (observed == k, simulated == k) for k, level in levels[len(levels) == 2 :]}
    if observed.ndim == 2:
        return {str(level): (observed[:, k], simulated[:, k]) for k, level in levels}
    return {str(family.levels[0]) if fit.model.schema.counted else response: (observed, simulated)}


def _draw(family: Family, kind: str, panels: dict[str, tuple[Array, Array]], prob: float) -> Figure:
    observed, simulated = (np.stack(values).astype(float) for values in zip(*panels.values(), strict=True))
    skewed = family.support != "real" and observed.max() > 8 * np.median(observed[observed > 0].tolist() or [1])
    pattern, top = "{}", int(min(observed.max(), MAX_BARS))
    if kind == "rootogram":
        observed, simulated = (np.minimum(values, top + 1).astype(int) for values in (observed, simulated))
    elif skewed and kind != "calibration":
        pattern, shift = ("log₁₀({})", 1e-300) if family.support == "positive" else ("log₁₀(1 + {})", 1)
        observed, simulated = np.log10(observed + shift), np.log10(simulated + shift)
    tree = xr.DataTree.from_dict(
        {
            "observed_data": xr.Dataset({f"v{k}": ("row", values) for k, values in enumerate(observed)}),
            "posterior_predictive": xr.Dataset(
                {f"v{k}": (("chain", "draw", "row"), values[None]) for k, values in enumerate(simulated)},
                {"chain": [0], "draw": np.arange(simulated.shape[1])},
            ),
        }
    )
    _, columns, size = panel_grid(len(panels), 3, (3.2, 3.0))
    options = arviz_options(size if len(panels) > 1 else (6.4, 4.2)) | {"col_wrap": columns}
    blue, plain = {"color": COLOURS[0]}, dict[str, Any](title=False)
    if kind == "calibration":
        visuals = plain | {"lines": {"color": "black"}, "credible_interval": blue | {"alpha": 0.25}}
        collection = az.plot_ppc_pava(tree, ci_prob=prob, visuals=visuals, **options)
    elif kind == "rootogram":
        visuals = plain | {"predictive_markers": blue | {"marker": "o"}, "credible_interval": blue, "grid": False}
        # The observed counts are drawn below, since ArviZ leaves out a value that no row has.
        del tree["observed_data"]
        visuals |= {"observed_markers": False}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "(?s).*binary", UserWarning)  # of rare counts that are all 0 or 1
            collection = az.plot_ppc_rootogram(tree, ci_prob=prob, point_estimate="mean", visuals=visuals, **options)
    else:
        visuals = plain | {"predictive_dist": blue | {"alpha": 0.25, "width": 0.7}, "observed_dist": {"color": "black"}}
        visuals |= {"remove_axis": kind == "density"}
        collection = az.plot_ppc_dist(
            tree, kind="kde" if kind == "density" else kind, num_samples=REPLICATES[kind], visuals=visuals, **options
        )
    figure = arviz_figure(collection)
    for panel, name, values in zip(figure.axes, panels, observed, strict=False):
        if kind == "calibration":
            panel.set(xlabel=label(f"Predicted P({name})", 40), ylabel="Observed share")
        elif kind == "rootogram":
            panel.set(xlabel=label(name, 60), ylabel="Rows (square-root scale)")
            _draw_counts(panel, values, top)
        else:
            panel.set_xlabel(label(pattern.format(name), 60))
            panel.set_ylabel("Share of rows at or below" if kind == "ecdf" else "")
            if np.ptp(values):
                low, high = panel.get_xlim()
                panel.set_xlim(
                    max(low, values.min() - np.ptp(values) / 2), min(high, values.max() + np.ptp(values) / 2)
                )
    style: dict[str, Any] = {"marker": "o", "linestyle": ""} if kind == "rootogram" else {}
    handles = [Line2D([], [], color="black", **style), Line2D([], [], color=COLOURS[0], **style)]
    legend_above(figure, handles, ["Observed", "Simulated"])
    return figure


def _draw_counts(panel: Any, observed: Array, top: int) -> None:
    """The bar after `top` holds every larger count."""
    panel.plot(np.bincount(observed, minlength=top + 2), "o", color="black", markersize=4, clip_on=False, zorder=3)
    panel.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    ticks = [int(tick) for tick in panel.get_xticks() if tick % 1 == 0 and 0 <= tick <= top - top // 15]
    panel.set_xticks([*ticks, top + 1], [*map(str, ticks), f">{top}"])
