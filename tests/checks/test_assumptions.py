"""Each check fires on data that breaks it, and at about its stated rate on data that does not."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import special, stats
from simulation import MODELS, fit_family, simulate
from statsmodels.stats.diagnostic import het_breuschpagan, linear_reset
from statsmodels.stats.stattools import durbin_watson

import bayesglm as bg

FIVE = ["linearity", "independence", "multicollinearity", "homoskedasticity", "normality"]


def table_of(response, rows=600, seed=0):
    """`response` makes y from a generator, x and z."""
    rng = np.random.default_rng(seed)
    x, z = rng.uniform(-2, 2, (2, rows))
    return pd.DataFrame({"x": x, "z": z, "y": response(rng, x, z), "trials": 20})


def report(response, family="gaussian", formula="y ~ x + z", rows=600, **options):
    return bg.fit(formula, table_of(response, rows), family, **({"method": "mle"} | options)).check_assumptions()


def drifting(rng, count):
    return np.convolve(rng.normal(size=count + 3), np.ones(4) / 2, "valid")


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("terms", ["x + z + g", "x + C(shop)", "0 + x + z"])
def test_least_squares_matches_statsmodels_and_scipy(terms):
    data = simulate(900).assign(shop=np.arange(900) % 50)
    table = bg.fit(f"size ~ {terms}", data, method="mle").check_assumptions().table
    peer = smf.ols(f"size ~ {terms}", data).fit()
    reset = linear_reset(peer, power=3, use_f=True)
    with_constant = smf.ols(f"size ~ {terms} + 1", data).exog
    expected = {
        "linearity": (reset.fvalue, reset.pvalue),
        "homoskedasticity": tuple(het_breuschpagan(peer.resid, with_constant))[:2],
        "normality": tuple(stats.shapiro(peer.resid)),
    }
    for name, values in expected.items():
        assert tuple(table.loc[name, ["statistic", "p_value"]]) == pytest.approx(values, rel=1e-6, abs=0), name
    assert table.loc["independence", "statistic"] == pytest.approx(durbin_watson(peer.resid))


def test_durbin_watsons_p_value_allows_for_smooth_predictors():
    rng, time = np.random.default_rng(0), np.linspace(-1, 1, 30)
    X, y = np.vander(time, 5), rng.normal(size=(30, 40_000))
    statistics = durbin_watson(y - X @ np.linalg.lstsq(X, y)[0])
    low = np.argsort(statistics)[1000]
    table = bg.fit("y ~ poly(t, 4)", {"y": y[:, low], "t": time}, method="mle").check_assumptions().table
    assert table.loc["independence", "p_value"] == pytest.approx(0.05, abs=0.007)


@pytest.mark.parametrize("method", ["mle", "map", "mcmc"])
@pytest.mark.parametrize(
    ("broken", "response"),
    [
        ([], lambda rng, x, z: rng.normal(x + z)),
        (["linearity"], lambda rng, x, z: rng.normal(x + 0.25 * x**2)),
        (["independence"], lambda rng, x, z: x + drifting(rng, len(x))),
        (["homoskedasticity"], lambda rng, x, z: rng.normal(x, np.exp(0.2 * z))),
        (["normality"], lambda rng, x, z: x + rng.exponential(size=len(x))),
    ],
)
def test_a_linear_model_fails_just_the_check_that_its_data_break(broken, response, method):
    found = report(response, method=method, seed=1)
    assert list(found.table.index) == FIVE
    assert found.failed == broken
    assert found.ok == (not broken)
    assert all(found.table["advice"][broken])


def test_collinear_predictors_are_named():
    data = table_of(lambda rng, x, z: rng.normal(x)).assign(near=lambda d: d["x"] + np.sin(np.arange(600)) / 9)
    found = bg.fit("y ~ x + z + near", data, method="mle").check_assumptions()
    assert found.failed == ["multicollinearity"]
    advice = found.table.loc["multicollinearity", "advice"]
    assert "'near'" in advice and "'z'" not in advice


@pytest.mark.parametrize(
    ("check", "family", "response"),
    [
        ("linearity", "bernoulli", lambda rng, x, z: rng.binomial(1, special.expit(2 * x + x**2 - 2))),
        ("linearity", "poisson", lambda rng, x, z: rng.poisson(10 + 4.5 * x)),
        ("linearity", "ordinal", lambda rng, x, z: np.digitize(rng.logistic(2 * x + x**2), [-1, 1, 3])),
        ("linearity", "categorical", lambda rng, x, z: rng.gumbel([0 * x, 2 * x + x**2 - 2, z]).argmax(axis=0)),
        ("independence", "poisson", lambda rng, x, z: rng.poisson(np.exp(1 + drifting(rng, len(x)) / 2))),
        ("dispersion", "poisson", lambda rng, x, z: rng.poisson(rng.gamma(3, np.exp(x / 2)))),
        ("dispersion", "poisson", lambda rng, x, z: rng.binomial(8, 0.6, len(x))),
        ("dispersion", "exponential", lambda rng, x, z: rng.gamma(3, 1, len(x))),
        ("zeros", "poisson", lambda rng, x, z: rng.poisson(np.exp(1 + x / 3)) * (rng.random(len(x)) > 0.1)),
        ("zeros", "negative_binomial", lambda rng, x, z: rng.poisson(6, len(x)) * (rng.random(len(x)) > 0.2)),
        ("homoskedasticity", "gamma", lambda rng, x, z: rng.gamma(5 * np.exp(z), np.exp(-z))),
        ("homoskedasticity", "ordinal", lambda rng, x, z: np.digitize(rng.logistic(x, np.exp(z)), [-2, 0, 2])),
        ("normality", "gamma", lambda rng, x, z: 1 + rng.exponential(size=len(x))),
    ],
)
def test_other_families_fail_the_check_that_their_data_break(check, family, response):
    assert check in report(response, family).failed


def test_overdispersed_binomial_counts_and_a_wrong_known_dispersion():
    clumped = report(lambda rng, x, z: rng.binomial(20, rng.beta(5, 5, 600)), "binomial", "cbind(y, trials - y) ~ x")
    assert "dispersion" in clumped.failed
    assert report(lambda rng, x, z: rng.normal(x, 2), dispersion=1.0).failed == ["dispersion"]


@pytest.mark.parametrize("name", MODELS)
def test_p_values_are_about_uniform_under_the_model(name):
    p_values = pd.DataFrame(
        fit_family(name, simulate(250, seed), method="mle").check_assumptions(seed=seed).table["p_value"]
        for seed in range(80)
    ).dropna(axis=1)
    assert {"linearity", "independence"} <= set(p_values)
    assert (p_values < 0.05).sum().max() <= stats.binom.ppf(0.9999, 80, 0.05)
    assert p_values.mean().between(0.38, 0.64).all(), p_values.mean()


def test_pairs_in_groups_are_not_taken_for_dependence():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"pair": np.arange(400) // 2, "x": rng.normal(size=400)})
    data["y"] = rng.normal(data["x"] + rng.normal(0, 2, 200)[data["pair"]])
    assert bg.fit("y ~ x + (1|pair)", data, seed=1).check_assumptions().ok
    assert bg.fit("y ~ x + C(pair)", data, method="mle").check_assumptions().ok
    assert bg.fit("y ~ x", data, method="mle").check_assumptions().failed == ["independence"]


def test_shrinkage_is_not_blamed_on_the_errors():
    data = table_of(lambda rng, x, z: rng.normal(3 * x)).sort_values("x")
    assert bg.fit("y ~ x + z", data, method="map", prior=bg.Ridge(5.0)).check_assumptions().ok


def test_more_columns_than_rows():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(60, 150))).add_prefix("x").assign(y=lambda d: rng.normal(3 * d["x0"]))
    found = bg.fit("y ~ .", data, method="map", prior=bg.Lasso(0.5)).check_assumptions()
    assert found.ok
    assert list(found.table.index[found.table["ok"].isna()]) == ["multicollinearity"]


def test_slight_violations_in_many_rows_pass():
    def slightly_off(rng, x, z):
        noise = rng.standard_t(20, len(x) + 1)
        return x + 0.02 * x**2 + (noise[1:] + 0.03 * noise[:-1]) * np.exp(0.02 * z)

    found = report(slightly_off, rows=200_000)
    assert found.table["p_value"].max() < 0.001
    assert found.ok


def test_frequency_is_repetition():
    data = simulate(200)
    counted, repeated = (
        fit_family("gamma", rows, method="mle", **options).check_assumptions().table
        for rows, options in [(data, {"frequency": "w"}), (data.loc[data.index.repeat(data["w"])], {})]
    )
    assert counted.loc["independence", "test"] == "not tested"
    np.testing.assert_allclose(*(table["statistic"].drop("independence") for table in (counted, repeated)), rtol=1e-5)


def test_a_huge_frequency_is_sampled():
    found = fit_family("bernoulli", simulate(50), method="mle", frequency=np.full(50, 10**8)).check_assumptions()
    assert "200,000 of the 5,000,000,000" in str(found)


def test_rows_sorted_by_class_are_not_tested_for_order():
    table = fit_family("bernoulli", simulate().sort_values("hit"), method="mle").check_assumptions().table
    assert list(table["test"]) == ["RESET", "not tested", "largest VIF", "not assumed", "not assumed"]


def test_data_made_with_the_same_seed_do_not_share_the_randomisation():
    assert report(lambda rng, x, z: rng.poisson(0.3, len(x)), "poisson", rows=3000).ok


@pytest.mark.parametrize(("name", "panels"), [("gaussian", 5), ("poisson", 7), ("categorical", 3)])
def test_the_plot_has_a_panel_for_each_check(name, panels, tmp_path):
    data = simulate(2500).rename(columns={"z": "$\\cost$ <b>"})
    fit = fit_family(name, data, "x + `$\\cost$ <b>`", method="mle")
    figure = fit.plot_assumptions()
    figure.savefig(tmp_path / "assumptions.png", dpi=30)
    assert sum(panel.get_visible() for panel in figure.axes) == panels
    assert "&lt;b&gt;" in fit.check_assumptions()._repr_html_()


def test_refusals():
    data = simulate(30)
    with pytest.raises(bg.BayesGLMError, match="alpha"):
        bg.fit("real ~ x", data, method="mle").check_assumptions(alpha=5)
    with pytest.raises(bg.BayesGLMError, match="at least 5 rows"):
        bg.fit("real ~ x", data[:4], method="mle").check_assumptions()
    with pytest.raises(bg.BayesGLMError, match="no residuals"):
        bg.fit("I(1 + 2 * x) ~ x", data, method="mle").check_assumptions()


@pytest.mark.parametrize("curve", [lambda z: z**2 - 1.3, lambda z: 1.5 * np.sin(2.5 * z)], ids=["U", "wave"])
@pytest.mark.parametrize(
    ("family", "respond"),
    [
        ("gaussian", lambda rng, eta: rng.normal(eta, 2)),
        ("bernoulli", lambda rng, eta: rng.binomial(1, special.expit(eta))),
        ("poisson", lambda rng, eta: rng.poisson(np.exp(eta / 3))),
        ("ordinal", lambda rng, eta: np.digitize(rng.logistic(eta), [-1, 1])),
        ("categorical", lambda rng, eta: rng.gumbel([0 * eta, eta, -eta / 2]).argmax(axis=0)),
    ],
)
def test_a_curve_in_a_predictor_without_a_slope_is_found_and_named(family, respond, curve):
    found = report(lambda rng, x, z: respond(rng, 1.5 * x + curve(z)), family)
    assert "linearity" in found.failed and found.curved == "z"
    assert "'z'" in found.table.loc["linearity", "advice"]


def test_a_curve_among_many_predictors_is_drawn_and_a_spline_mends_it():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(2000, 160))).add_prefix("x")
    data["y"] = rng.normal(data.iloc[:, 1:].sum(axis=1) / 5 + data["x0"] ** 2 / 2)
    assert bg.fit("y ~ .", data, method="mle").plot_assumptions().axes[0].get_xlabel() == "x0"
    assert bg.fit("y ~ . - x0 + bs(x0, df=5)", data, method="mle").check_assumptions().curved is None


def test_the_default_seed_gives_each_table_its_own_randomisation():
    """With a strong signal the residuals are mostly the random numbers, so shared ones would share their verdict."""
    tables = (table_of(lambda rng, x, z: rng.binomial(1, special.expit(7 * x)), 300, seed) for seed in range(100))
    found = [bg.fit("y ~ x + z", table, "bernoulli", method="mle").check_assumptions().table for table in tables]
    assert stats.kstest([table.loc["independence", "p_value"] for table in found], "uniform").pvalue > 0.01


@pytest.mark.parametrize(
    ("family", "respond"),
    [("gaussian", lambda rng, eta: rng.normal(eta)), ("poisson", lambda rng, eta: rng.poisson(np.exp(1 + eta / 2)))],
)
def test_p_values_are_about_uniform_with_a_smooth_and_a_monotone_effect(family, respond):
    reports = []
    for seed in range(40):
        data = table_of(lambda rng, x, z: respond(rng, np.sin(2 * x) + (z > 0)), 200, seed).sort_values("x")
        fit = bg.fit("y ~ s(x) + mo(step)", data.assign(step=np.floor(data["z"])), family, method="reml")
        reports.append(fit.check_assumptions())
    p_values = pd.DataFrame(found.table["p_value"] for found in reports).dropna(axis=1)
    assert p_values.mean().between(0.33, 0.67).all(), p_values.mean()
    assert sum(not found.ok for found in reports) <= stats.binom.ppf(0.999, 40, 0.06)
