"""Means, effects by subgroup, hypotheses and draws, against sums over the draws and closed forms. Data is simulated."""

import pickle
import tracemalloc
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from simulation import MODELS, fit_family, simulate
from sklearn import metrics

import bayesglm as bg

pytestmark = pytest.mark.filterwarnings("error")


def table(rows, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=rows), "t": rng.integers(2, size=rows)})
    data["g"], data["k"] = rng.choice(["a", "b", "c"], rows), rng.integers(8, size=rows)
    eta = data["x"] * (0.5 + 0.4 * data["t"]) + 0.6 * data["t"] * (data["g"] == "b") + np.sin(data["k"]) / 2
    data["hit"] = rng.binomial(1, special.expit(eta - 1))
    data["y"] = eta + rng.normal(size=rows)
    data["stars"] = 2 * np.digitize(data["y"], [-0.5, 0.3, 1])
    return data.assign(amount=np.exp(data["y"] / 2), count=rng.poisson(np.exp(eta / 2)), w=rng.uniform(0.1, 3, rows))


DATA = table(240)


@cache
def posterior(formula="hit ~ x * t + g * t", family="bernoulli"):
    return bg.fit(formula, DATA, family, seed=1)


@cache
def mle(formula="hit ~ x * t + g * t", family="bernoulli", **options):
    return bg.fit(formula, DATA, family, method="mle", **options)


def risks(fit, rows, **values):
    return fit.predictive(rows.assign(**values)).mean_draws().mean(axis=1)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("method", ["mle", "map"])
def test_a_mean_is_the_average_prediction_in_every_family(name, method):
    data = simulate(200, seed=1)
    fit = fit_family(name, data, method=method)
    found = fit.means(data, by=(data["x"] > 0), weights=1)
    assert_allclose(found["estimate"], np.ravel(fit.predict(data).groupby(data["x"] > 0).mean()))
    assert ((found["lower"] < found["estimate"]) & (found["estimate"] < found["upper"])).all()
    if method == "mle":
        assert (fit.anova()["p_value"] <= 1).all()


def test_draws_of_the_mean_and_the_predictor():
    fit, new = posterior("hit ~ x"), {"x": [0, np.nan, 2]}
    eta = fit.draws[["Intercept"]].to_numpy() + fit.draws[["x"]].to_numpy() * new["x"]
    assert_allclose(fit.predictive(new).mean_draws("link"), eta)
    assert_allclose(fit.predictive(new).mean_draws(), special.expit(eta))


def test_an_ordinal_predictor_goes_with_the_reported_cutpoints():
    fit, new = posterior("stars ~ x + t", "ordinal"), DATA.head(5)
    eta, chances = fit.predictive(new).mean_draws("link"), fit.predictive(new).mean_draws()
    assert_allclose(chances[..., 0], special.expit(fit.draws[["cutpoint[1]"]].to_numpy() - eta))
    assert_allclose(fit.means(new, outcome="linear_predictor", draws=True)["all"], eta.mean(axis=1), atol=1e-12)
    assert_allclose(fit.means(new, outcome="rating", draws=True)["all"], chances.mean(axis=1) @ [0, 2, 4, 6])
    assert_allclose(fit.means(new, outcome={4: 1, 6: 1}, draws=True)["all"], chances.mean(axis=1) @ [0, 0, 1, 1])


@pytest.mark.parametrize(
    ("scale", "link", "back"),
    [
        ("difference", np.asarray, np.asarray),
        ("ratio", np.log, np.exp),
        ("odds_ratio", special.logit, np.exp),
        ("link", special.logit, np.asarray),
    ],
)
def test_effects_in_subgroups_and_between_them(scale, link, back):
    fit = posterior()
    a, b, c = (link(risks(fit, rows, t=1)) - link(risks(fit, rows, t=0)) for _, rows in DATA.groupby("g"))
    assert_allclose(fit.effects("t", by="g", scale=scale, draws=True).T, back([a, b, c]), atol=1e-10)
    found = fit.effects("t", by="g", scale=scale, between=True, pairwise=True)
    assert found.index.get_level_values("g").tolist() == ["b vs a", "c vs a", "c vs b"]
    assert_allclose(found["lower"], np.quantile(back([b - a, c - a, c - b]), 0.025, axis=1), atol=1e-10)


@pytest.mark.parametrize("fit", [mle, posterior])
def test_the_ratio_for_a_unit_of_a_number_is_the_rate_ratio(fit):
    fit = fit("count ~ x + g", "poisson")
    found = fit.effects("x", scale="ratio")
    assert_allclose(found.iloc[0], fit.summary(exp=True).loc["x", found.columns], rtol=1e-5)


def test_a_slope_at_chosen_values():
    fit = mle("y ~ x * t + I(x ** 2)", "gaussian")
    found = fit.effects("x", at={"x": [-1, 2], "t": 1})
    assert_allclose(found["estimate"], fit.coef["x"] + fit.coef["x:t"] + fit.coef.iloc[3] * np.array([-2, 4]))


def test_sampled_rows_give_accurate_means_and_ratios_even_for_tiny_risks():
    data = table(6000)
    data["rare"] = (np.arange(6000) < 25) & (data["hit"] == 0)
    fit = bg.fit("hit ~ x + t + rare", data, "bernoulli", seed=1, draws=600)
    for name, values in {"t": [0, 1], "rare": [False, True]}.items():
        low, high = (risks(fit, data, **{name: value}) for value in values)
        found = fit.means(at={name: values}, draws=True).to_numpy().T
        assert np.std(found[1] - found[0] - (high - low)) < 0.02 * np.std(high - low)
        ratio = np.log(fit.effects(name, scale="ratio", draws=True).iloc[:, 0])
        assert np.std(ratio - np.log(high / low)) < 0.02 * np.std(np.log(high / low))


def test_post_stratification_over_unseen_groups():
    fit = posterior("hit ~ x + t + (1|k)")
    census = DATA.head(60).assign(k=np.arange(60) % 12, region=np.arange(60) % 5).drop(columns="t")
    cells = fit.predictive(census.assign(t=1)).mean_draws()
    expected = [np.average(cells[:, rows.index], 1, rows["w"]) for _, rows in census.groupby("region")]
    found = fit.means(census, by="region", at={"t": 1}, weights="w", draws=True)
    assert_allclose(found.T, expected)
    assert all(words in found.attrs["note"] for words in ("60 given rows, weighted by w", "t = 1", "4 of k"))


def test_naming_a_grouping_factor_asks_about_its_levels():
    fit = posterior("hit ~ x + t + (1|k)")
    assert "population of groups" in str(fit.means())
    assert_allclose(fit.means(by="k")["mean"], fit.predict().groupby(DATA["k"]).mean())
    assert_allclose(fit.means(at={"k": [3]})["mean"], fit.predict(DATA.assign(k=3)).mean())
    grid = pd.DataFrame({"x": DATA["x"].mean(), "t": [0, 1], "k": 3})
    assert fit.means(by="k", balanced=True).loc[3, "mean"] == pytest.approx(fit.predict(grid).mean())
    ratios = fit.group_effects("k", exp=True)
    assert_allclose(ratios["upper"], np.exp(fit.group_effects("k")["upper"]), rtol=1e-4)


def test_a_large_census_is_never_held_for_every_draw():
    fit, census = posterior("hit ~ x + t + (1|k)"), table(20_000)
    tracemalloc.start()
    fit.means(census, by="g", weights="w")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(fit.draws) * len(census) * 8 / 4


def test_subgroups_follow_a_categorical_and_leave_out_missing_values():
    new = DATA.assign(band=pd.Categorical(DATA["g"].where(DATA.index >= 10), ["c", "z", "a", "b"]))
    found = mle().means(new, by=["band", "t"])
    assert found.index.tolist() == [(band, t) for band in "cab" for t in (0, 1)]
    assert "230 given rows (10 more are incomplete)" in pickle.loads(pickle.dumps(found.round(2))).attrs["note"]


def test_a_note_is_text_in_a_notebook():
    assert "<b>" not in mle().means(by=DATA["g"].rename("<b>"))._repr_html_()


def test_hypotheses_about_a_posterior():
    fit = posterior()
    x, other = fit.draws["x"], fit.draws["g[T.b]:t"]
    found = fit.hypothesis(f"`{other.name}` < 2 * x", f"{other.name} = x", "x > 0.5 & t > 0", rope=(-0.2, 0.4))
    inside = (other - x).between(-0.2, 0.4).mean()
    assert_allclose(found["probability"], [(other < 2 * x).mean(), inside, ((x > 0.5) & (fit.draws["t"] > 0)).mean()])
    assert_allclose(fit.hypothesis("exp(x) > 1", draws=True).iloc[:, 0], np.exp(x) - 1)
    assert_allclose(fit.cov, fit.draws.cov())


def test_hypotheses_about_point_estimates():
    fit = mle("y ~ x + t", "gaussian", covariance="HC3")
    p_value = fit.summary().loc["t", "p_value"]
    side = ">" if fit.coef["t"] > 0 else "<"
    assert_allclose(fit.hypothesis(["t", f"t {side} 0"])["p_value"], [p_value, p_value / 2], rtol=1e-6)
    assert_allclose(np.diag(fit.cov), fit.se**2)
    mode = bg.fit("y ~ x + t", DATA, method="map")
    assert_allclose(mode.hypothesis("t > 0.1")["probability"], stats.norm.sf(0.1, mode.coef["t"], mode.se["t"]))


def test_a_coefficient_is_not_mistaken_for_a_call_or_another_parameter():
    fit = bg.fit("y ~ w + log(w) + sigma", DATA.assign(sigma=DATA["x"]), method="mle")
    names = ["log(w)", "`sigma`", "sigma"]
    assert_allclose(fit.hypothesis(*names)["estimate"], fit.params[names])


def test_terms_are_tested_without_an_intercept_and_with_theta_estimated_anew():
    only = mle("y ~ 0 + x", "gaussian")
    assert only.anova().loc["x", "p_value"] == pytest.approx(only.summary().loc["x", "p_value"])
    full, reduced = (mle(formula, "negative_binomial") for formula in ("I(count ** 2) ~ x + g", "I(count ** 2) ~ x"))
    assert full.anova().loc["g", "statistic"] == pytest.approx(2 * (full.loglik - reduced.loglik))


@pytest.mark.parametrize(("response", "factor", "shift"), [("log(amount)", 1, 0), ("log10(amount + 2)", np.log(10), 2)])
def test_a_logged_response_on_its_original_scale(response, factor, shift):
    fit, new = posterior(f"{response} ~ x", "gaussian"), DATA.head(3)
    eta, sigma = fit.predictive(new).mean_draws(), fit.draws[["sigma"]].to_numpy()
    exact, found = stats.lognorm(factor * sigma, -shift, np.exp(factor * eta)), fit.predictive(new, outcome="original")
    assert_allclose(fit.predict(new, outcome="original"), exact.mean().mean(axis=0))
    assert_allclose(fit.means(new, outcome="original", draws=True)["all"], exact.mean().mean(axis=1))
    assert_allclose(found.mean_interval().T, np.quantile(exact.mean(), [0.025, 0.975], axis=0))
    assert_allclose(found.logpdf(1.5), np.log(exact.pdf(1.5).mean(axis=0)))
    assert_allclose(found.cdf(found.quantile(0.9)), 0.9, rtol=1e-4)
    assert found.cdf(-5).tolist() == [0, 0, 0] and (found.logpdf(-5) == -np.inf).all()
    assert_allclose(found.sample(20_000, seed=1).mean(axis=0), found.mean(), rtol=0.03)
    assert "of amount" in str(found)


def test_the_original_mean_has_the_doubt_about_the_variance():
    fit = mle("log(amount) ~ 1", "gaussian")
    found, variance = fit.means(outcome="original").iloc[0], fit.dispersion
    assert found["estimate"] == pytest.approx(np.exp(fit.coef.iloc[0] + variance / 2))
    assert found["se"] / found["estimate"] == pytest.approx(np.sqrt(variance / 240 + variance**2 / (2 * 239)), rel=1e-5)


def test_the_original_mean_of_a_population_of_groups():
    fit = posterior("log(amount) ~ 1 + (1|k)", "gaussian")
    intercept, sigma, sd = fit.draws.to_numpy().T
    assert_allclose(fit.means(outcome="original", draws=True)["all"], np.exp(intercept + (sigma**2 + sd**2) / 2))


def test_the_original_mean_of_a_new_group_under_an_mle():
    fit = mle("log(amount) ~ 1 + (1|k)", "gaussian")
    intercept, sigma, sd = fit.params
    found = [fit.predict({"k": [99]}, outcome="original")[0], fit.means({"k": [99]}, outcome="original").iloc[0, 0]]
    assert_allclose(found, np.exp(intercept + (sigma**2 + sd**2) / 2), rtol=1e-4)


def test_auc_matches_scikit_learn():
    tied, classes = mle("hit ~ g + t"), mle("g ~ x + y", "categorical")
    expected = metrics.roc_auc_score(DATA["hit"], tied.predict(), sample_weight=DATA["w"])
    assert tied.score(DATA, weights="w")["auc"] == pytest.approx(expected)
    assert classes.score()["auc"] == pytest.approx(
        metrics.roc_auc_score(DATA["g"], classes.predict(), multi_class="ovr")
    )
    assert np.isnan(tied.score(DATA[DATA["hit"] == 1])["auc"])


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda: mle().means(by="gg"), "'gg'.*by=data"),
        (lambda: mle().means(DATA, by="Count"), "Did you mean 'count'"),
        (lambda: mle().means(by=3), "by must be"),
        (lambda: mle().means(at={"X": 1}), "Did you mean 'x'"),
        (lambda: mle().means(at={"x": []}), "one value of 'x'"),
        (lambda: mle().means(at={"g": "z"}), "'g' has the level 'z'"),
        (lambda: mle().means(at={"x": "high"}), "'x' held numbers"),
        (lambda: mle().means(DATA, by="g", weights=1.0 * (DATA["g"] != "b")), "subgroup g = b has no"),
        (lambda: mle().means(DATA.assign(u=np.nan), by="u"), "'u', whose values are all missing"),
        (lambda: mle().means(DATA.head(0)), "no complete row"),
        (lambda: mle().means(by="x", balanced=True), "unlike 'x'"),
        (lambda: mle().means(draws=True), "needs a posterior"),
        (lambda: mle().means(outcome="rating"), "ordered classes"),
        (lambda: mle().predict(outcome="original"), "the response is 'hit'"),
        (lambda: mle("stars ~ x", "ordinal").means(outcome={5: 1}), "'5' is not a class"),
        (lambda: posterior().means(at={"x": range(20_000)}), "20,000 rows"),
        (lambda: mle().effects("t", scale="odds ratio"), "Did you mean 'odds_ratio'"),
        (lambda: mle().effects("t", between=True), "two or more subgroups"),
        (lambda: mle().effects("t", at={"t": 1}), "cannot hold 't'"),
        (lambda: mle("y ~ x", "gaussian").effects("x", values=[-3, 3], scale="ratio"), "positive.*x = -3"),
        (lambda: mle("y ~ x", "gaussian").effects("x", scale="odds_ratio"), "probability"),
        (lambda: mle().hypothesis("Intercpt > 0"), "Did you mean 'Intercept'"),
        (lambda: mle().hypothesis("2 * g[b] > x"), r"'g\[b\]' is not a parameter"),
        (lambda: mle().hypothesis("x >"), "each side"),
        (lambda: mle().hypothesis("1 > 0"), "no parameter"),
        (lambda: mle().hypothesis("x > 0 & t > 0"), "only for a posterior"),
        (lambda: mle().hypothesis("open('f') > x"), "Unknown function 'open'"),
        (lambda: mle().hypothesis("log(-abs(x)) > 0"), "no finite value"),
        (lambda: mle().hypothesis("x", rope=(1, -1)), "rope must be"),
        (lambda: posterior().anova(), "method='mle'"),
        (lambda: mle().plot_fit("x", span=(2, 1)), "span must be"),
        (lambda: mle().plot_fit("x", curves=10), "needs a posterior"),
        (lambda: mle().plot_forest(labels=["a"]), "labels must be a dict"),
        (lambda: mle("y ~ x", "gaussian").plot_lift(), "zero or more"),
        (lambda: posterior("hit ~ x + t + (1|k)").plot_groups(levels=[99]), "'99' is not a level"),
    ],
)
def test_bad_input_is_named(ask, message):
    with pytest.raises(bg.BayesGLMError, match=message):
        ask()


def test_the_plots_draw_the_tables_under_the_labels_given():
    fit = mle()
    panel = fit.plot_effects("t", by="g", scale="ratio", labels={"a": "$5 or $6", "g": "Plan"}).axes[0]
    assert_allclose(panel.lines[0].get_xdata(), fit.effects("t", by="g", scale="ratio")["estimate"])
    assert [text.get_text() for text in panel.get_yticklabels()] == [r"\$5 or \$6", "b", "c"]
    assert (panel.get_ylabel(), panel.get_xscale()) == ("Plan", "log")
    at = {"x": range(9), "g": ["a", "b"], "t": [0, 1]}
    assert_allclose(fit.plot_means(at=at).axes[1].lines[1].get_ydata(), fit.means(at=at).loc[:, "b", 1]["estimate"])


def test_posterior_curves_span_the_range_asked_for():
    fit = posterior("hit ~ x")
    lines = fit.plot_fit("x", span=(0, 9), curves=5).axes[0].lines
    assert len(lines) == 6 and lines[0].get_xdata()[[0, -1]].tolist() == [0, 9]
    assert lines[0].get_ydata()[-1] == pytest.approx(special.expit(fit.draws.iloc[0] @ [1, 9]))


def test_the_extreme_groups_are_named():
    fit = posterior("hit ~ x + t + (1|k)")
    ranked = fit.group_effects("k").loc["Intercept"]["mean"].sort_values().index.astype(str)
    names = [text.get_text() for text in fit.plot_groups("k", levels=2, exp=True).axes[0].get_yticklabels()]
    assert names == [*ranked[:2], *ranked[-2:]]


def test_calibration_and_lift_use_rates():
    fit = mle("count ~ g + offset(log(w))", "poisson")
    totals = DATA.groupby("g")[["count", "w"]].sum()
    rates = np.sort(totals["count"] / totals["w"])
    assert_allclose(fit.plot_calibration().axes[0].lines[0].get_xydata(), np.column_stack([rates, rates]))
    gains = mle("hit ~ x").plot_lift().axes[1].lines[0].get_xydata()
    gini = (2 * mle("hit ~ x").score()["auc"] - 1) * (1 - DATA["hit"].mean())
    assert 2 * np.trapezoid(gains[:, 1], gains[:, 0]) - 1 == pytest.approx(gini)


def test_a_marginal_mle_has_the_doubt_about_its_groups():
    """The delta method against the fit's own approximating draws, for known and unseen levels."""
    new = DATA.head(40).assign(k=np.arange(40) % 10, region=np.arange(40) % 5)
    for fit in (mle("y ~ x + (x|k)", "gaussian"), mle("hit ~ x + (1|k) + (1|g)")):
        found = fit.means(new, by="region")
        draws = pd.DataFrame(fit.predictive(new).mean_draws().T).groupby(new["region"]).mean()
        assert_allclose(found["estimate"], fit.predict(new).groupby(new["region"]).mean(), rtol=1e-3)
        assert_allclose(found["se"], draws.std(axis=1), rtol=0.12)
    assert fit.effects("x", at={"k": [0, 99]}, scale="ratio", between=True).notna().all(axis=None)
    ratios = fit.group_effects("k", exp=True)
    assert_allclose(ratios[["estimate", "upper"]], np.exp(fit.group_effects("k")[["estimate", "upper"]]))


def test_answers_have_the_degrees_of_freedom_of_a_multilevel_summary():
    fit = bg.fit("y ~ x + (x|k)", DATA, method="reml")
    expected = fit.summary().loc["x"]
    for found in (fit.effects("x"), fit.hypothesis("x")):
        shared = found.columns
        assert_allclose(found.iloc[0], expected[shared], rtol=1e-4)


def test_a_model_of_group_terms_alone_has_means_and_effects():
    fit = mle("y ~ 0 + (x|k)", "gaussian")
    assert_allclose(fit.means(by="k")["estimate"], fit.predict().groupby(DATA["k"]).mean())
    assert_allclose(fit.effects("x", by="k")["estimate"], fit.group_effects("k").loc["x"]["estimate"], rtol=1e-6)
