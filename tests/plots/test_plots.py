"""Every plot draws without a warning or a display, names things as the user does, and shows the right numbers."""

from functools import cache
from io import BytesIO

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from simulation import MODELS, fit_family, simulate

import bayesglm as bg

pytestmark = pytest.mark.filterwarnings("error")

DATA = simulate(150, seed=1, group_sd=0.5)


@cache
def fitted(name, method="mle"):
    return fit_family(name, DATA, method=method)


def texts(figure):
    """All that the saved figure says."""
    assert isinstance(figure, Figure)
    assert not plt.get_fignums()
    figure.savefig(BytesIO(), format="png", dpi=20)
    return " ".join(" ".join(text.get_text().split()) for text in figure.findobj(Text) if text.get_visible())


@pytest.mark.parametrize("plot", ["posterior", "forest", "trace", "pair", "prior_posterior"])
def test_parameters_keep_the_users_names(plot):
    data = DATA.rename(columns={"x": "$a^$/b", "z": "chain"})
    fit = bg.fit("real ~ `$a^$/b` + chain", data, seed=1)
    said = texts(getattr(fit, f"plot_{plot}")())
    assert r"\$a^\$/b" in said
    assert "chain" in said
    assert "beta" not in said


@pytest.mark.parametrize(("method", "exp"), [("mcmc", False), ("mle", True)])
def test_the_forest_draws_the_summarys_intervals(method, exp):
    fit = fitted("poisson", method)
    panel = fit.plot_forest(["g", "x"], prob=0.9, exp=exp).axes[1]
    drawn = [line.get_xydata() for line in panel.lines]
    for height, name in zip(panel.get_yticks(), panel.get_yticklabels(), strict=True):
        ends = fit.summary(0.9, exp).loc[name.get_text(), ["lower", "upper"]]
        assert any(np.allclose(line, np.c_[ends, [height] * 2]) for line in drawn)
    assert len(panel.get_yticks()) == 3


def test_many_parameters_are_cut_to_the_strongest():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 60))).add_prefix("x")
    fit = bg.fit("y ~ .", data.assign(y=data["x57"] + DATA["z"].mean() + np.sin(np.arange(200))), seed=1)
    said = texts(fit.plot_trace())
    assert "x57" in said
    assert "8 of 62 parameters" in said


@pytest.mark.parametrize("name", MODELS)
def test_each_family_has_its_plots(name):
    fit = fitted(name)
    expected = {"gaussian": "real", "poisson": "square-root", "bernoulli": "P(hit = 1)", "ordinal": "P(grade ≤ 2)"}
    assert expected.get(name, "Simulated") in texts(fit.plot_ppc())
    assert "95% for the mean" in texts(fit.plot_fit("g" if len(name) % 2 else "x"))
    assert "g = b" in texts(fit.plot_predictive(DATA.head(2)))


def test_the_curve_and_bands_are_the_predictives():
    fit = fitted("gamma", "mcmc")
    panel = fit.plot_fit("x", at={"z": 0.3, "g": "b"}, prob=0.8).axes[0]
    x, curve = panel.lines[0].get_data()
    table = fit.predictive({"x": x, "z": 0.3, "g": "b"}).summary(0.8)
    np.testing.assert_allclose(curve, table["mean"])
    for band, columns in zip(panel.collections, (["lower", "upper"], ["mean_lower", "mean_upper"]), strict=False):
        np.testing.assert_allclose(np.unique(band.get_paths()[0].vertices[:, 1]), np.unique(table[columns]))
    np.testing.assert_allclose(panel.collections[2].get_offsets(), DATA[["x", "size"]])


def test_adjusted_points_keep_their_residuals():
    fit = fitted("gaussian")
    x, y = fit.plot_fit("x", at={"z": 0, "g": "a"}, adjust=True).axes[0].collections[2].get_offsets().T
    np.testing.assert_allclose(y - fit.predict({"x": x.data, "z": 0, "g": "a"}), DATA["real"] - fit.predict())


@pytest.mark.parametrize("name", ["bernoulli", "categorical"])
def test_adjusted_shares_keep_their_residuals(name):
    """With a level as the predictor, the MLE's residuals sum to zero in each bin, so the shares land on the curve."""
    fit = fitted(name)
    panel = fit.plot_fit("g", at={"x": 2, "z": 0}, adjust=True).axes[0]
    expected = pd.DataFrame(fit.predict({"g": list("abc"), "x": 2, "z": 0})).to_numpy().T
    drawn = [dots.get_offsets()[:, 1] for dots in panel.collections[-len(expected) :]]
    np.testing.assert_allclose(drawn, expected, atol=1e-6)


def test_rare_counts_are_pooled_by_their_exposure():
    fit = bg.fit("claims ~ area + offset(log(exposure))", bg.datasets.insurance(), family="poisson", method="mle")
    totals = bg.datasets.insurance().groupby("area").sum()
    dots = fit.plot_fit("area", at={"exposure": 1}, adjust=True).axes[0].collections[-1]
    np.testing.assert_allclose(dots.get_offsets()[:, 1], totals["claims"] / totals["exposure"])


def test_the_boundary_is_where_the_classes_are_even():
    fit = fitted("bernoulli")
    contours = [
        each for each in fit.plot_boundary("x", "z", at={"g": "a"}).axes[0].collections if hasattr(each, "levels")
    ]
    x, z = contours[-1].get_paths()[0].vertices.T
    np.testing.assert_allclose(fit.predict({"x": x, "z": z, "g": "a"}), 0.5, atol=1e-3)
    assert "train" in texts(fitted("categorical").plot_boundary("x", "z"))


def test_a_rootogram_counts_frequencies_and_absent_values():
    data = DATA.assign(count=DATA["count"] + 1)
    panel = bg.fit("count ~ x", data, family="poisson", frequency="w", method="mle").plot_ppc().axes[0]
    np.testing.assert_array_equal(panel.lines[-1].get_ydata()[:-1], np.bincount(data["count"], data["w"]))


def test_many_rows_are_sampled_and_the_plot_says_so():
    fit = bg.fit("real ~ x", DATA.assign(w=10_000), frequency="w", method="mle")
    assert "3,000 of 1,500,000 rows" in texts(fit.plot_fit())
    assert "5,000 of 1,500,000 rows" in texts(fit.plot_ppc())


def test_groups():
    fit = bg.fit("real ~ x + (1|clinic)", DATA, seed=1)
    order = fit.group_effects("clinic").loc["Intercept"].sort_values("mean").index.tolist()
    assert [name.get_text() for name in fit.plot_groups("clinic").axes[0].get_yticklabels()] == order
    for at, groups in [({}, False), ({"clinic": "c2"}, True)]:
        x, curve = fit.plot_fit(at=at).axes[0].lines[0].get_data()
        np.testing.assert_allclose(curve, fit.predict({"x": x, **at}, groups=groups))
    panels = [panel for panel in fit.plot_fit(by="clinic").axes if panel.get_visible()]
    for panel, (clinic, rows) in zip(panels, DATA.groupby("clinic"), strict=True):
        x, curve = panel.lines[0].get_data()
        assert panel.get_title() == f"clinic = {clinic}"
        np.testing.assert_allclose(curve, fit.predict({"x": x, "clinic": clinic}))
        np.testing.assert_allclose(panel.collections[2].get_offsets(), rows[["x", "real"]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.plot_trace(), "needs a posterior"),
        (lambda fit: fit.plot_forest("X"), "Did you mean 'x'"),
        (lambda fit: fit.plot_fit("real"), "not a column among"),
        (lambda fit: fit.plot_fit("x", at={"z": [1, 2]}), "single values"),
        (lambda fit: fit.plot_ppc(kind="rootogram"), "density"),
        (lambda fit: fit.plot_predictive(DATA), "1 to 8 rows"),
        (lambda fit: fit.plot_boundary("x", "z"), "classes"),
        (lambda fit: fit.plot_groups(), "no group terms"),
    ],
)
def test_what_cannot_be_drawn_is_refused(call, message):
    with pytest.raises(bg.BayesGLMError, match=message):
        call(fitted("gaussian"))
    assert not plt.get_fignums()


@pytest.mark.parametrize("scale", [0.02, 1000])
def test_an_exposure_is_drawn_as_rates(scale):
    rng, safe = np.random.default_rng(0), np.arange(400) % 2 == 0
    years = scale * np.where(safe, 20, 1) * rng.uniform(1, 2, 400)
    data = pd.DataFrame({"g": np.where(safe, "safe", "wild"), "years": years})
    data["n"] = rng.poisson(np.where(safe, 1, 4) * years)
    fit = bg.fit("n ~ g + offset(log(years))", data, "poisson", method="mle")
    totals = data.groupby("g").sum()
    rates = (totals["n"] / totals["years"]).to_numpy()
    for at, unit in [(None, 1), ({"years": 100}, 100)]:
        panel = fit.plot_fit("g", at=at).axes[0]
        np.testing.assert_allclose(panel.lines[0].get_ydata(), unit * rates, rtol=0.02)
        drawn = panel.collections[-1].get_offsets()[:, 1]
        np.testing.assert_allclose(drawn, unit * (rates if scale < 1 else data["n"] / years))
        assert panel.get_ylabel() == ("n" if at else "n per unit of years")
    assert fit.plot_fit("years").axes[0].get_ylabel() == "n"


def test_a_hazards_points_are_moved_to_one_exposure():
    rng, safe = np.random.default_rng(0), np.arange(2000) % 2 == 0
    data = pd.DataFrame({"g": np.where(safe, "safe", "wild"), "years": np.where(safe, 10.0, 1.0)})
    data["died"] = rng.exponential(np.where(safe, 10, 4)) < data["years"]
    fit = bg.fit("died ~ g + offset(log(years))", data, "bernoulli", link="cloglog", method="mle")
    drawn = fit.plot_fit("g", at={"years": 1}).axes[0].collections[-1].get_offsets()[:, 1]
    np.testing.assert_allclose(drawn, 1 - np.exp([-1 / 10, -1 / 4]), atol=0.03)
