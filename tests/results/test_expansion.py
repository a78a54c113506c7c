"""Many rows are served by polynomials, and must get what every draw would give them."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import special
from simulation import fit_family, simulate

from bayesglm.checks.expanded_loo import loo_shortcut
from bayesglm.checks.loo import LeftOut
from bayesglm.checks.psis import leave_one_out
from bayesglm.inference.pareto import tail_length
from bayesglm.results.expansion import mean_shortcut
from bayesglm.results.predictors import Predictors, posterior_mean
from bayesglm.runtime import numerical_work

DATA = simulate(3000, seed=4)
DATA = DATA.assign(year=2000 + DATA["z"], rare=np.arange(len(DATA)) % 300 == 0)
FORMULA = "x + year + rare + offset(z / 9)"


@pytest.fixture(scope="module", params=["bernoulli", "binomial", "poisson", "gamma", "zero_inflated_poisson"])
def fit(request):
    return fit_family(request.param, DATA, FORMULA, draws=250, frequency="w")


def rows_left_to_the_draws(shortcut, rows, shape):
    counts = []

    def exactly(block):
        counts.append(len(block))
        return np.zeros((*shape, len(block)))

    with numerical_work():
        shortcut(exactly, rows.whole())
    return sum(counts)


def test_means_are_those_of_the_draws(fit):
    result = fit._result
    family, parameters, rows = result.family, result.estimate.parameters, result.design.rows
    with numerical_work():
        draws = Predictors(parameters, rows).collect(lambda _, eta: family.expectation(eta, parameters.aux))
    assert np.abs((fit.predict(DATA) - draws.mean(axis=0)) / draws.std(axis=0)).max() < 1e-5
    assert rows_left_to_the_draws(mean_shortcut(family, parameters, rows), rows, ()) < 100


def test_intervals_do_not_depend_on_how_many_rows_are_asked_for(fit):
    np.testing.assert_allclose(fit.predictive(DATA).interval()[:400], fit.predictive(DATA[:400]).interval(), rtol=1e-6)


def test_loo_is_that_of_the_draws(fit):
    result = fit._result
    family, estimate, rows = result.family, result.estimate, result.design.rows
    parameters, tail = estimate.parameters, tail_length(1000, estimate.convergence.ess_bulk.mean() / 1000)
    with numerical_work():
        logs = Predictors(parameters, rows).collect(
            lambda tile, eta: family.log_density(tile.observed, eta, parameters.aux)
        )
        found, (elpd, pareto_k, effective) = LeftOut.of(family, estimate, rows), leave_one_out(logs, tail)
    np.testing.assert_allclose(found.elpd, elpd, atol=1e-6, rtol=0)
    np.testing.assert_allclose(found.parameters, effective, atol=1e-6, rtol=0)
    np.testing.assert_allclose(found.pareto_k, pareto_k, atol=2e-3, rtol=0)
    np.testing.assert_array_equal(found.frequency, DATA["w"])
    assert rows_left_to_the_draws(loo_shortcut(family, parameters, rows, tail), rows, (4,)) < len(DATA) / 2


def test_far_rows_and_far_draws_are_left_to_the_draws():
    result = fit_family("bernoulli", DATA, "x", draws=250)._result
    coef = result.estimate.parameters.coef.copy()
    coef[0, 1] += 5
    new = DATA.assign(x=DATA["x"] * np.geomspace(1e-3, 1e3, len(DATA)))
    for parameters in (result.estimate.parameters, replace(result.estimate.parameters, coef=coef)):
        with numerical_work():
            found = posterior_mean(result.family, parameters, result.rows(new).rows)
        expected = special.expit(parameters.coef @ [np.ones(len(new)), new["x"]]).mean(axis=0)
        np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-300)
