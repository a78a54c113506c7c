"""The textbook optimisers follow their rule, and reach Newton's answer or say that they did not."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from simulation import MODELS, fit_family, simulate

import bayesglm as bg

DATA = simulate()
PRIORS = {
    "mle": {"method": "mle"},
    "default": {"method": "map"},
    "ridge": {"method": "map", "prior": bg.Ridge(0.1)},
    "lasso": {"method": "map", "prior": bg.Lasso(0.05)},
}
both = pytest.mark.parametrize("optimizer", ["gradient", "sgd"])


def assert_reaches_newton(name, optimizer, data=DATA, **options):
    newton, found = fit_family(name, data, **options), fit_family(name, data, optimizer=optimizer, **options)
    assert_allclose(found.params, newton.params, rtol=1e-4, atol=1e-5)
    assert_allclose(found.se, newton.se, rtol=1e-4)
    assert_allclose([found.deviance, found.aic], [newton.deviance, newton.aic], rtol=1e-5)
    assert list(found.coef == 0) == list(newton.coef == 0)
    assert (np.diff(found.history) < 1e-12).all()
    return found


@both
@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("name", MODELS)
def test_every_family_reaches_newtons_answer(name, prior, optimizer):
    assert_reaches_newton(name, optimizer, **PRIORS[prior])


@both
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("gamma", {"link": "inverse", "terms": "z + g"}),
        ("bernoulli", {"link": "cloglog"}),
        ("poisson", {"weights": "w", "frequency": "trials", "terms": "x + offset(z)"}),
        ("poisson", {"terms": "0 + g + x"}),
        ("poisson", {"terms": "1"}),
        ("gaussian", {"terms": "I(x + 2000) + I((x + 2000)^2) + I(1e6 * z)"}),
        ("gaussian", {"method": "map", "prior": bg.StudentT(3, 0, 0.2)}),
        ("gaussian", {"method": "map", "prior": bg.ElasticNet(0.2, 0.5, standardize=True)}),
        ("gaussian", {"method": "map", "prior": bg.Lasso(0.1), "aux_prior": bg.HalfNormal(1)}),
        ("gaussian", {"method": "map", "prior": bg.Ridge(0.1), "terms": "x + I(2 * x)"}),
        ("poisson", {"method": "map", "prior": {"x": bg.Laplace(0.45, 0.001)}, "intercept_prior": bg.Laplace(0, 1)}),
    ],
)
def test_links_weights_designs_and_priors(name, options, optimizer):
    assert_reaches_newton(name, optimizer, **({"method": "mle"} | options))


@both
def test_a_lasso_on_more_columns_than_rows(optimizer):
    rng = np.random.default_rng(0)
    columns = {f"v{k}": rng.normal(size=30) for k in range(40)}
    data = columns | {"real": 2 * columns["v0"] + rng.normal(size=30)}
    found = assert_reaches_newton("gaussian", optimizer, data, terms=".", method="map", prior=bg.Lasso(0.6))
    assert 0 < (found.coef[1:] != 0).sum() < 15


@pytest.mark.parametrize(("name", "mean", "variance"), [("gaussian", np.positive, 0), ("poisson", np.exp, 1)])
def test_the_steps_are_the_textbook_rule(name, mean, variance):
    data = DATA.assign(x=(DATA.x - DATA.x.mean()) / DATA.x.std(ddof=0))
    X, y = np.column_stack([np.ones(len(data)), data.x]), data[MODELS[name][0]].to_numpy()
    w = np.array([np.log(y.mean()) if variance else y.mean(), 0])
    for _ in range(3):
        w += 0.2 / y.mean() ** variance * (y - mean(X @ w)) @ X / len(y)
    with pytest.warns(bg.BayesGLMWarning, match="did not converge in 3 epochs"):
        found = fit_family(name, data, "x", method="mle", optimizer="gradient", learning_rate=0.2, epochs=3)
    assert_allclose(found.coef, w, rtol=1e-10)
    assert "NOT CONVERGED" in str(found)


@pytest.mark.parametrize("name", ["gaussian", "poisson", "gamma", "binomial"])
def test_the_history_is_the_penalised_loss(name):
    found = fit_family(name, DATA, method="map", prior=bg.Lasso(0.05), optimizer="gradient")
    assert found.history.iloc[0] == pytest.approx(fit_family(name, DATA, "1", method="mle").deviance / len(DATA))
    assert found.history.iloc[-1] == pytest.approx(found.deviance / len(DATA) + 0.05 * found.coef[1:].abs().sum())


@both
def test_a_given_rate_converges(optimizer):
    found = fit_family("bernoulli", DATA, method="mle", optimizer=optimizer, learning_rate=0.1)
    assert_allclose(found.coef, fit_family("bernoulli", DATA, method="mle").coef, atol=1e-5)


@both
@pytest.mark.parametrize("name", ["gaussian", "poisson", "bernoulli"])
def test_a_rate_that_is_too_high_is_named(name, optimizer):
    with pytest.warns(bg.BayesGLMWarning, match="learning_rate=50 is too high"):
        found = fit_family(name, DATA, method="mle", optimizer=optimizer, learning_rate=50)
    assert np.isfinite(found.coef).all()
    assert len(found.history) < 20


def test_sgd_follows_its_seed():
    first, again, other = (fit_family("poisson", DATA, method="mle", optimizer="sgd", seed=s) for s in (1, 1, 2))
    assert first.history.equals(again.history)
    assert first.history[1] != other.history[1]


@both
def test_separation_is_still_an_error(optimizer):
    with pytest.raises(bg.BayesGLMError, match="separation"):
        fit_family("bernoulli", DATA.assign(hit=DATA.x > 0), method="mle", optimizer=optimizer)


@pytest.mark.parametrize(
    "bad", [{"learning_rate": 0}, {"learning_rate": np.nan}, {"learning_rate": "fast"}, {"epochs": 0}, {"epochs": 2.5}]
)
def test_bad_settings_are_named(bad):
    with pytest.raises(bg.BayesGLMError, match=next(iter(bad))):
        fit_family("gaussian", DATA, method="mle", optimizer="gradient", **bad)
