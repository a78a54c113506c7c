"""Counts at the edges of ordinary use, on simulated data."""

import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from tables import mle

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
