"""One suite for every built-in family and each of its links."""

import pickle
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from family_cases import FAMILIES, LINKED, case_for, every_family, every_link, of_exponential_form
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate
from simulation import MODELS, fit_family, simulate

import bayesglm as bg
from bayesglm.families import Observations
from bayesglm.families.saturation import SaturatedBySearch
from bayesglm.families.zeros import WithZeros
from bayesglm.runtime import numerical_work

DATA = simulate()


@pytest.fixture
def quiet():
    """As the package calls the likelihood: NaN and −∞ mark impossible parameters."""
    with numerical_work():
        yield


pytestmark = pytest.mark.usefixtures("quiet")


def slope(function, x, direction=1.0, step=1e-5):
    return (function(x + step * direction) - function(x - step * direction)) / (2 * step)


def by_predictor(family, function, eta):
    """The derivative of a function of each row's predictor, or of each of them along a new first axis."""
    if not family.predictor_names:
        return slope(function, eta)
    return np.array([slope(function, eta, unit[:, None]) for unit in np.eye(len(eta))])


def test_the_suites_cover_every_built_in_family():
    assert set(MODELS) == set(bg.families.BUILT_IN)


@every_link
def test_derivatives(family):
    case = case_for(family, weighted=True)
    observed, y, eta, aux = case.observed, case.observed.y, case.eta, case.aux
    score = by_predictor(family, lambda at: family.kernel(y, at, aux), eta)
    assert_allclose(family.score(y, eta, aux), score, rtol=1e-6, atol=1e-7)
    bend = by_predictor(family, lambda at: family.score(y, at, aux), eta)
    assert_allclose(family.information(y, eta, aux), -bend, rtol=1e-6, atol=1e-6)
    in_aux = [slope(lambda at: family.kernel_sum(observed, eta.copy(), at), aux, unit) for unit in np.eye(len(aux))]
    assert_allclose(family.aux_score(observed, eta, aux), in_aux, rtol=1e-6, atol=1e-7)


@of_exponential_form(LINKED)
def test_expected_information_is_the_information_at_the_mean(family):
    case = case_for(family)
    at = case.observed.y if family.ordered else family.expectation(case.eta, case.aux)
    expected = family.information(case.observed.y, case.eta, case.aux, expected=True)
    assert_allclose(expected, family.information(at, case.eta, case.aux), rtol=1e-10)


@every_link
@pytest.mark.parametrize("stretch", [1, -1, 9, 60])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_fast_sum_is_the_sum_of_kernels(family, stretch, weighted):
    case = case_for(family, 3003, weighted=weighted)
    eta, aux = np.array([case.eta, case.eta * stretch]), np.array([case.aux, case.aux + 0.3])
    each = [family.weighted_kernel(case.observed, *at).sum() for at in zip(eta, aux, strict=True)]
    assert_allclose(family.kernel_sum(case.observed, eta.copy(), aux), each, rtol=1e-11)


@pytest.mark.parametrize("family", [f for f in LINKED.values() if f.allows_single_precision], ids=repr)
@pytest.mark.parametrize("stretch", [1, 9, 100])
@pytest.mark.parametrize("shift", [0, -6])
def test_the_fast_sum_holds_in_single_precision(family, stretch, shift):
    case = case_for(family, rows=300)
    eta = np.repeat(case.eta[None], 8, axis=0) * (stretch if family.link.name in ("log", "logit") else 1)
    aux, (y, trials) = np.tile(case.aux + shift, (8, 1)), (case.observed.y, case.observed.trials)
    y = y.astype(np.float32) if y.dtype.kind == "f" else y
    single = Observations(y, None if trials is None else trials.astype(np.float32))
    expected = family.kernel_sum(case.observed, eta.copy(), aux)
    usable = np.abs(expected) < 1e30
    assert_allclose(family.kernel_sum(single, eta.astype(np.float32), aux)[usable], expected[usable], rtol=1e-4)


@every_link
@pytest.mark.parametrize("weighted", [False, True])
def test_the_density_is_pymcs(family, weighted):
    import pymc as pm
    from pytensor.compile import Mode

    case = case_for(family, weighted=weighted)
    parts = np.split(case.aux, len(family.parameters)) if family.parameters else []
    own = {p.name: pm.math.as_tensor(p.value(part)) for p, part in zip(family.parameters, parts, strict=True)}
    distribution, arguments = family.pymc(pm, pm.math.as_tensor(case.eta.T), own, case.observed)
    values = family.as_observed(case.observed)
    with pm.Model():
        theirs = pm.logp(distribution("y", **arguments, observed=values), values).eval(mode=Mode("py", None))
    theirs = theirs * case.observed.weights if weighted and family.weights_repeat else theirs
    assert_allclose(family.log_density(case.observed, case.eta, case.aux), theirs, rtol=1e-9)


@of_exponential_form(FAMILIES)
def test_mean_and_variance_are_the_cumulants_derivatives(family):
    several = family.support == "classes"
    mu = np.array([0.2, 0.3, 0.1])
    theta, phi = family.theta(mu), 0.4 if family.dispersed or family.has_trials else 1.0
    directions = np.eye(3) if several else [1.0]
    assert_allclose(family.mean(theta), mu)
    assert_allclose(np.squeeze([slope(family.b, theta, unit) for unit in directions]), mu, rtol=1e-7)
    second = np.squeeze([slope(family.mean, theta, unit) for unit in directions])
    assert_allclose(family.variance(theta, phi), family.a(phi) * second, rtol=1e-7)
    ratio = family.canonical_link(mu) / theta
    assert_allclose(ratio, ratio[0])


@of_exponential_form(LINKED)
def test_the_density_has_the_exponential_family_form(family):
    case = case_for(family)
    y, mu, options = case.observed.y, family.expectation(case.eta, case.aux), {}
    phi = np.exp(case.aux[0]) if family.dispersed else 1 / case.observed.trials if family.has_trials else 1.0
    if family.name == "negative_binomial":
        options = {"size": np.exp(-case.aux[0])}
    if family.support == "classes":
        y, theta = np.eye(4)[y] if family.ordered else y.T, family.theta(mu[1:].T)
        inner = (family.T(y) * theta).sum(axis=1)
    else:
        theta = family.theta(mu, **options)
        inner = family.T(y) * theta
    form = (inner - family.b(theta, **options)) / family.a(phi) + family.c(y, phi, **options)
    assert_allclose(family.log_density(case.observed, case.eta, case.aux), form, rtol=1e-9)


@every_link
def test_draws_have_the_mean_variance_and_cdf(family):
    case, count = case_for(family, 4, weighted=not family.weights_repeat), 20_000
    precision = case.observed.precision
    many = np.broadcast_to(case.eta, (count, *case.eta.shape))
    draws = family.sample(np.random.default_rng(0), many, np.tile(case.aux, (count, 1)), precision)
    values, mu = family.shares(draws), family.expectation(case.eta, case.aux)
    variance = (
        family.row_variance(case.observed, case.eta, case.aux)
        * family.dispersion(case.aux)
        / (1 if precision is None else precision)
    )
    if family.name == "student_t":  # which gives its squared scale
        variance = variance / (1 - 2 * np.exp(case.aux[1]))
    assert (np.abs(values.mean(axis=0) - mu) < 4.5 * np.sqrt(variance / count)).all()
    squares = (values - mu) ** 2
    assert (np.abs(squares.mean(axis=0) - variance) < 4.5 * squares.std(axis=0) / np.sqrt(count)).all()
    if family.name == "multinomial":
        with pytest.raises(bg.BayesGLMError, match="no cdf"):
            family.cdf(case.observed, case.eta, case.aux)
        return
    codes = [y.argmax(axis=-2) if family.predictor_names else y for y in (draws, case.observed.y)]
    assert_allclose(family.cdf(case.observed, case.eta, case.aux), (codes[0] <= codes[1]).mean(axis=0), atol=0.015)


NUMERIC = [family for family in FAMILIES.values() if not family.levels]


@pytest.mark.parametrize("family", [*NUMERIC, bg.families.Tweedie(1.1), bg.families.Tweedie(1.8)], ids=repr)
@pytest.mark.parametrize("log_phi", [-5, -1, 0.5])
def test_the_cdf_accumulates_the_density(family, log_phi):
    unit = min(family.greatest / 4, 1)
    eta, aux = family.link([2.0 * unit]), np.full(family.aux_size, float(log_phi))

    def density(y):
        return np.exp(family.log_density(Observations(np.atleast_1d(y).astype(float)), eta, aux))

    low, high = family.cdf(Observations(unit * np.array([1.0, 3.0])), eta, aux)
    ends = unit * np.unique(np.clip([1, 3, *getattr(family, "starts", ())], 1, 3))  # smooth between these
    pieces = (integrate.fixed_quad(density, *piece, n=800)[0] for piece in pairwise(ends))
    between = density([2, 3]).sum() if family.discrete else sum(pieces)
    assert high - low == pytest.approx(between, rel=1e-7)
    assert_allclose(
        family.cdf(Observations(np.array([-1e4, 1e4]) ** (5 if family.name == "student_t" else 1)), eta, aux),
        [0, 1],
        atol=1e-7,
    )


@every_link
def test_deviance_is_zero_at_a_perfect_fit_and_positive_elsewhere(family):
    case = case_for(family)
    assert (
        family.saturated_kernel(case.observed.y, case.aux) > family.kernel(case.observed.y, case.eta, case.aux)
    ).all()
    if isinstance(family, SaturatedBySearch):
        # The saturated model also knows that a row above zero is no extra zero.
        aux = np.append(case.aux[:-1], -40) if isinstance(family, WithZeros) else case.aux
        rows, grid = case.observed.take(case.observed.y > 0), np.append(np.linspace(-6, 6, 12001), [-30, 30])[:, None]
        best = np.nanmax(family.log_density(rows, grid + 0 * rows.y, aux), axis=0)
        assert_allclose(family.best_density(rows, case.aux), best, atol=1e-5)
    elif not family.ordered and not family.predictor_names:
        y = np.array([0.25, 0.5]) if family.levels else np.array([1.0, 3.0])
        best = family.saturating(y, case.aux) if family.absorbs_intercept else family.link(y)
        assert_allclose(family.saturated_kernel(y, case.aux), family.kernel(y, best, case.aux), atol=1e-12)


@pytest.mark.parametrize("method", ["mle", "map"])
@pytest.mark.parametrize("name", MODELS)
def test_unit_weights_change_nothing_and_frequency_is_repetition(name, method):
    ones = np.ones(len(DATA))
    for first, second in [
        (fit_family(name, DATA, method=method, weights=ones), fit_family(name, DATA, method=method)),
        (
            fit_family(name, DATA, method=method, frequency="w"),
            fit_family(name, DATA.loc[DATA.index.repeat(DATA.w)], method=method),
        ),
    ]:
        assert_allclose(first.params, second.params, rtol=1e-6)
        assert_allclose(first.se, second.se, rtol=1e-5)
        assert_allclose([first.nobs, first.deviance, first.aic], [second.nobs, second.deviance, second.aic], rtol=1e-7)


@pytest.mark.parametrize("name", MODELS)
def test_an_offset_stands_for_a_known_coefficient(name):
    plain, moved = (fit_family(name, DATA, terms, method="mle") for terms in ("x + z", "x + z + offset(0.3 * x)"))
    assert_allclose(moved.coef + 0.3 * moved.coef.index.str.endswith("x"), plain.coef, atol=1e-6)
    assert_allclose(moved.predict(DATA), plain.predict(DATA), rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "link"), [("gamma", "inverse"), ("exponential", "inverse"), ("inverse_gaussian", "inverse_squared")]
)
def test_a_constraining_default_link_never_gives_a_negative_or_wild_mean(name, link):
    rng = np.random.default_rng(0)
    family, x = FAMILIES[name], rng.uniform(0, 1, 300)
    data = pd.DataFrame({"x": x, "y": family.sample(rng, 2 - 1.6 * x, np.full(family.aux_size, -2.0))})
    for method in ("mle", "map", "mcmc"):
        fit = bg.fit("y ~ x", data, name, method=method, seed=1)
        assert fit.family.link.name == link
        assert (np.abs(fit.coef - [2, -1.6]) < 4 * fit.se).all()
        assert (fit.predict(data) > 0).all()
        with pytest.warns(bg.BayesGLMWarning, match="link=.log."):
            beyond = fit.predict({"x": np.linspace(1, 2, 8000)})
        assert np.isnan(beyond.iloc[-1])
        assert beyond.dropna().min() > 0
    # Short of the edge, a posterior mean changes smoothly: no single draw near the pole dominates it.
    assert np.abs(np.diff(np.log(beyond.dropna()))).max() < 0.02


@pytest.mark.parametrize("family", [family for family in LINKED.values() if family.constrained], ids=repr)
def test_an_invalid_predictor_has_no_mean_and_no_density(family):
    case = case_for(family)
    eta = np.full(12, 1.5 if family.levels else -0.5)
    assert np.isnan(family.expectation(eta, case.aux)).all()
    assert np.isnan(family.kernel(case.observed.y, eta, case.aux)).all()
    assert np.isnan(family.kernel_sum(case.observed, eta.copy(), case.aux))


def has_bound(family):
    case = case_for(family)
    return family.third_derivative_bound(case.observed.y, case.eta) is not None


BOUNDED = [family for family in LINKED.values() if has_bound(family)]
BOUNDED += [bg.families.Tweedie(1.05), bg.families.Tweedie(1.95)]
RESPONSES = {
    "real": st.floats(-100, 100),
    "positive": st.floats(1e-3, 1e3),
    "nonnegative": st.floats(0, 1e3),
    "counts": st.integers(0, 1000).map(float),
    "binary": st.sampled_from([0.0, 1.0]) | st.floats(0, 1),
}


@pytest.mark.parametrize("family", BOUNDED, ids=repr)
@settings(max_examples=60)
@given(data=st.data(), centre=st.floats(-15, 15))
def test_the_third_derivative_bound_holds_at_every_distance(family, data, centre):
    moves, aux = np.linspace(-8, 8, 321), np.zeros(family.aux_size)
    y, at = np.full(len(moves), data.draw(RESPONSES[family.support])), np.full(len(moves), centre)
    size, growth = family.third_derivative_bound(y, at)
    bound, curvature = size * np.exp(growth * np.abs(moves)), family.information(y, at, aux)
    third = slope(lambda eta: family.information(y, eta, aux), at + moves, step=1e-4)
    assert (np.abs(third) <= bound * (1 + 1e-6)).all()
    # What the subsampling sampler relies on: the remainder after two terms of Taylor's series.
    start, end = family.kernel(y, at, aux), family.kernel(y, at + moves, aux)
    remainder = end - start - family.score(y, at, aux) * moves + curvature * moves**2 / 2
    assert (np.abs(remainder) <= bound * np.abs(moves) ** 3 / 6 + 1e-13 * (1 + np.abs(start) + np.abs(end))).all()


def test_the_families_that_subsampling_promises_have_bounds():
    names = ("bernoulli-logit", "bernoulli-probit", "bernoulli-cloglog", "poisson-log", "gamma-log")
    assert {LINKED[name] for name in names} < {*BOUNDED}


@of_exponential_form(LINKED)
def test_a_family_displays_as_formulas(family):
    from matplotlib.mathtext import MathTextParser

    latex = family._repr_latex_()
    rows = dict(row.split(" &= ") for row in latex.split("{aligned}")[1].removesuffix(r"\end").split(r" \\ "))
    assert {"T(y)", r"a(\phi)", r"b(\theta)", r"c(y, \phi)", r"\mu", r"\operatorname{Var} y"} < set(rows)
    assert family.link.latex in latex or family.support == "classes"
    if family == FAMILIES[family.name]:
        for formula in rows.values():
            MathTextParser("path").parse(f"${formula}$")


@every_family
def test_a_family_is_a_plain_value(family):
    assert pickle.loads(pickle.dumps(family)) == family == replace(family)
    assert family.name in repr(family)
    with pytest.raises(AttributeError):
        family.levels = ()


@pytest.mark.parametrize("power", [1, 2, 0.5, np.nan, "1.5"])
def test_a_tweedie_power_lies_between_one_and_two(power):
    with pytest.raises(bg.BayesGLMError, match="between 1"):
        bg.families.Tweedie(power)
