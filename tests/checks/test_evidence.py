"""The evidence and refitted cross-validation, against closed forms and quadrature on simulated rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from simulation import MODELS, simulate
from tables import refused, sample_table

import bayesglm as bg
from bayesglm.results.predictors import Predictors
from bayesglm.results.prior_draws import prior_draws
from bayesglm.runtime import numerical_work

DATA = sample_table(36).assign(clinic=np.arange(36) % 9)
KNOWN = {"prior": bg.Normal(0, 1.5), "intercept_prior": bg.Normal(0, 4), "dispersion": 0.8, "seed": 1}


def covariance(data):
    """Of y under `KNOWN`."""
    x = (data.x - data.x.mean()).to_numpy()
    return 16 + 2.25 * np.outer(x, x) + 0.8 * np.eye(len(x))


def assert_evidence(fit, expected, error=0.0):
    found = fit.log_evidence()
    assert found["se"] < 0.08
    assert abs(found["estimate"] - expected) < 4 * np.hypot(found["se"], error) + 1e-3


def test_a_conjugate_model_and_its_bayes_factor():
    fit, null = bg.fit("y ~ x", DATA, **KNOWN), bg.fit("y ~ 1", DATA, **(KNOWN | {"prior": None}))
    full, empty = (stats.multivariate_normal(cov=c).logpdf(DATA.y) for c in (covariance(DATA), 16 + 0.8 * np.eye(36)))
    assert_evidence(fit, full)
    table = bg.compare({"null": null, "x": fit}, evidence=True).evidence
    assert_allclose(table.loc["null", "log_bf"], empty - full, atol=0.03)


def test_binary_groups_by_quadrature():
    data = simulate(48, group_sd=1.0)
    fit = bg.fit("hit ~ 0 + (1|clinic)", data, "bernoulli", group_prior=bg.LogNormal(0, 0.5), seed=1)
    z, weights = np.polynomial.hermite_e.hermegauss(60)
    weights, effects = weights / weights.sum(), np.outer(np.exp(z / 2), z)
    levels = [
        special.expit(effects) ** own.sum() * special.expit(-effects) ** (len(own) - own.sum()) @ weights
        for _, own in data.groupby("clinic").hit
    ]
    assert_evidence(fit, np.log(np.prod(levels, axis=0) @ weights))


NARROW = {"prior": bg.Normal(0, 0.3), "intercept_prior": bg.Normal(0.5, 0.5)}


@pytest.mark.filterwarnings("ignore::bayesglm.BayesGLMWarning")
@pytest.mark.parametrize(
    ("name", "terms", "options"),
    [
        *((name, "x", {}) for name in MODELS),
        ("gaussian", "x", {"weights": "w", "prior": bg.StudentT(3, 0, 1, lower=-0.2, upper=0.4)}),
        (
            "gaussian",
            "x + z",
            {"prior": bg.ElasticNet(0.3), "aux_prior": bg.Gamma(3, 2), "intercept_prior": bg.Normal()},
        ),
        ("gaussian", "x + z", {"prior": bg.Horseshoe()}),
        ("gaussian", "x; sigma ~ z", {}),
        ("gaussian", "x + (x + z|g)", {"group_prior": bg.HalfNormal(0.3), "dispersion": 1}),
        ("gamma", "x", {"link": "identity"}),
        ("poisson", "x + z", NARROW | {"frequency": "twice", "prior": {"x": bg.Lasso(), "z": bg.Beta(2, 3)}}),
        ("poisson", "x + (z|g) + (1|clinic)", NARROW),
        ("categorical", "x", NARROW | {"prior": bg.Ridge(0.5)}),
    ],
)
def test_the_evidence_is_the_likelihood_averaged_over_the_prior(name, terms, options):
    data, (response, arguments) = simulate(200).groupby("g").head(3), MODELS[name]
    data = data.assign(twice=np.resize([1, 2], len(data)))
    fit = bg.fit(f"{response} ~ {terms}", data, seed=1, **(arguments | options))
    with numerical_work():
        draws = prior_draws(fit._model, fit._design, 150_000, np.random.default_rng(0))
        each = Predictors(draws, fit._design.rows).collect(
            lambda tile, eta: fit.family.log_density(tile.observed, eta, draws.aux)
        )
        logs = np.nan_to_num(each @ (data.twice if "frequency" in options else np.ones(len(data))), nan=-np.inf)
        weights = np.exp(logs - logs.max())
    error = weights.std() / weights.mean() / np.sqrt(len(logs))
    assert error < 0.25
    assert_evidence(fit, logs.max() + np.log(weights.mean()), error)


def test_a_horseshoe_on_many_slopes_by_quadrature():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 20))
    x = np.linalg.qr(x - x.mean(axis=0))[0] * np.sqrt(60)  # orthogonal, so that the slopes integrate out one by one
    y = x[:, 0] + rng.normal(size=60)
    fit = bg.fit("y ~ .", pd.DataFrame(x).add_prefix("x").assign(y=y), **(KNOWN | {"prior": bg.Horseshoe()}))
    prior, levels = fit._model.priors.learned.prior, (np.arange(500) + 0.5) / 500
    taus, estimates = prior.hyperprior.quantile(levels) * prior.unit * np.sqrt(0.8), x.T @ y / 60
    variances = 1 / (np.outer(taus, np.tan(np.pi / 2 * levels)) ** -2 + prior.slab**-2) + 0.8 / 60
    gains = stats.norm.pdf(estimates[:, None, None], 0, np.sqrt(variances)).mean(axis=2)
    gains /= stats.norm.pdf(estimates[:, None], 0, np.sqrt(0.8 / 60))
    null = stats.multivariate_normal(cov=16 + 0.8 * np.eye(60)).logpdf(y)
    assert_evidence(fit, null + np.log(gains.prod(axis=0).mean()), 0.02)


def test_priors_that_would_mislead_are_named():
    with refused("'the intercept'", "Flat"):
        bg.fit("y ~ x", DATA, intercept_prior=bg.Flat(), seed=1).log_evidence()
    with refused("'b'", "needs a posterior"):
        bg.compare({"a": bg.fit("y ~ x", DATA, **KNOWN), "b": bg.fit("y ~ x", DATA, method="mle")}, evidence=True)
    steep = bg.fit("count ~ x", DATA.assign(count=np.round(np.exp(6 + 5 * DATA.x))), "poisson", seed=1)
    with pytest.warns(bg.BayesGLMWarning, match="widened"):
        steep.log_evidence()
    with pytest.warns(bg.BayesGLMWarning, match="default prior"):
        bg.compare([bg.fit("y ~ x", DATA, seed=1), bg.fit("y ~ z", DATA, seed=1)], evidence=True)


def held_out(full, y, rows):
    """Each of these rows' log density given all the rows outside them."""
    gain = np.linalg.solve(full[np.ix_(~rows, ~rows)], full[np.ix_(~rows, rows)]).T
    variances = (full[np.ix_(rows, rows)] - gain @ full[np.ix_(~rows, rows)]).diagonal()
    return stats.norm.logpdf(y[rows], gain @ y[~rows], np.sqrt(variances))


def test_loo_refits_within_its_budget():
    data = DATA.copy()
    data.loc[0, ["x", "y"]] = [25, 40]
    fit = bg.fit("y ~ x", data, **KNOWN)
    with pytest.warns(bg.BayesGLMWarning, match=r"loo\(budget=1\)"):
        fit.loo(0)
    found = fit.loo()
    assert_allclose(found.elpd_i[0], held_out(covariance(data), data.y.to_numpy(), np.arange(36) == 0), atol=0.3)
    assert found.pareto_k[0] == 0 and found.elpd == fit.loo().elpd
    with refused("budget"):
        fit.loo(-1)


def test_kfold_predicts_held_out_groups_as_new_ones():
    data = DATA.assign(y=DATA.y + np.sin(DATA.clinic))
    fit = bg.fit("y ~ x + (1|g)", data, group_prior=bg.LogNormal(0, 0.001), **KNOWN)
    full, expected = covariance(data) + np.equal.outer(data.g.to_numpy(), data.g.to_numpy()), np.empty(36)
    for folds, labels in (("g", data.g), (data.clinic % 2, data.clinic % 2)):
        for rows in pd.get_dummies(labels).to_numpy().T:
            expected[rows] = held_out(full, data.y.to_numpy(), rows)
        assert_allclose(fit.kfold(folds).elpd_i, expected, atol=0.2)


def test_kfold_deals_out_occurrences_and_refuses_bad_folds():
    fit = bg.fit("count ~ z", DATA, "poisson", frequency="k", seed=1)
    found = fit.kfold(4)
    assert len(found.elpd_i) == DATA.k.sum() and abs(found.elpd - fit.loo().elpd) < 4
    for folds, phrase in [
        (1, "between 2"),
        ("zz", "'zz'"),
        (2.5, "whole number"),
        ([1, 2], "36 rows"),
        ([1] * 36, "2 to"),
    ]:
        with refused(phrase):
            fit.kfold(folds)
