"""Links, and the likelihoods built on them, keep their digits far into the tails. The reference is mpmath."""

import mpmath as mp
import numpy as np
import pytest
from family_cases import LINKED
from numpy.testing import assert_allclose
from simulation import fit_family, simulate

import bayesglm as bg
from bayesglm.families import Observations
from bayesglm.families.links import LINKS
from bayesglm.runtime import numerical_work

MEANS = {
    "identity": lambda eta: eta,
    "log": mp.exp,
    "logit": lambda eta: 1 / (1 + mp.exp(-eta)),
    "probit": mp.ncdf,
    "cloglog": lambda eta: -mp.expm1(-mp.exp(eta)),
    "inverse": lambda eta: 1 / eta,
    "inverse_squared": lambda eta: 1 / mp.sqrt(eta),
    "sqrt": lambda eta: eta**2,
}
COMPLEMENTS = {
    "logit": lambda eta: 1 / (1 + mp.exp(eta)),
    "probit": lambda eta: mp.ncdf(-eta),
    "cloglog": lambda eta: mp.exp(-mp.exp(eta)),
}
TAILS = np.array([-3000, -700, -100, -38, -20, -9, -2, 0.1, 3, 6, 9, 20, 38, 100, 700, 3000])
NO_AUX = np.zeros(0)
probability_links = pytest.mark.parametrize("name", COMPLEMENTS)


@pytest.fixture(autouse=True)
def precise():
    with numerical_work(), mp.workdps(40):
        yield


def exactly(function, points, order=0):
    return np.array([float(mp.diff(function, mp.mpf(point), order)) for point in points])


def log_chance(name, y):
    """Of a success or a failure, from whichever tail is the smaller."""
    own, other = (MEANS[name], COMPLEMENTS[name]) if y else (COMPLEMENTS[name], MEANS[name])
    return lambda eta: mp.log(own(eta)) if own(eta) < 0.5 else mp.log1p(-other(eta))


def within_range(name, points):
    """exp(−exp(η)) is beyond even mpmath's patience further out."""
    return points[points <= 38] if name == "cloglog" else points


@pytest.mark.parametrize("name", LINKS)
def test_a_link_its_inverse_and_their_derivatives(name):
    link, mean = LINKS[name], MEANS[name]
    eta = np.array([-25, -6, -1, 0.3, 2]) if link.unitless else np.array([1e-8, 0.3, 2, 1e8])
    assert_allclose(link.mean(eta), exactly(mean, eta), rtol=1e-12)
    assert_allclose(link(link.mean(eta)), eta, rtol=1e-10)
    assert_allclose(link.slope(eta), exactly(mean, eta, 1), rtol=1e-12)
    assert_allclose(link.bend(eta), exactly(mean, eta, 2) / exactly(mean, eta, 1), rtol=1e-12, atol=1e-25)


@probability_links
@pytest.mark.parametrize("y", [0, 1])
def test_the_binary_likelihood_in_the_tails(name, y):
    family, eta = LINKED[f"bernoulli-{name}"], within_range(name, TAILS)
    ys, exact = np.full(len(eta), float(y)), log_chance(name, y)
    assert_allclose(family.kernel(ys, eta, NO_AUX), exactly(exact, eta), rtol=1e-12, atol=1e-300)
    assert_allclose(family.score(ys, eta, NO_AUX), exactly(exact, eta, 1), rtol=1e-11, atol=1e-15)
    assert_allclose(family.information(ys, eta, NO_AUX), -exactly(exact, eta, 2), rtol=1e-8, atol=1e-14)


@probability_links
def test_a_certain_row_adds_nothing(name):
    family, y, eta = LINKED[f"binomial-{name}"], np.array([0.0, 1, 0, 1]), np.array([-800, 800, -1e12, 1e12])
    for part in (family.kernel, family.score, family.information):
        assert_allclose(part(y, eta, NO_AUX), 0, atol=1e-300)
    assert_allclose(family.information(y, eta, NO_AUX, expected=True), 0, atol=1e-300)


@probability_links
@pytest.mark.parametrize("y", [0, 1, 3])
def test_the_ordinal_likelihood_in_the_tails(name, y):
    family, aux, eta = LINKED[f"ordinal-{name}"], np.zeros(2), -within_range(name, TAILS[1:-1])
    cutpoints = [-1, 0, 1]

    def exact(at):
        if y in (0, 3):
            return log_chance(name, y == 0)(cutpoints[min(y, 2)] - at)
        tail = MEANS[name] if at > 0 else COMPLEMENTS[name]
        return mp.log(abs(tail(cutpoints[y] - at) - tail(cutpoints[y - 1] - at)))

    ys = np.full(len(eta), y)
    assert_allclose(family.kernel(ys, eta, aux), exactly(exact, eta), rtol=1e-11, atol=1e-300)
    assert_allclose(family.expectation(eta, aux)[y], np.exp(exactly(exact, eta)), rtol=1e-11, atol=1e-300)
    near = np.abs(family.kernel(ys, eta, aux)) < 1e6  # the score's relative error is ε times the log probability
    assert_allclose(family.score(ys, eta, aux)[near], exactly(exact, eta[near], 1), rtol=1e-9, atol=1e-15)


def test_the_softmax_does_not_overflow():
    family, eta = LINKED["categorical-logit"], np.array([[900.0], [-900], [899]])
    chances = family.expectation(eta, NO_AUX)[:, 0]
    assert_allclose(chances, [0, 1 / (1 + np.exp(-1)), 0, 1 / (1 + np.e)])
    assert family.kernel(np.eye(4)[:, [2]], eta, NO_AUX) == pytest.approx(-1800 + np.log(chances[1]))


@probability_links
@pytest.mark.parametrize("family", ["bernoulli", "ordinal"])
def test_a_far_outlier_on_the_right_side_changes_no_estimate(family, name):
    data = simulate()
    extended = data.iloc[[*range(len(data)), 0, 0]].reset_index(drop=True)
    extended.loc[len(data) :, ["x", "hit", "grade"]] = [[1e4, 1, 3], [-1e4, 0, 0]]
    plain, found = (fit_family(family, rows, link=name, method="mle") for rows in (data, extended))
    assert_allclose(found.params, plain.params, atol=1e-6)
    assert_allclose(found.se, plain.se, rtol=1e-5)


@probability_links
@pytest.mark.parametrize("kind", ["bernoulli", "binomial", "ordinal"])
def test_the_pymc_model_keeps_the_tails_too(kind, name):
    import pymc as pm
    import pytensor
    import pytensor.tensor as pt
    from pytensor.compile import Mode

    family = LINKED[f"{kind}-{name}"]
    # PyMC's Categorical takes probabilities, so an ordinal model's reach is that of a double, and not of its log.
    points = np.tile([-5, -3, 0.5, 12, 20] if family.ordered else [-600, -12, 0.5, 12, 600], 3)
    aux = np.zeros(2 * family.ordered)
    y = np.repeat({"bernoulli": [0.0, 1, 1], "binomial": [0, 0.5, 1], "ordinal": [0, 1, 3]}[kind], 5)
    observed, eta = Observations(y, np.full(15, 4.0) if family.has_trials else None), pt.vector(shape=(15,))
    distribution, arguments = family.pymc(pm, eta, {"gaps": pt.as_tensor(np.exp(aux))}, observed)
    with pm.Model() as model:
        distribution("y", **arguments, observed=family.as_observed(observed))
    logp = model.logp(sum=False)[0]
    mode = Mode("py", "fast_run").excluding("fusion", "inplace", "cxx_only")
    value, gradient = pytensor.function([eta], [logp, pt.grad(logp.sum(), eta)], mode=mode)(points)
    assert_allclose(value, family.log_density(observed, points, aux), rtol=1e-9, atol=1e-12)
    assert_allclose(gradient, family.score(y, points, aux) * (4 if family.has_trials else 1), rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize(("link", "message"), [("logit", "does not suit"), ("lgo", "not a known link"), (3, "known")])
def test_a_wrong_link_is_named(link, message):
    with pytest.raises(bg.BayesGLMError, match=message):
        bg.families.get("poisson", link)
