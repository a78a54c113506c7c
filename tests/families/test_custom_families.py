"""Families that a user makes from a cumulant alone."""

import math
import pickle

import numpy as np
import pytensor.tensor as pt
import pytest
from densities import assert_density_is_pymcs
from numpy.testing import assert_allclose
from scipy import stats
from simulation import simulate

import bayesglm as bg
from bayesglm.families import Observations, from_cumulant

DATA = simulate()
POISSON = from_cumulant("my poisson", pt.exp, lambda y, phi: -pt.gammaln(y + 1), support="counts")
GEOMETRIC = from_cumulant("geometric", lambda theta: -pt.log1p(-pt.exp(theta)), lambda y, phi: 0, support="counts")
GAMMA = from_cumulant(
    "my gamma",
    lambda theta: -pt.log(-theta),
    lambda y, phi: pt.log(y / phi) / phi - pt.log(y) - pt.gammaln(1 / phi),
    support="positive",
    dispersion=True,
)
NORMAL = from_cumulant(
    "my normal",
    lambda theta: theta**2 / 2,
    lambda y, phi: -(y**2) / (2 * phi) - (pt.log(2) + pt.log(np.pi * phi)) / 2,
    support="real",
    dispersion=True,
)
WALD = from_cumulant(
    "my wald",
    lambda theta: -pt.sqrt(-2 * theta),
    lambda y, phi: -1 / (2 * phi * y) - pt.log(2 * np.pi * phi) / 2 - 1.5 * pt.log(y),
    support="positive",
    dispersion=True,
)
# The response, the built-in twin, and what multiplies the twin's coefficients to give θ's.
TWINS = {
    POISSON: ("count", "poisson", 1),
    GAMMA: ("size", "gamma", -1),
    NORMAL: ("real", "gaussian", 1),
    WALD: ("passage", "inverse_gaussian", -0.5),
}
twins = pytest.mark.parametrize("family", TWINS, ids=repr)


def both_fits(family, **options):
    response, twin, factor = TWINS[family]
    return *(bg.fit(f"{response} ~ z + g", DATA, kind, seed=1, **options) for kind in (family, twin)), factor


@twins
def test_the_mathematics_is_derived(family):
    twin, mu = bg.families.get(TWINS[family][1]), np.array([1e-6, 0.3, 2, 1e6])
    theta = twin.theta(mu)
    assert_allclose(family.canonical_link(mu), theta, rtol=1e-12)
    assert_allclose(family.mean(theta), mu, rtol=1e-12)
    assert_allclose(family.variance(theta, 0.5), twin.variance(theta, 0.5), rtol=1e-12)
    assert_allclose(family.c([1, 4]), twin.c([1, 4]), rtol=1e-12)
    assert family.constrained == twin.constrained


@twins
@pytest.mark.parametrize(
    "options",
    [
        {"method": "mle"},
        {"method": "mle", "weights": "w", "frequency": "trials"},
        {"method": "mle", "optimizer": "gradient"},
        {"method": "mle", "optimizer": "sgd"},
    ],
)
def test_the_mle_is_the_built_in_familys(family, options):
    own, twin, factor = both_fits(family, **options)
    assert_allclose(own.coef, factor * twin.coef, atol=1e-6)
    assert_allclose(own.se, abs(factor) * twin.se, rtol=1e-5)
    assert_allclose([own.deviance, own.dispersion], [twin.deviance, twin.dispersion], rtol=1e-6)
    assert_allclose(own.predict(DATA), twin.predict(DATA), rtol=1e-5)


@pytest.mark.parametrize("family", [POISSON, GAMMA], ids=repr)
@pytest.mark.parametrize("prior", [None, bg.Ridge(0.1), bg.Lasso(0.02)])
def test_the_map_is_the_built_in_familys(family, prior):
    if prior is None and family is POISSON:  # the default is narrower under a link that is known to be the log
        prior = bg.Normal(0, 1)
    own, twin, factor = both_fits(family, method="map", prior=prior)
    assert_allclose(own.coef, factor * twin.coef, atol=1e-3)


@pytest.mark.parametrize("family", [POISSON, GAMMA], ids=repr)
def test_the_posterior_is_the_built_in_familys(family):
    own, twin, factor = both_fits(family)
    assert (np.abs(own.coef - factor * twin.coef) < 0.12 * twin.se).all()
    assert_allclose(own.se, twin.se, rtol=0.08)
    assert_allclose(own.predictive(DATA[:2]).interval(0.8), twin.predictive(DATA[:2]).interval(0.8), rtol=0.02)


@twins
@pytest.mark.parametrize("phi", [1e-4, 0.3, 5])
def test_the_cdf_and_draws_come_from_the_density(family, phi):
    twin, mu = bg.families.get(TWINS[family][1]), np.resize([0.2, 3, 40 if family is WALD else 900], 3000)
    aux = np.full(family.aux_size, np.log(phi))
    draws = Observations(family.sample(np.random.default_rng(0), family.theta(mu), aux))
    exact = twin.cdf(draws, twin.link(mu), aux)
    assert_allclose(family.cdf(draws, family.theta(mu), aux), exact, atol=1e-4)
    uniform = np.random.default_rng(0).random(len(mu))
    if family.discrete:
        assert_allclose(draws.y, stats.poisson.ppf(uniform, mu))
    else:
        assert_allclose(exact, uniform, atol=1e-4)
    assert_allclose(family.cdf(Observations(np.array([-np.inf, np.inf])), family.theta([1, 1]), aux), [0, 1])


@pytest.mark.parametrize("method", ["mle", "map", "mcmc"])
def test_the_geometric_fits_predicts_and_pickles(method):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 1, 500)
    data = {"x": x, "y": rng.geometric(1 - np.exp(-1 + 0.7 * x)) - 1}
    fit = pickle.loads(pickle.dumps(bg.fit("y ~ x", data, GEOMETRIC, method=method, seed=1)))
    assert (np.abs(fit.coef - [-1, 0.7]) < 3 * fit.se).all()
    success = 1 - np.exp(fit.coef["Intercept"] + fit.coef["x"] * x)
    assert fit.loglik == pytest.approx(stats.geom.logpmf(data["y"] + 1, success).sum())
    assert_allclose(fit.predict(), 1 / success - 1, rtol=0.02)
    assert fit.predictive({"x": x[:1]}).cdf(2).item() == pytest.approx(stats.geom.cdf(3, success[0]), abs=0.005)
    with pytest.warns(bg.BayesGLMWarning, match="undefined"):
        assert fit.predict({"x": [3.0]}).isna().all()


@pytest.mark.parametrize("family", [POISSON, GAMMA], ids=repr)
def test_the_pymc_model_is_the_fast_density(family):
    assert_density_is_pymcs(f"{TWINS[family][0]} ~ z", DATA, family, weights="w")


def test_a_cumulant_holds_only_where_it_is_convex():
    """log cos θ is defined again every 2π, but the hyperbolic secant family ends at ±π/2."""
    family = from_cumulant(
        "secant",
        lambda theta: -pt.log(pt.cos(theta)),
        lambda y, phi: -pt.log(2 * pt.cosh(np.pi * y / 2)),
        support="real",
    )
    assert_allclose(family.theta([-1e6, -2, 0.5, 40]), np.arctan([-1e6, -2, 0.5, 40]), rtol=1e-12)
    assert np.isnan([family.b(2 * np.pi), family.mean(2 * np.pi)]).all()


def test_a_response_that_c_rules_out_is_named():
    positive = from_cumulant(
        "truncated",
        lambda theta: pt.log(pt.expm1(pt.exp(theta))),
        lambda y, phi: pt.switch(y > 0, -pt.gammaln(y + 1), -np.inf),
        support="counts",
    )
    assert bg.fit("w ~ 1", DATA, positive, method="mle").predict().iloc[0] == pytest.approx(DATA.w.mean())
    with pytest.raises(bg.BayesGLMError, match="'count' holds '0'"):
        bg.fit("count ~ x", DATA, positive)


def test_it_displays_its_formulas():
    latex = GAMMA._repr_latex_()
    assert r"b(\theta) &= -\operatorname{log}\left(-\theta\right)" in latex
    assert r"- \log\Gamma\left(\frac{1}{\phi}\right)" in latex
    assert r"\log\left(1 + \left(-e^{\theta}\right)\right)" in GEOMETRIC._repr_latex_()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"c": lambda y, phi: 0}, "not 1"),
        ({"support": "real"}, "not 1"),
        ({"dispersion": True}, "not 1"),
        ({"b": lambda theta: -pt.exp(theta)}, "convex"),
        ({"b": lambda theta: 3}, "convex"),
        ({"b": math.exp}, "pytensor.tensor"),
        ({"c": lambda y: y}, r"c\(y, phi\)"),
        ({"b": lambda theta: pt.stack([theta, theta]).sum()}, "element-wise"),
        ({"support": "integers"}, "support must be"),
        ({"name": None}, "name"),
    ],
)
def test_a_slip_in_the_definition_is_named(changes, message):
    right = {"name": "mine", "b": pt.exp, "c": lambda y, phi: -pt.gammaln(y + 1), "support": "counts"}
    with pytest.raises(bg.BayesGLMError, match=message):
        from_cumulant(**(right | changes))
