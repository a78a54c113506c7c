"""A classifier's decision boundary in the plane of two predictors."""

from typing import Any

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from bayesglm.errors import BayesGLMError
from bayesglm.numerics import Array
from bayesglm.plots.canvas import COLOURS, DATA_COLOUR, new_figure
from bayesglm.plots.decoration import captioned, label, legend_above, percent
from bayesglm.plots.observed import Scene
from bayesglm.results.columns import explanatory, require_predictor
from bayesglm.results.mixture import Mixture
from bayesglm.results.predictors import posterior_mean
from bayesglm.results.tables import tail_probabilities
from bayesglm.results.uncertainty import evenly, uncertain_parameters
from bayesglm.runtime import numerical_work

SIDE = 100
MAX_DRAWS = 1000
MARKERS = "os^DvP*X"


def plot_boundary(scene: Scene, x: str, y: str, prob: float) -> Figure:
    fit, ends = scene.fit, tail_probabilities(prob)
    family, schema = fit.family, fit.model.schema
    if not 2 <= len(family.levels) <= len(COLOURS):
        raise BayesGLMError(f"A boundary needs a response of 2 to {len(COLOURS)} classes. Use plot_fit() instead.")
    for name in (x, y):
        require_predictor(schema, name, explanatory(schema))
        if x == y or scene.levels(name) or scene.values(name, slice(1)).dtype.kind == "M":
            raise BayesGLMError(f"A boundary needs two different numeric columns, and '{name}' is not. Use plot_fit().")
    across, up = np.meshgrid(scene.sweep(x, SIDE), scene.sweep(y, SIDE))
    rows = scene.rows({x: across.ravel(), y: up.ravel()})
    with numerical_work():
        chances = posterior_mean(family, evenly(fit.estimate.parameters, MAX_DRAWS), rows)
    figure, (panel,) = new_figure(size=(6.4, 5.2))
    if binary := chances.ndim == 1:
        chances = np.stack([1 - chances, chances])
        with numerical_work():
            parameters = evenly(uncertain_parameters(fit.model, fit.estimate), MAX_DRAWS)
            for end in Mixture(family, parameters, rows).mean_quantiles(ends):
                _zero_line(panel, across, up, end - 0.5, linestyles="--", linewidths=0.8)
    tint = np.nan_to_num(chances).T @ np.array([to_rgb(shade) for shade in COLOURS[: len(chances)]])
    wash = np.where(np.isnan(chances[0])[:, None], 1, 0.72 + 0.28 * tint).reshape(SIDE, SIDE, 3)
    extent = (across.min(), across.max(), up.min(), up.max())
    panel.imshow(wash.clip(0, 1), origin="lower", extent=extent, aspect="auto", interpolation="bilinear")
    classes, dots = scene.shares()[:, scene.points].argmax(axis=0), []
    for position, own in enumerate(chances):
        _zero_line(panel, across, up, own - np.delete(chances, position, axis=0).max(axis=0), linewidths=1.2)
        points = scene.points[classes == position]
        style = {"marker": MARKERS[position], "edgecolors": "white", "linewidths": 0.4, "clip_on": False}
        style["zorder"] = 3 - len(points) / len(scene.points)  # so that a common class cannot hide a rare one
        size = 24 if len(scene.points) < 600 else 10
        dots.append(panel.scatter(scene.values(x, points), scene.values(y, points), size, COLOURS[position], **style))
    panel.set(xlabel=label(x, 70), ylabel=label(y, 50))
    legend_above(figure, dots, schema.outcomes(family), schema.response)
    changes = len(np.unique(chances[:, ~np.isnan(chances[0])].argmax(axis=0))) > 1
    line = "The solid line is where the most probable class changes." if changes else "One class leads everywhere here."
    doubt = f"Dashed lines bound the {percent(prob)} interval for the boundary." * binary
    return captioned(figure, line, doubt, *scene.notes(x, y))


def _zero_line(panel: Any, across: Array, up: Array, values: Array, **style: Any) -> None:
    if (values < 0).any() and (values > 0).any():
        panel.contour(across, up, values.reshape(across.shape), [0], colors=DATA_COLOUR, **style)
