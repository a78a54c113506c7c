"""Residuals, influence and variance inflation."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats
from simulation import MODELS, fit_family, simulate
from statsmodels.stats.outliers_influence import variance_inflation_factor

import bayesglm as bg

DATA = simulate(120, seed=3)


def test_least_squares_matches_statsmodels():
    fit, peer = fit_family("gaussian", DATA, method="mle"), smf.ols("real ~ x + z + g", DATA).fit()
    found, expected = fit.influence(), peer.get_influence()
    np.testing.assert_allclose(found["leverage"], expected.hat_matrix_diag)
    np.testing.assert_allclose(found["cooks_distance"], expected.cooks_distance[0])
    np.testing.assert_allclose(found["studentized"], expected.resid_studentized_external)
    np.testing.assert_allclose(fit.residuals("standardized"), expected.resid_studentized_internal)
    for name, value in fit.vif().items():
        assert value == pytest.approx(variance_inflation_factor(peer.model.exog, peer.model.exog_names.index(name)))


@pytest.mark.parametrize(
    ("name", "family"),
    [
        ("poisson", sm.families.Poisson()),
        ("bernoulli", sm.families.Binomial()),
        ("gamma", sm.families.Gamma(sm.families.links.Log())),
    ],
)
def test_a_weighted_glm_with_an_offset_matches_statsmodels(name, family):
    fit = fit_family(name, DATA, "x + g + offset(z)", method="mle", weights="w")
    peer = smf.glm(f"{MODELS[name][0]} ~ x + g", DATA, family=family, offset=DATA["z"], var_weights=DATA["w"])
    peer = peer.fit(tol=1e-13)
    for kind in ("deviance", "pearson", "response", "working"):
        np.testing.assert_allclose(fit.residuals(kind), getattr(peer, f"resid_{kind}"), atol=1e-5)
    leverage = peer.get_hat_matrix_diag(observed=False)
    np.testing.assert_allclose(fit.influence()["leverage"], leverage, rtol=1e-5)
    cooks = peer.resid_pearson**2 * leverage / (1 - leverage) ** 2 / peer.scale / 4
    np.testing.assert_allclose(fit.influence()["cooks_distance"], cooks, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [("binomial", {"link": "probit"}, [1.1327565, -1.1651751]), ("gamma", {"weights": "w"}, [0.1702731, 0.0976058])],
)
def test_studentized_residuals_match_rstudent_in_r(name, options, expected):
    found = fit_family(name, DATA, method="mle", **options).residuals("studentized")
    np.testing.assert_allclose(found[:2], expected, rtol=1e-5)


@pytest.mark.parametrize("name", MODELS)
def test_every_family(name):
    data = simulate(1500, seed=5)
    fit = fit_family(name, data, method="mle")
    assert (fit.residuals() ** 2).sum() == pytest.approx(fit.deviance)
    assert fit.influence()["leverage"].sum() == pytest.approx(5, rel=0.02)
    quantile = fit.residuals("quantile")
    assert stats.kstest(quantile, "norm").pvalue > 0.005
    assert abs(quantile.corr(data["x"])) < 0.08
    assert quantile.equals(fit.residuals("quantile"))


@pytest.mark.parametrize("name", ["gaussian", "binomial", "categorical", "ordinal"])
def test_frequency_is_repetition(name):
    counted = fit_family(name, DATA, method="mle", frequency="w")
    repeated = fit_family(name, DATA.loc[DATA.index.repeat(DATA["w"])], method="mle")
    np.testing.assert_allclose(counted.influence(), repeated.influence().groupby(level=0).first(), atol=1e-6)
    np.testing.assert_allclose(counted.vif(), repeated.vif(), rtol=1e-6)


@pytest.mark.parametrize("name", ["gaussian", "poisson", "categorical"])
def test_a_weak_prior_leaves_leverage_near_the_mles(name):
    data = simulate(400)
    posterior, mle = fit_family(name, data), fit_family(name, data, method="mle")
    np.testing.assert_allclose(posterior.influence()["leverage"], mle.influence()["leverage"], rtol=0.15)


def test_ridge_leverage_is_the_diagonal_of_its_smoother():
    X = np.column_stack([np.ones(120), DATA[["x", "z"]]])
    hat = X @ np.linalg.solve(X.T @ X + 120 * 0.5 * np.diag([0, 1, 1]), X.T)
    fit = bg.fit("real ~ x + z", DATA, method="map", prior=bg.Ridge(0.5))
    np.testing.assert_allclose(fit.influence()["leverage"], np.diag(hat))


def test_group_effects_enter_residuals_and_leverage():
    data = simulate(200, group_sd=3.0)
    grouped, dummies = bg.fit("real ~ x + (1|clinic)", data, seed=1), bg.fit("real ~ x + clinic", data, method="mle")
    np.testing.assert_allclose(grouped.residuals(), dummies.residuals(), atol=0.06)
    np.testing.assert_allclose(grouped.influence()["leverage"], dummies.influence()["leverage"], rtol=0.15)


def test_results_carry_the_labels_of_the_rows_used():
    data = DATA.assign(x=DATA["x"].mask(DATA.index == 4)).rename(index="row {}".format)
    fit = fit_family("poisson", data, draws=300)
    assert list(fit.influence().index) == list(data.dropna().index)
    pd.testing.assert_series_equal(fit.residuals("response"), data.dropna()["count"] - fit.predict(), check_names=False)
    classes = fit_family("categorical", data, method="mle").residuals("response")
    assert list(classes.columns) == ["bus", "car", "train"]
    np.testing.assert_allclose(classes.sum(axis=1), 0, atol=1e-12)


def test_a_row_that_sets_a_coefficient_alone_has_no_cooks_distance():
    found = bg.fit("real ~ x + alone", DATA.assign(alone=DATA.index == 0), method="mle").influence()
    assert found["leverage"][0] == 1
    assert list(found.index[found["cooks_distance"].isna()]) == [0]


def test_vif_by_predictor_ignores_coding():
    data = DATA.assign(year=2000 + DATA["x"], h=DATA["g"].map({"a": "z", "b": "b", "c": "c"}))
    raw = bg.fit("real ~ year + I(year**2) + g * z", data, method="mle")
    tidy = bg.fit("real ~ poly(x, 2) + 0 + h + z", data, method="mle")
    assert raw.vif()["year"] > 1e5
    np.testing.assert_allclose(np.sort(raw.vif(by_predictor=True)), np.sort(tidy.vif(by_predictor=True)), rtol=1e-5)


def test_collinear_columns_under_a_penalty_have_infinite_vifs():
    vif = bg.fit("real ~ x + I(2 * x) + z", DATA, method="map", prior=bg.Ridge(0.1)).vif()
    assert np.isinf(vif).tolist() == [True, True, False]


def test_refusals(tmp_path):
    fit, partitioned = (fit_family("gaussian", data, method="mle") for data in (DATA, dd.from_pandas(DATA, 2)))
    with pytest.raises(bg.BayesGLMError, match="Did you mean 'studentized'"):
        fit.residuals("studentised")
    with pytest.raises(bg.BayesGLMError, match="no working residuals"):
        fit_family("categorical", DATA, method="mle").residuals("working")
    np.testing.assert_allclose(partitioned.vif(), fit.vif())
    fit.save(tmp_path / "fit.nc", rows=False)
    for method in ("residuals", "influence", "check_assumptions"):
        with pytest.raises(bg.BayesGLMError, match=f"{method} needs .* Dask"):
            getattr(partitioned, method)()
        with pytest.raises(bg.BayesGLMError, match=f"{method} needs .* saved without"):
            getattr(bg.load(tmp_path / "fit.nc"), method)()
