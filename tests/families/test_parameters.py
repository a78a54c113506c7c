"""A family's own parameters: formulas for them, the Student t, and a family written from its density alone."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from simulation import simulate

import bayesglm as bg
from bayesglm.cli import main
from bayesglm.families import Family, Parameter
from bayesglm.families.links import LOG

DATA = simulate().assign(y=lambda d: d.x + np.exp(0.8 * d.z) * np.random.default_rng(1).normal(size=len(d)))
NEW = DATA.head(4)


def test_a_sigma_for_each_level_is_that_levels_own_sd():
    fit = bg.fit(["y ~ 0 + g", "sigma ~ 0 + g"], DATA, method="mle")
    sd, rows = DATA.groupby("g").y.std(ddof=0).to_numpy(), DATA.groupby("g").size().to_numpy()
    assert list(fit.coef.index[3:]) == ["sigma|g[a]", "sigma|g[b]", "sigma|g[c]"]
    assert_allclose(fit.coef.iloc[3:], np.log(sd), atol=1e-7)
    assert_allclose(fit.se, [*sd / np.sqrt(rows), *(2 * rows) ** -0.5], rtol=1e-5)
    assert_allclose(fit.predictive({"g": list("abc")}).parameter("sigma")["mean"], sd, rtol=1e-6)


@pytest.mark.parametrize(
    ("response", "family", "name"), [("wild", "student_t", "nu"), ("clumped", "negative_binomial", "theta")]
)
def test_an_intercept_alone_is_the_constant(response, family, name):
    options = {"family": family, "method": "mle", "weights": "w"}
    plain, modelled = (bg.fit(f"{response} ~ x{rest}", DATA, **options) for rest in ("", f"; {name} ~ 1"))
    assert modelled.loglik == pytest.approx(plain.loglik)
    assert modelled.aic == pytest.approx(plain.aic)
    assert np.exp(modelled.coef[f"{name}|Intercept"]) == pytest.approx(plain.params[name], rel=1e-5)


def test_the_mle_is_scipys():
    def loss(p):
        scale = np.exp(p[2] + p[3] * DATA.z) / np.sqrt(DATA.w)
        return -stats.t.logpdf(DATA.wild, np.exp(p[4]), p[0] + p[1] * DATA.x, scale).sum()

    fit = bg.fit("wild ~ x; sigma ~ z", DATA, "student_t", method="mle", weights="w")
    best = optimize.minimize(loss, [0, 0, 0, 0, 1])
    assert_allclose([*fit.coef, np.log(fit.params["nu"])], best.x, atol=1e-4)
    assert fit.loglik == pytest.approx(-best.fun)


@pytest.mark.parametrize("method", ["mle", "mcmc"])
def test_the_workflow_takes_a_formula_for_sigma(method, tmp_path):
    fit = bg.fit("y ~ x + g; sigma ~ z", DATA, method=method, seed=1)
    fit.save(tmp_path / "fit.nc")
    predictive = bg.load(tmp_path / "fit.nc").predictive(NEW)
    assert_allclose(predictive.cdf(fit.predictive(NEW).quantile(0.2)), 0.2, atol=1e-4)
    sigma = predictive.parameter("sigma")
    assert ((sigma["lower"] < np.exp(0.8 * NEW.z)) & (np.exp(0.8 * NEW.z) < sigma["upper"])).all()
    assert_allclose(predictive.sample(4000, seed=1).std(axis=0), sigma["mean"], rtol=0.08)
    assert_allclose(fit.effects().iloc[:, 0].filter(regex="^[xz]"), [fit.coef["x"], 0], atol=1e-6)
    assert fit.check_assumptions().ok
    assert "sigma ~ z" in bg.fit("y ~ x + z", DATA, method="mle").check_assumptions().table["advice"].sum()


def test_the_mean_of_a_logged_response_follows_sigma():
    fit = bg.fit("log(u) ~ x; sigma ~ z", DATA.assign(u=np.exp(DATA.y)), method="mle")
    expected = np.exp(fit.predict(NEW) + fit.predictive(NEW).parameter("sigma")["mean"] ** 2 / 2)
    assert_allclose(fit.predict(NEW, outcome="original"), expected)


def test_a_penalty_leaves_the_parameters_formula_alone():
    path = bg.path("y ~ x + g; sigma ~ z", DATA, seed=1)
    alone = bg.fit("y ~ 1; sigma ~ z", DATA, method="mle").coef
    assert_allclose(path.coef.iloc[0][alone.index], alone, atol=1e-4)
    assert_allclose(
        bg.fit("y ~ x; sigma ~ z", DATA, method="map", prior=bg.Lasso(9)).coef[alone.index], alone, atol=1e-6
    )


def test_dask_gives_the_same_fit():
    import dask.dataframe as dd

    tables = DATA, dd.from_pandas(DATA, npartitions=2)
    assert_allclose(*(bg.fit("y ~ x; sigma ~ z + g", table, method="mle").coef for table in tables), rtol=1e-6)


def test_the_command_line_takes_priors_by_name(tmp_path, capsys):
    DATA.to_csv(tmp_path / "rows.csv")
    options = ["--family", "student_t", "--aux-prior", "nu=Gamma(4, 1)", "--prior", "sigma|z=Normal(0, 3)"]
    main(["fit", "wild ~ x; sigma ~ z", str(tmp_path / "rows.csv"), "--method", "map", *options])
    printed = capsys.readouterr().out
    assert "nu ~ Gamma(alpha=4, beta=1)" in printed
    assert "sigma|z ~ Normal(mu=0, sigma=3)" in printed


def test_light_tails_send_the_mle_of_nu_to_infinity_but_not_its_posterior():
    light = DATA.assign(y=DATA.x + DATA.z)
    with pytest.warns(bg.BayesGLMWarning, match="nu grows without bound.*Gaussian"):
        fit = bg.fit("y ~ x", light, "student_t", method="mle")
    assert_allclose(fit.coef, bg.fit("y ~ x", light, method="mle").coef, atol=1e-5)
    assert bg.fit("y ~ x", light, "student_t", seed=1).diagnose().ok


@pytest.mark.parametrize("method", ["mle", "map", "mcmc"])
def test_a_gross_outlier_does_not_move_a_student_t(method):
    spoilt = DATA.assign(wild=DATA.wild.mask(DATA.index == 7, 1e7))
    clean, fit = (bg.fit("wild ~ x", table, "student_t", method=method, seed=1) for table in (DATA, spoilt))
    assert ((fit.coef - clean.coef).abs() < clean.se).all()
    assert_allclose(fit.se, clean.se, rtol=0.25)


def test_a_level_that_is_fitted_exactly_has_no_mle():
    lone = DATA.assign(g=DATA.g.mask(DATA.index == 0, "d"))
    with pytest.raises(bg.BayesGLMError, match="fit some rows of 'y' exactly"):
        bg.fit("y ~ g; sigma ~ g", lone, method="mle")
    assert bg.fit("y ~ g; sigma ~ g", lone, seed=1).diagnose().ok


@pytest.mark.parametrize("method", ["mle", "map", "mcmc"])
@pytest.mark.parametrize(("formula", "family"), [("y ~ g; sigma ~ g", "gaussian"), ("y ~ 1", "student_t")])
def test_many_tied_rows_leave_no_spread(formula, family, method):
    with pytest.raises(bg.BayesGLMError, match="tied responses"):
        bg.fit(formula, DATA.assign(y=DATA.y.mask(DATA.g != "a", 1.0)), family, method=method, seed=1)


@pytest.mark.parametrize("method", ["mle", "map", "mcmc"])
def test_outliers_in_a_cluster_do_not_capture_a_student_t(method):
    far = DATA.index < 12
    data = DATA.assign(x=DATA.x.mask(far, 8 + DATA.z), y=(3 * DATA.x + DATA.wild / 10).mask(far, -10))
    assert bg.fit("y ~ x", data, "student_t", method=method, seed=1).coef["x"] == pytest.approx(3.05, abs=0.05)


def test_the_marginal_likelihood_is_the_multivariate_normals():
    fit = bg.fit("y ~ x + (1|g); sigma ~ z", (data := DATA.assign(y=DATA.y + (DATA.g == "a"))), method="mle")
    same, sigma = data.g.to_numpy() == data.g.to_numpy()[:, None], fit.coef.iloc[2] + fit.coef.iloc[3] * data.z
    covariance = np.diag(np.exp(2 * sigma)) + same * fit.params["sd(Intercept|g)"] ** 2
    errors = data.y - fit.coef["Intercept"] - fit.coef["x"] * data.x
    assert fit.loglik == pytest.approx(stats.multivariate_normal.logpdf(errors, cov=covariance))


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x; nu ~ x", {}, "not a parameter of the gaussian family. It has 'sigma'"),
        ("y ~ x; phi ~ x", {"family": "student_t"}, "It has 'sigma', 'nu'"),
        ("count ~ x; sigma ~ x", {"family": "poisson"}, "It has none"),
        ("y ~ x; sigma ~ x; sigma ~ z", {}, "more than one formula"),
        ("y ~ x, sigma ~ x", {}, "follows a semicolon"),
        ("y ~ x; sigma ~ y", {}, "one of its own predictors"),
        ("y ~ x; sigma ~ x + I(2 * x)", {}, "formula for sigma: The columns are collinear"),
        ("y ~ x; sigma ~ x", {"dispersion": 1}, "cannot fix a parameter that has a formula"),
        ("y ~ x; sigma ~ x", {"aux_prior": bg.HalfNormal()}, "sigma has a formula"),
        ("y ~ x; sigma ~ x", {"prior": {"sigma|z": bg.Normal()}}, r"prior names 'sigma\|z'"),
        ("y ~ (1|g); sigma ~ x", {"method": "reml"}, "cannot fit a formula for sigma"),
        ("y ~ x", {"aux_prior": {"nu": bg.Gamma()}}, "aux_prior names 'nu'"),
    ],
)
def test_bad_input(formula, options, message):
    with pytest.raises(bg.BayesGLMError, match=message):
        bg.fit(formula, DATA, **options)


@dataclass(frozen=True, repr=False)
class Lognormal(Family):
    name = "my_lognormal"
    support = "positive"
    links = (LOG,)
    parameters = (Parameter("spread"),)

    def logpdf(self, y, mu, spread):
        return -(((np.log(y / mu) / spread) ** 2 + np.log(2 * np.pi)) / 2) - np.log(spread * y)

    def logcdf(self, y, mu, spread):
        return special.log_ndtr(np.log(y / mu) / spread)

    def response_mean(self, mu, spread):
        return mu * np.exp(spread**2 / 2)

    def response_variance(self, mu, spread):
        return self.response_mean(mu, spread) ** 2 * np.expm1(spread**2)

    def draw(self, rng, mu, spread):
        return rng.lognormal(np.log(mu), spread)


def test_a_family_needs_no_derivatives(tmp_path):
    data = pd.DataFrame({"x": DATA.x, "z": DATA.z, "u": np.exp(DATA.y)})
    fit = bg.fit("u ~ x; spread ~ z", data, Lognormal(), method="mle")
    gaussian = bg.fit("log(u) ~ x; sigma ~ z", data, method="mle")
    assert_allclose([fit.coef, fit.se], [gaussian.coef, gaussian.se], rtol=1e-4, atol=1e-6)
    fit.save(tmp_path / "fit.nc")
    loaded = bg.load(tmp_path / "fit.nc", family=Lognormal())
    assert_allclose(loaded.predict(NEW), gaussian.predict(NEW, outcome="original"), rtol=1e-5)
    assert_allclose(fit.effects().iloc[:, :2], gaussian.effects(outcome="original").iloc[:, :2], rtol=1e-3)
    with pytest.raises(bg.BayesGLMError, match=r"lacks the method distribution\(\)"):
        bg.build("u ~ x", data, Lognormal())
