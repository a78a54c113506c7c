"""Draws from the prior, against SciPy and PyMC."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from shared_fits import DATA

import bayesglm as bg
from bayesglm.model.variables import Naming
from bayesglm.results.prior_draws import prior_draws

pytestmark = pytest.mark.filterwarnings("error")


def from_prior(fit, count=20_000):
    parameters = prior_draws(fit._model, fit._design, count, np.random.default_rng(1))
    names, values, _ = fit._model.scalars(parameters)
    return pd.DataFrame(values, columns=names)


def test_prior_draws_follow_the_stated_priors():
    priors = {"prior": {"x": bg.StudentT(4, 1, 2), "z": bg.Laplace(0, 3)}, "aux_prior": bg.Exponential(2)}
    with pytest.warns(bg.BayesGLMWarning, match="contradict"):
        fit = bg.fit("real ~ x + z", DATA, intercept_prior=bg.Normal(5, 1), method="mcmc", draws=500, seed=1, **priors)
    draws = from_prior(fit)
    centred = draws["Intercept"] + draws[["x", "z"]] @ DATA[["x", "z"]].mean()
    laws = [stats.t(4, 1, 2), stats.laplace(0, 3), stats.expon(0, 0.5), stats.norm(5, 1)]
    for values, law in zip([draws["x"], draws["z"], draws["sigma"], centred], laws, strict=True):
        assert stats.kstest(values, law.cdf).pvalue > 0.001


def test_prior_draws_of_an_elastic_net_have_its_density():
    options = {"prior": bg.ElasticNet(0.01, 0.5), "intercept_prior": bg.Normal(0, 1), "dispersion": 1.0}
    draws, grid = from_prior(bg.fit("real ~ x", DATA, method="map", **options)), np.linspace(-4, 4, 8001)
    below = special.softmax(-len(DATA) / 2 * 0.01 * (np.abs(grid) + grid**2) / 2).cumsum()
    assert stats.kstest(draws["x"], lambda w: np.interp(w, grid, below)).pvalue > 0.001


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("real ~ x + (x|clinic)", {}),
        ("real ~ x + z", {"prior": bg.Horseshoe()}),
        ("choice ~ x", {"prior": bg.Lasso(), "family": "categorical"}),
        ("grade ~ x + g", {"family": "ordinal"}),
    ],
)
def test_prior_draws_match_pymcs(formula, options):
    import pymc as pm

    fit = bg.fit(formula, DATA.head(100), intercept_prior=bg.Normal(0, 2), seed=1, **options)
    parameters = prior_draws(fit._model, fit._design, 1500, np.random.default_rng(1))
    ours = Naming(fit._model).variables(parameters)
    names = [name for name in ours if name in fit.pymc_model.named_vars]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "PyTensor could not link to a BLAS")
        theirs = pm.draw([fit.pymc_model[name] for name in names], 1500, random_seed=1, mode="FAST_COMPILE")
    for name, values in zip(names, theirs, strict=True):
        last = [each.reshape(1500, -1)[:, -1] for each in (ours[name][1], values)]
        assert stats.ks_2samp(*last).pvalue > 1e-4, name


def test_the_prior_is_truncated_under_a_constrained_link():
    fit = bg.fit("size ~ z", DATA, family="gamma", method="map")
    draws = from_prior(fit, 500)
    assert (draws["Intercept"].to_numpy() + np.outer(DATA["z"], draws["z"]) > 0).all()
    assert (fit.prior_predictive(seed=1).sample(5, seed=1) >= 0).all()
