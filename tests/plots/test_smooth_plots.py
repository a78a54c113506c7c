"""The panels of smooths show the fit's own curves, on axes that suit their columns."""

from functools import cache
from io import BytesIO

import numpy as np
import pandas as pd
import pytest
from matplotlib.dates import num2date

import bayesglm as bg

pytestmark = pytest.mark.filterwarnings("error")

RNG, ROWS = np.random.default_rng(0), 300
DATA = pd.DataFrame(
    {
        "x": RNG.uniform(0, 4, ROWS),
        "z": RNG.uniform(0, 4, ROWS),
        "g": RNG.choice(list("ab"), ROWS),
        "dose": RNG.integers(4, size=ROWS),
        "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(ROWS), "D"),
    }
)
DATA["y"] = RNG.normal(np.sin(2 * DATA["x"]) + DATA["dose"] / 2, 0.5)
DATA["kind"] = np.array(list("pqr"))[RNG.gumbel([0 * DATA["x"], np.sin(2 * DATA["x"]), DATA["z"] - 2]).argmax(axis=0)]


@cache
def fitted(formula, family="gaussian", method="reml"):
    return bg.fit(formula, DATA, family, method=method, seed=1)


def panels(figure):
    figure.savefig(BytesIO(), format="png", dpi=20)
    return [panel for panel in figure.axes if panel.get_visible() and panel.get_title()]


@pytest.mark.parametrize("method", ["reml", "map", "mcmc"])
def test_the_curve_and_its_dots_are_the_fits_own(method):
    fit = fitted("y ~ s(x)", method=method)
    (panel,) = panels(fit.plot_smooths())
    grid, curve = panel.lines[0].get_data()
    np.testing.assert_allclose(curve + fit.coef["Intercept"], fit.predict({"x": grid}), atol=1e-6)
    band, dots = panel.collections
    np.testing.assert_allclose(dots.get_offsets()[:, 1] + fit.coef["Intercept"], DATA["y"], atol=1e-6)
    x, y = band.get_paths()[0].vertices.T
    assert y[x == grid[100]].min() < curve[100] < y[x == grid[100]].max()
    assert "edf" in panel.get_title()
    assert len(panels(fit.plot_smooths(residuals=False))[0].collections) == 1


def test_levels_share_axes_and_each_has_its_own_rows():
    first, second = panels(fitted("y ~ s(x, by=g)").plot_smooths())
    assert first.get_ylim() == second.get_ylim()
    assert len(second.collections[1].get_offsets()) == (DATA["g"] == "b").sum()


def test_dates_monotone_effects_and_a_parameters_smooth():
    fit = fitted("y ~ s(day) + mo(dose); sigma ~ s(x)")
    days, doses, spread = panels(fit.plot_smooths(labels={"dose": "Dose (mg)"}))
    assert num2date(np.mean(days.get_xlim())).year == 2020
    np.testing.assert_allclose(doses.lines[0].get_ydata(), [0, *fit.coef.filter(like="mo(dose)")])
    assert doses.get_xlabel() == "Dose (mg)"
    assert "sigma, log scale" in spread.get_ylabel()
    assert [len(panels(fit.plot_smooths(names))) for names in ("sigma|s(x)", ["day", "mo(dose)"])] == [1, 2]


def test_a_softmax_has_a_panel_for_each_class_but_the_first():
    found = panels(fitted("kind ~ s(x) + z", "categorical", "mle").plot_smooths())
    assert [panel.get_title().partition(",")[0] for panel in found] == ["q|s(x)", "r|s(x)"]


def test_a_surface_is_blank_far_from_the_rows():
    fit = bg.fit("y ~ te(x, z)", DATA[DATA["x"] + DATA["z"] < 4.5], method="reml")
    (panel,) = panels(fit.plot_smooths())
    vertices = np.vstack([path.vertices for path in panel.collections[0].get_paths()])
    assert 4.3 < vertices.sum(axis=1).max() < 5.2


def test_other_plots_know_of_smooths():
    fit = fitted("y ~ s(x) + g")
    assert fit.plot_fit().axes[0].get_xlabel() == "x"
    assert [name.get_text() for name in fit.plot_forest("s(x)").axes[1].get_yticklabels()] == ["sd(s(x))"]


def test_refusals():
    with pytest.raises(bg.BayesGLMError, match="no smooth"):
        fitted("y ~ x").plot_smooths()
    with pytest.raises(bg.BayesGLMError, match="not among this model's smooths"):
        fitted("y ~ s(x) + g").plot_smooths("g")
    with pytest.raises(bg.BayesGLMError, match="prob"):
        fitted("y ~ s(x) + g").plot_smooths(prob=95)
