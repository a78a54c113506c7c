"""The default prior is weak, proper, and indifferent to how the predictors and the response are coded.

The mode stands in for the posterior: it is exact, and moves with the prior just as the posterior does.
"""

import numpy as np
import pandas as pd
import pytest
from densities import problem_for
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats
from simulation import MODELS, fit_family, simulate

import bayesglm as bg

DATA = simulate(45)  # few enough rows that the prior matters
sizes = st.floats(-6, 6).map(lambda power: 10**power)


def predicted(name, data=DATA, terms="x + z + g", **options):
    return fit_family(name, data, terms, **({"method": "map"} | options)).predict()


def covariance(terms, data=DATA, **options):
    factor = problem_for(f"hit ~ {terms}", data, "bernoulli", **options).model.priors.slopes[-1].prior.cholesky
    return factor @ factor.T


def test_the_prior_matters_enough_for_these_tests_to_see_it():
    assert np.abs(predicted("bernoulli") - predicted("bernoulli", method="mle")).max() > 1e-3


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(
    ("terms", "recoded"),
    [
        ("x + z + g", "I(1000 * x - 7) + I(z / 1e4 + x) + g"),
        ("x + g", "x + backwards"),
        ("x * g", "x * backwards"),
        ("poly(x, 2)", "year + I(year^2)"),
    ],
)
def test_recoding_predictors_changes_no_prediction(name, terms, recoded):
    data = DATA.assign(backwards=pd.Categorical(DATA.g, list("cba")), year=2000 + 5 * DATA.x)
    assert_allclose(predicted(name, data, recoded), predicted(name, data, terms), rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("name", [name for name in MODELS if name not in ("ordinal", "cox")])
def test_cell_means_are_the_same_model_as_an_intercept(name):
    assert_allclose(predicted(name, terms="0 + g + x"), predicted(name, terms="g + x"), rtol=1e-5, atol=1e-7)


@settings(max_examples=15)
@given(size=sizes, shift=st.floats(-1e3, 1e3))
def test_a_gaussian_responses_units_do_not_matter(size, shift):
    found = predicted("gaussian", DATA.assign(real=size * (DATA.real + shift)))
    assert_allclose(found / size - shift, predicted("gaussian"), atol=1e-6)


@pytest.mark.parametrize(
    ("name", "link"),
    [("gamma", "inverse"), ("gamma", "log"), ("inverse_gaussian", "inverse_squared"), ("tweedie", "log")],
)
@settings(max_examples=6)
@given(size=sizes)
def test_a_positive_responses_units_do_not_matter(name, link, size):
    response = MODELS[name][0]
    found = predicted(name, DATA.assign(**{response: size * DATA[response]}), "z + g", link=link)
    assert_allclose(found / size, predicted(name, terms="z + g", link=link), rtol=1e-5)


def test_the_units_of_an_exposure_do_not_matter():
    hours, minutes = (predicted("poisson", terms=f"x + offset(log({unit} * trials))") for unit in (1, 60))
    assert_allclose(hours, minutes, rtol=1e-5)


def test_the_order_of_classes_does_not_matter():
    rotated = predicted("categorical", DATA.assign(choice=pd.Categorical(DATA.choice, ["train", "bus", "car"])))
    assert_allclose(rotated[["bus", "car", "train"]], predicted("categorical"), rtol=1e-5)
    assert_allclose(1 - predicted("bernoulli", DATA.assign(hit=1 - DATA.hit)), predicted("bernoulli"), rtol=1e-5)
    reversed_grades = predicted("ordinal", DATA.assign(grade=3 - DATA.grade))
    assert_allclose(reversed_grades.iloc[:, ::-1], predicted("ordinal"), rtol=1e-5)


def test_slopes_have_a_g_prior():
    assert_allclose(covariance("x + z"), np.linalg.inv(np.cov(DATA[["x", "z"]].T, ddof=0)))


def test_terms_left_unnamed_keep_their_marginal_prior():
    assert_allclose(covariance("x + z + g", prior={"x": bg.Normal(0, 9)}), covariance("x + z + g")[1:, 1:])


def test_every_level_counts_equally():
    lopsided = DATA.assign(g=["a"] * 40 + ["b"] * 4 + ["c"])
    assert_allclose(covariance("g", lopsided), covariance("g"))


def test_a_rare_level_with_no_events_stays_within_reach():
    data = simulate(1000)
    data.loc[:4, ["g", "hit"]] = "rare", 0
    assert -9 < fit_family("bernoulli", data).coef["g[T.rare]"] < -2


@pytest.mark.parametrize("name", MODELS)
def test_it_is_weak(name):
    data = simulate(300)
    mode, mle = (fit_family(name, data, method=method) for method in ("map", "mle"))
    # A discrete response's slopes are shrunk on purpose, by at most the documented half of a standard error.
    assert (np.abs(mode.coef - mle.coef) < (0.5 if mle.family.discrete else 0.1) * mle.se).all()


def test_it_does_not_fight_a_large_shape_or_a_nearly_poisson_count():
    rng = np.random.default_rng(0)
    x = rng.normal(size=400)
    data = {"x": x, "size": rng.gamma(500, np.exp(x) / 500), "clumped": rng.poisson(np.exp(3 + x / 2))}
    assert fit_family("gamma", data, "x").params["shape"] == pytest.approx(500, rel=0.2)
    assert fit_family("negative_binomial", data, "x").draws["theta"].median() > 100


def test_it_is_proper_under_separation():
    fit = fit_family("bernoulli", DATA.assign(hit=DATA.x > 0), "x")
    x, share = DATA.x.to_numpy(), (DATA.x > 0).mean()
    slope, cut = np.geomspace(0.3, 3000, 500)[:, None], np.linspace(-1, 1, 801)
    log_likelihood = -np.logaddexp(0, -np.sign(x) * slope[..., None] * (x - cut[:, None])).sum(axis=-1)
    prior = stats.t.pdf(slope * x.std(), 3) * stats.t.pdf(slope * (x.mean() - cut), 3, special.logit(share), 2.5)
    mass = np.cumsum((np.exp(log_likelihood) * prior * slope**2).sum(axis=1))
    assert fit.draws["x"].median() == pytest.approx(slope[np.searchsorted(mass, mass[-1] / 2), 0], rel=0.12)


def test_it_is_printed_with_the_fit():
    text = str(fit_family("gaussian", DATA, method="map"))
    assert "C⁻¹" in text
    assert "sigma ~ Exponential" in text


@pytest.mark.parametrize(("terms", "rows"), [("x + I(2 * x)", 45), ("x + z + w", 4), ("x + z + w", 3)])
def test_where_it_is_undefined_the_error_points_to_shrinkage(terms, rows):
    with pytest.raises(bg.BayesGLMError, match=r"Ridge\(\).*Lasso\(\)"):
        fit_family("gaussian", DATA[:rows], terms)
