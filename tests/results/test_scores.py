"""Scores against scikit-learn, and latent scores against their noise."""

import numpy as np
import pytest
from shared_fits import DATA, NEW, eta_draws, fitted, response
from simulation import MODELS, fit_family
from sklearn import metrics

import bayesglm as bg

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_a_latent_score_is_above_zero_for_a_success(link):
    fit, new = fit_family("bernoulli", DATA, link=link, draws=500), NEW.head(4)
    scores = fit.latent(new, 20_000, seed=1)
    np.testing.assert_allclose((scores > 0).mean(axis=0), fit.predict(new), atol=0.012)
    noise = {"logit": np.pi**2 / 3, "probit": 1, "cloglog": np.pi**2 / 6}[link]
    np.testing.assert_allclose(scores.var(axis=0), noise + eta_draws(fit, new).var(axis=0), rtol=0.06)


def test_scores_match_scikit_learn():
    fit, t = fitted("poisson"), NEW["count"]
    mu, score = fit.predict(NEW), fit.score(NEW, frequency="w")
    assert score["rmse"] == pytest.approx(metrics.root_mean_squared_error(t, mu, sample_weight=NEW["w"]))
    assert score["mae"] == pytest.approx(metrics.mean_absolute_error(t, mu, sample_weight=NEW["w"]))
    assert score["deviance"] / NEW["w"].sum() == pytest.approx(
        metrics.mean_poisson_deviance(t, mu, sample_weight=NEW["w"])
    )
    for name in ("bernoulli", "categorical", "ordinal"):
        fit, t = fitted(name), response(name, NEW)
        score = fit.score(NEW)
        assert score["log_loss"] == pytest.approx(metrics.log_loss(t, fit.predict(NEW)))
        assert score["brier"] == pytest.approx(metrics.brier_score_loss(t, fit.predict(NEW)))
        assert score["accuracy"] == pytest.approx((fit.classify(NEW) == t).mean())


@pytest.mark.parametrize("name", MODELS)
def test_the_training_score_has_the_fits_deviance(name):
    fit = fit_family(name, DATA, method="mle", weights="w")
    assert fit.score()["deviance"] == pytest.approx(fit.deviance)


def test_a_confident_miss_has_a_finite_loss():
    fit = bg.fit("hit ~ x", DATA, family="bernoulli", method="mle")
    assert fit.score({"x": [500], "hit": [0]})["log_loss"] == pytest.approx(fit.coef @ [1, 500])


@pytest.mark.parametrize("threshold", ["0.5", [0.5], 1.5, np.nan])
def test_a_threshold_must_be_a_probability(threshold):
    fit = bg.fit("passed ~ study", bg.datasets.exams(), "bernoulli", method="mle")
    with pytest.raises(bg.BayesGLMError, match="threshold must be a probability"):
        fit.classify(threshold=threshold)


def test_new_shares_need_their_trials():
    data = {"share": [0.2, 0.5, 0.25, 0.8], "n": [5, 4, 8, 5], "x": [0.0, 1, 2, 3]}
    fit = bg.fit("share ~ x", data, "binomial", weights="n", method="mle")
    with pytest.raises(bg.BayesGLMError, match=r"share of trials.*Pass them as weights="):
        fit.score({"share": data["share"], "x": data["x"]})
    assert fit.score(data, weights="n")["deviance"] == fit.score(data)["deviance"] == pytest.approx(fit.deviance)
