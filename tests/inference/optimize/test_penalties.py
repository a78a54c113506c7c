"""MAP under penalties and Laplace priors: optimality, outside references, and the prior that a penalty equals."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special, stats
from simulation import MODELS, fit_family, regression, simulate
from sklearn import linear_model

import bayesglm as bg
from bayesglm.model.kernel import inner_aux

DATA = simulate(150, seed=3)
PENALTIES = [bg.Ridge(0.05), bg.Lasso(0.08, standardize=True), bg.ElasticNet(0.1, 0.6)]


def penalised(data, prior, formula="y ~ .", **options):
    return bg.fit(formula, data, prior=prior, method="map", **options)


def assert_optimal(gradient, weights, prior, spread, tolerance):
    """The KKT conditions of J, given the gradient of deviance / n in the weights."""
    gradient = gradient / spread + 2 * prior.lam * (1 - prior.l1_ratio) * weights * spread
    l1 = prior.lam * prior.l1_ratio
    violations = np.where(weights == 0, np.abs(gradient) - l1, np.abs(gradient + l1 * np.sign(weights)))
    assert violations.max() < tolerance


def assert_family_optimal(fit, prior, x, tolerance=1e-8):
    """By the family's score, which the families' own tests hold to outside references."""
    family, point, observed = fit.family, fit._estimate.parameters, fit._design.rows.whole().observed
    coef, aux = point.coef[0], point.aux[0] if inner_aux(family) else np.zeros(family.aux_size)
    eta = coef[..., :1] + coef[..., 1:] @ x.T
    score = family.weighted_score(observed, eta, aux)
    gradient, weights = -2 * score @ x / len(x), coef[..., 1:]
    if family.predictor_names:
        gradient = np.vstack([-gradient.sum(axis=0), gradient])
        weights = np.vstack([0 * weights[0], weights]) + point.hyper["reference"]
    assert np.abs(score.mean(axis=-1)).max() < tolerance
    assert_optimal(gradient, weights, prior, x.std(axis=0) if prior.standardize else 1, tolerance)


@settings(max_examples=60)
@given(
    rows=st.integers(5, 60),
    columns=st.sampled_from([1, 4, 30, 150]),
    correlation=st.sampled_from([0, 0.7, 0.999]),
    log_lam=st.floats(-4, 1),
    l1_ratio=st.sampled_from([0, 0.3, 1, 1]),
    standardize=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_least_squares_meets_the_kkt_conditions(rows, columns, correlation, log_lam, l1_ratio, standardize, seed):
    data, rng = regression(rows, columns, seed, correlation), np.random.default_rng(seed)
    data["twin"] = data["x0"]
    x = data.drop(columns="y") * 10 ** rng.uniform(-1, 1, columns + 1) + 5
    weights, frequency = rng.uniform(0.5, 2, rows), rng.integers(1, 3, rows)
    prior = bg.ElasticNet(10**log_lam, l1_ratio, standardize=standardize)
    fit = penalised(x.assign(y=data["y"]), prior, weights=weights, frequency=frequency)
    residuals = (data["y"] - fit.coef["Intercept"] - x @ fit.coef[x.columns]) * weights * frequency / frequency.sum()
    spread = x.loc[x.index.repeat(frequency)].std(ddof=0) if standardize else 1
    assert abs(residuals.sum()) < 1e-9
    assert_optimal(-2 * residuals @ x, fit.coef[x.columns], prior, spread, 1e-8)


@pytest.mark.parametrize("prior", PENALTIES, ids=str)
@pytest.mark.parametrize("name", MODELS)
def test_every_family_meets_the_kkt_conditions(name, prior):
    fit = fit_family(name, DATA, "x + z + w", prior=prior, method="map")
    assert_family_optimal(fit, prior, DATA[["x", "z", "w"]].to_numpy(float))
    assert "p_value" not in fit.summary()


@pytest.mark.parametrize("prior", PENALTIES, ids=str)
@pytest.mark.parametrize("name", ["bernoulli", "poisson", "gamma", "categorical", "ordinal"])
def test_more_columns_than_rows(name, prior):
    noise = regression(40, 80).drop(columns="y").assign(x=DATA["x"])
    fit = fit_family(name, DATA.head(40).assign(**noise), " + ".join(noise), prior=prior, method="map")
    assert_family_optimal(fit, prior, noise.to_numpy())


@pytest.mark.parametrize(
    ("name", "link"),
    [("bernoulli", "probit"), ("bernoulli", "cloglog"), ("gamma", "inverse"), ("poisson", "sqrt"), ("gaussian", "log")],
)
def test_other_links(name, link):
    fit = fit_family(name, DATA, "x + z", prior=PENALTIES[2], method="map", link=link)
    assert_family_optimal(fit, PENALTIES[2], DATA[["x", "z"]].to_numpy())


def test_the_conversions_to_scikit_learn():
    data, lam = regression(80, 6), 0.1
    x, hit = data.drop(columns="y"), data["y"] > 1
    exact = {"tol": 1e-12, "max_iter": 10**5}
    peers = [
        (bg.Ridge(lam), linear_model.Ridge(80 * lam)),
        (bg.Lasso(lam), linear_model.Lasso(lam / 2, **exact)),
        (bg.ElasticNet(lam, 0.4), linear_model.ElasticNet(lam * (1 - 0.4 / 2), l1_ratio=0.4 / (2 - 0.4), **exact)),
        (bg.Ridge(lam), linear_model.LogisticRegression(alpha=80 * lam, solver="newton-cg", **exact)),
        (bg.Lasso(lam), linear_model.LogisticRegression(alpha=80 * lam / 2, l1_ratio=1, solver="saga", **exact)),
    ]
    for prior, peer in peers:
        y, family = (hit, "bernoulli") if hasattr(peer, "predict_proba") else (data["y"], "gaussian")
        ours, theirs = penalised(x.assign(y=y), prior, family=family).coef.iloc[1:], peer.fit(x, y).coef_.ravel()
        np.testing.assert_allclose(ours, theirs, rtol=1e-6)


def test_a_very_wide_ridge_is_the_dual_solution():
    data = regression(30, 2100)
    x, y = (data.drop(columns="y") - data.mean().drop("y")).to_numpy(), data["y"] - data["y"].mean()
    fit, smoother = penalised(data, bg.Ridge(50.0)), np.linalg.inv(x @ x.T + 30 * 50 * np.eye(30))
    np.testing.assert_allclose(fit.coef.iloc[1:], x.T @ smoother @ y, atol=1e-12)
    assert fit.dispersion == pytest.approx(fit.deviance / (29 - np.trace(x @ x.T @ smoother)))


def test_a_factor_of_many_levels_and_an_offset():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": np.arange(900) % 90, "x": rng.normal(size=900), "t": rng.uniform(1, 3, 900)})
    data["y"] = rng.poisson(data["t"] * np.exp(0.3 * data["x"] + (data["g"] % 9 == 1)))
    prior = bg.Lasso(0.1, standardize=True)
    fit = penalised(data, prior, "y ~ C(g) + x + offset(log(t))", family="poisson")
    x = np.column_stack([pd.get_dummies(data["g"], drop_first=True), data["x"]])
    assert 5 < np.count_nonzero(fit.coef) < 80
    assert_optimal(-2 * (data["y"] - fit.predict()).to_numpy() @ x / 900, fit.coef.iloc[1:], prior, x.std(axis=0), 1e-9)


def test_without_an_intercept_every_coefficient_is_penalised():
    data = regression(50, 4) + 2
    peer = linear_model.Lasso(0.2, fit_intercept=False, tol=1e-14, max_iter=10**6).fit(data.iloc[:, :4], data["y"])
    np.testing.assert_allclose(penalised(data, bg.Lasso(0.4), "y ~ . - 1").coef, peer.coef_, rtol=1e-7)
    assert not penalised(data, bg.Lasso(1e4), "y ~ . - 1").coef.any()
    fit = penalised(DATA, bg.Ridge(1e-9), "size ~ 0 + g", family="gamma")
    np.testing.assert_allclose(1 / fit.coef, DATA.groupby("g")["size"].mean(), rtol=1e-6)


def test_units_and_constant_columns_do_not_matter():
    data, prior = regression(50, 3), bg.ElasticNet(0.2, 0.5, standardize=True)
    moved = data.assign(x0=data["x0"] * 1e6 + 1e9, x1=data["x1"] * 1e-9, same=7.1, y=data["y"] + 1e7)
    fit = penalised(moved, prior)
    assert fit.coef["same"] == 0
    np.testing.assert_allclose(fit.predict() - 1e7, penalised(data, prior).predict(), atol=1e-6)


@pytest.mark.parametrize("prior", [bg.Ridge(0.3), bg.Lasso(0.3)], ids=str)
def test_the_plug_in_dispersion_and_the_standard_errors(prior):
    data = regression(40, 8)
    fit = penalised(data, prior)
    kept = fit.coef.index[fit.coef != 0]
    x = data.assign(Intercept=1.0)[kept].to_numpy()
    inverse = np.linalg.inv(x.T @ x + np.diag(40 * prior.lam * (1 - prior.l1_ratio) * (kept != "Intercept")))
    phi = ((data["y"] - fit.predict()) ** 2).sum() / (40 - np.trace(inverse @ x.T @ x))
    assert fit.dispersion == pytest.approx(phi)
    np.testing.assert_allclose(fit.se[kept], np.sqrt(phi * np.diag(inverse)))
    assert fit.se.drop(kept).isna().all()
    assert bg.fit("y ~ .", data, prior=prior, seed=1).dispersion == pytest.approx(phi)
    assert "plug-in" in repr(fit)


def test_an_interpolating_fit_predicts_but_has_no_dispersion():
    data = regression(20, 60)
    fit = penalised(data, bg.Ridge(1e-6))
    np.testing.assert_allclose(fit.predict(), data["y"], atol=1e-4)
    assert np.isnan(fit.dispersion) and "Ridge" in repr(fit)
    with pytest.raises(bg.BayesGLMError, match="dispersion="):
        bg.fit("y ~ .", data, prior=bg.Ridge(1e-6))


def log_density_of(model):
    logp, point = model.compile_logp(jacobian=False, mode="FAST_COMPILE"), model.initial_point()
    return lambda **values: float(logp(point | values))


@pytest.mark.parametrize("prior", PENALTIES, ids=str)
@pytest.mark.parametrize("response", ["real", "hit"])
def test_the_pymc_density_is_minus_n_j_over_two_phi(response, prior):
    x, y = DATA[["x", "z"]].to_numpy(), DATA[response].to_numpy()
    fit = penalised(DATA, prior, f"{response} ~ x + z", family="gaussian" if response == "real" else "bernoulli")
    log_density, (centre,) = log_density_of(fit.pymc_model), set(fit.pymc_model.initial_point()) - {"beta"}
    gaps = []
    for intercept, *w in np.random.default_rng(0).normal(size=(4, 3)):
        eta, sized = intercept + (x - x.mean(axis=0)) @ w, w * (x.std(axis=0) if prior.standardize else np.ones(2))
        deviance = ((y - eta) ** 2 if response == "real" else 2 * (np.logaddexp(0, eta) - y * eta)).sum()
        loss = deviance / 150 + prior.lam * (prior.l1_ratio * np.abs(sized) + (1 - prior.l1_ratio) * sized**2).sum()
        gaps.append(log_density(beta=np.array(w), **{centre: np.array(intercept)}) + 150 * loss / 2 / fit.dispersion)
    assert np.ptp(gaps) < 1e-8


@pytest.mark.parametrize(
    "options", [{}, {"aux_prior": bg.HalfNormal(1), "intercept_prior": bg.Normal(0, 0.1)}], ids=["plug-in", "priors"]
)
def test_pymc_finds_our_ridge_solution(options):
    import pymc as pm

    fit = penalised(DATA, bg.Ridge(0.5), "real ~ x + z", **options)
    with bg.build("real ~ x + z", DATA, prior=bg.Ridge(0.5), **options):
        found = pm.find_MAP(
            return_inferencedata=True, jitter=False, progressbar=False, compile_kwargs={"mode": "FAST_COMPILE"}
        )["posterior"]
    theirs = np.append(found["Intercept"], found["beta"])
    np.testing.assert_allclose(fit.coef, theirs, atol=1e-4)
    if options:
        assert fit.params["sigma"] == pytest.approx(found["sigma"].item(), abs=1e-4)


def test_a_sampled_dispersion_leaves_the_mode_and_has_its_closed_form():
    data = regression(40, 8)
    fit = penalised(data, bg.Lasso(0.3), aux_prior=bg.Flat())
    np.testing.assert_allclose(fit.coef, penalised(data, bg.Lasso(0.3)).coef)
    assert fit.dispersion == pytest.approx((fit.deviance + 40 * 0.3 * fit.coef.iloc[1:].abs().sum()) / (40 + 2 * 8))


@pytest.mark.parametrize("name", MODELS)
def test_a_wide_intercept_prior_changes_nothing(name):
    plain, general = (
        fit_family(name, DATA, prior=PENALTIES[2], method="map", **options)
        for options in ({}, {"intercept_prior": bg.Normal(0, 1e6)})
    )
    np.testing.assert_allclose(general.params, plain.params, rtol=1e-6)
    np.testing.assert_allclose(general.se, plain.se, rtol=0.2)


def test_laplace_priors_equal_the_lasso():
    fit = penalised(
        DATA, bg.Laplace(0, 2 / (150 * 0.06)), "hit ~ x + z + g", family="bernoulli", intercept_prior=bg.Flat()
    )
    lasso = penalised(DATA, bg.Lasso(0.06), "hit ~ x + z + g", family="bernoulli")
    assert (lasso.coef == 0).any()
    np.testing.assert_allclose(fit.coef, lasso.coef, rtol=1e-8)


@pytest.mark.filterwarnings("ignore:The data contradict the prior")
def test_laplace_beside_smooth_priors_and_a_free_sigma():
    prior = {"x": bg.Laplace(0.1, 0.05), "z": bg.StudentT(3, 0, 0.2), "w": bg.Laplace(0.02, 0.01)}
    options = {"intercept_prior": bg.Laplace(0, 0.1), "aux_prior": bg.HalfNormal(2)}
    fit, x = penalised(DATA, prior, "real ~ x + z + w", **options), DATA[["x", "z", "w"]].to_numpy()

    def loss(v):
        terms = stats.norm.logpdf(DATA["real"], v[0] + x @ v[1:4], abs(v[4])).sum() + stats.t.logpdf(v[2], 3, 0, 0.2)
        kinks = abs(v[1] - 0.1) / 0.05 + abs(v[3] - 0.02) / 0.01 + abs(v[0] + x.mean(axis=0) @ v[1:4]) / 0.1
        return kinks + v[4] ** 2 / 8 - terms

    assert fit.coef["w"] == 0.02
    assert optimize.minimize(loss, fit.params.to_numpy(), method="Nelder-Mead").fun > loss(fit.params.to_numpy()) - 1e-9


@pytest.mark.parametrize(("size", "level"), [(2, 1), (100, 5), (1e4, 10)])
def test_theta_maximises_the_likelihood(size, level):
    counts = np.random.default_rng(0).negative_binomial(size, size / (size + np.exp(level + 0.01 * DATA["x"])))
    fit = fit_family("negative_binomial", DATA.assign(clumped=counts), prior=bg.Lasso(0.1), method="map")
    best = optimize.minimize_scalar(
        lambda r: -stats.nbinom.logpmf(counts, r, r / (r + fit.predict())).sum(), (size / 2, size), tol=1e-10
    )
    assert fit.params["theta"] == pytest.approx(best.x, rel=1e-3)


def test_counts_without_extra_spread_get_the_poisson_limit():
    data = DATA.assign(count=np.round(np.exp(1 + 0.5 * DATA["x"])))
    with pytest.warns(bg.BayesGLMWarning, match="theta"):
        fit = penalised(data, bg.Lasso(0.1), "count ~ x + z", family="negative_binomial")
    np.testing.assert_allclose(fit.coef, penalised(data, bg.Lasso(0.1), "count ~ x + z", family="poisson").coef, 1e-5)


def test_separated_classes_under_a_faint_penalty():
    fit = penalised(DATA.assign(hit=DATA["x"] > 0), bg.Lasso(1e-7), "hit ~ x + z", family="bernoulli")
    residuals = (DATA["x"] > 0) - special.expit(fit.coef["Intercept"] + DATA[["x", "z"]] @ fit.coef[["x", "z"]])
    assert_optimal(-2 * residuals @ DATA[["x", "z"]] / 150, fit.coef[["x", "z"]], bg.Lasso(1e-7), 1, 1e-11)


@pytest.mark.parametrize("prior", [bg.Ridge(), bg.Lasso(), bg.ElasticNet(l1_ratio=0.3)], ids=str)
def test_map_without_lambda_cross_validates(prior):
    data = regression(60, 10)
    best = bg.path("y ~ .", data, l1_ratio=prior.l1_ratio, seed=4).best
    assert penalised(data, prior, seed=4).coef.equals(penalised(data, best).coef)


@pytest.mark.parametrize("name", ["gaussian", "categorical"])
def test_dask_gives_the_in_memory_answer(name):
    import dask.dataframe as dd

    ours = fit_family(name, dd.from_pandas(DATA, npartitions=2), "x + z", prior=PENALTIES[1], method="map")
    expected = fit_family(name, DATA, "x + z", prior=PENALTIES[1], method="map")
    np.testing.assert_allclose(ours.summary(), expected.summary(), rtol=1e-7)


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("real ~ x", {"prior": bg.Horseshoe(), "method": "map"}, "no useful mode"),
        ("I(0 * hit) ~ x", {"prior": bg.Lasso(1), "method": "map", "family": "bernoulli"}, "every row|constant"),
        ("count ~ x", {"prior": bg.Lasso(1e-3), "method": "map", "family": "poisson", "link": "identity"}, "edge"),
    ],
)
def test_refusals(formula, options, words):
    with pytest.raises(bg.BayesGLMError, match=words):
        bg.fit(formula, DATA.assign(count=np.maximum(np.round(4 * DATA["x"]), 0)), **options)


def test_a_ridge_does_not_import_numba():
    program = (
        "import sys, bayesglm as bg; data = {'x': [1, 2, 3, 5], 'y': [1, 3, 2, 6]};"
        "repr(bg.fit('y ~ x', data, prior=bg.Ridge(), method='map')); assert 'numba' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
