"""Counts at the edges of ordinary use, on simulated data."""

import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from tables import mle, refused

import bayesglm as bg
from bayesglm.families import NegativeBinomial, Observations


@pytest.mark.parametrize("size", [0.3, 5.0, 1e4, 1e13])
@pytest.mark.parametrize("y", [3.0, 1e4, 1e4 + 1, 1e9, 1e12])
def test_the_negative_binomial_density_keeps_its_digits(y, size):
    eta, aux, rows = np.log([1.2 * y]), -np.log([size]), Observations(np.array([y]))
    with mpmath.workdps(50):
        mu, r = mpmath.exp(eta[0]), mpmath.exp(-aux[0])
        exact = mpmath.loggamma(y + r) - mpmath.loggamma(r) - mpmath.loggamma(y + 1)
        exact += r * mpmath.log(r / (r + mu)) + y * mpmath.log(mu / (r + mu))
    assert NegativeBinomial().log_density(rows, eta, aux)[0] == pytest.approx(float(exact), rel=1e-10)


@pytest.mark.parametrize("typical", [1e9, 1e12])
def test_huge_negative_binomial_counts_fit_as_their_gamma_limit(typical):
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    data = pd.DataFrame({"x": x, "y": rng.poisson(typical * np.exp(0.3 * x) * rng.gamma(5, 1 / 5, 200))})
    fit, limit = mle("y ~ x", data, family="negative_binomial"), mle("y ~ x", data, family="gamma", link="log")
    assert_allclose(fit.coef, limit.coef, rtol=1e-6)
    assert fit.params["theta"] == pytest.approx(stats.gamma.fit(data["y"] / limit.predict(), floc=0)[0], rel=1e-5)
    posterior = bg.fit("y ~ x", data, "negative_binomial", seed=1)
    assert posterior.diagnose().ok
    assert posterior.params["theta"] == pytest.approx(fit.params["theta"], rel=0.05)


@pytest.fixture(scope="module")
def policies():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.normal(size=150), "years": rng.uniform(0.2, 6, 150), "g": np.arange(150) % 10})
    return data.assign(claims=rng.poisson(data["years"] * np.exp(0.4 * data["x"])))


def rate_and_offset(data, terms="x", **options):
    rate = bg.fit(f"claims / years ~ {terms}", data, "poisson", weights="years", **options)
    return rate, bg.fit(f"claims ~ {terms} + offset(log(years))", data, "poisson", **options)


def test_a_rate_weighted_by_its_exposure_is_the_offset_model(policies, tmp_path):
    rate, offset = rate_and_offset(policies, method="mle")
    rate.save(tmp_path / "fit.nc")
    rate = bg.load(tmp_path / "fit.nc")
    for answer in (
        lambda fit: [*fit.coef, *fit.se, fit.loglik, fit.deviance, fit.aic, fit.score(policies)["deviance"]],
        lambda fit: [fit.residuals(kind) for kind in ("pearson", "deviance")],
        lambda fit: fit.residuals("quantile", seed=1),
        lambda fit: fit.check_assumptions(seed=1).table["statistic"],
        lambda fit: fit.predictive().summary(),
        lambda fit: fit.predictive(policies).logpdf(policies["claims"]),
        lambda fit: fit.predictive(policies).cdf(policies["claims"]),
    ):
        assert_allclose(answer(rate), answer(offset), rtol=1e-5, atol=1e-6)
    assert_allclose(rate.predict(policies[["x"]]), offset.predict(policies.assign(years=1)))
    draws = rate.predictive({"x": [0.0]}, trials=0.5).sample(20_000, seed=1)
    assert draws.mean() == pytest.approx(0.5 * np.exp(rate.coef["Intercept"]), abs=0.02)
    with refused("trials="):
        rate.predictive({"x": [0.0]})


def test_a_rates_posterior_is_the_offset_models(policies):
    rate, offset = rate_and_offset(policies, prior=bg.Normal(0, 1), intercept_prior=bg.Normal(0, 2), seed=1)
    assert_allclose([rate.coef, rate.se], [offset.coef, offset.se], atol=0.004)
    assert rate.loo().elpd == pytest.approx(offset.loo().elpd, abs=0.3)
    point = offset.pymc_model.initial_point()
    assert rate.pymc_model.compile_logp()(point) == pytest.approx(offset.pymc_model.compile_logp()(point))


def test_a_rate_takes_group_terms(policies):
    rate, offset = rate_and_offset(policies, "x + (1|g)", seed=1)
    assert_allclose(rate.params, offset.params, atol=0.02)


def test_a_rate_is_known_by_its_values_or_by_its_formula(policies):
    stored = policies.assign(rate=(policies["claims"] / policies["years"]).round(4))
    found = mle("rate ~ x", stored, family="poisson", weights="years")
    assert found.loglik == pytest.approx(rate_and_offset(policies, method="mle")[1].loglik)
    rate, offset = rate_and_offset(policies.assign(years=0.5), method="mle")
    assert rate.loglik == pytest.approx(offset.loglik)
    for options in ({"family": "poisson", "weights": "g"}, {"family": "negative_binomial", "weights": "years"}):
        with refused("offset(log(exposure))"):
            mle("rate ~ x", stored, **options)


@pytest.mark.parametrize("method", ["mle", "map", "mcmc"])
def test_a_mean_that_overflows_is_named(method):
    x = np.append(np.linspace(1, 2, 2000), 1000)
    with pytest.raises(bg.BayesGLMError, match=r"too large for floating point.*add an intercept"):
        bg.fit("y ~ 0 + x", {"x": x, "y": 1000 + np.arange(2001)}, "negative_binomial", method=method, seed=1)
