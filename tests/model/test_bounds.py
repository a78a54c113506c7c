"""Priors with bounds, penalties on some terms, and `update`, on simulated rows."""

import numpy as np
import pandas as pd
import pytest
from densities import assert_density_is_pymcs, problem_for
from numpy.testing import assert_allclose
from scipy import integrate, optimize, special, stats
from simulation import MODELS, simulate
from tables import refused

import bayesglm as bg
from bayesglm.inference.mcmc.chains import Settings
from bayesglm.inference.mcmc.hmc.setup import hmc_without_groups
from bayesglm.inference.mcmc.modes import all_modes
from bayesglm.model.pymc_model import build_pymc_model
from bayesglm.model.unconstrained import Unconstrained
from bayesglm.model.variables import Naming
from bayesglm.runtime import numerical_work

pytestmark = pytest.mark.filterwarnings("ignore:The data contradict")
DATA = simulate(80, group_sd=0.4)
BOUNDED = {
    bg.Normal(0.2, 0.5, upper=0.1): stats.truncnorm(-np.inf, -0.2, 0.2, 0.5),
    bg.Normal(0, 0.1, lower=1): stats.truncnorm(10, np.inf, 0, 0.1),
    bg.StudentT(1, 0, 2, lower=0): stats.halfcauchy(0, 2),
    bg.HalfNormal(0.3): stats.halfnorm(0, 0.3),
    bg.Exponential(5): stats.expon(0, 0.2),
    bg.LogNormal(-1, 0.7): stats.lognorm(0.7, 0, np.exp(-1)),
    bg.Gamma(2, 4): stats.gamma(2, 0, 0.25),
    bg.Beta(2, 3): stats.beta(2, 3),
    bg.Uniform(-0.3, 0.2): stats.uniform(-0.3, 0.5),
}


@pytest.mark.parametrize("prior", BOUNDED, ids=str)
def test_both_samplers_draw_the_exact_posterior(prior):
    peer, levels = BOUNDED[prior], np.array([0.1, 0.5, 0.9])
    assert_allclose(prior.quantile(levels), peer.ppf(levels))
    assert_allclose(prior.logpdf(peer.ppf(levels)), peer.logpdf(peer.ppf(levels)))
    grid = np.linspace(peer.ppf(1e-9), min(peer.ppf(1 - 1e-9), 4), 4001)
    density = peer.pdf(grid) * special.expit(np.outer(grid, DATA.x * (2 * DATA.hit - 1))).prod(axis=1)
    cdf = integrate.cumulative_trapezoid(density, grid, initial=0)
    fit = bg.fit("hit ~ 0 + x", DATA, "bernoulli", prior=prior, seed=1)
    problem = problem_for("hit ~ 0 + x", DATA, "bernoulli", prior=prior)
    with numerical_work():
        hmc = hmc_without_groups(problem, all_modes(problem), Settings(10, 4, np.random.default_rng(0)))
        by_hmc = hmc.parameters(hmc.run(1500, 3)["x"].reshape(6000, -1)).coef[:, 0]
    assert fit.algorithm == "independence Metropolis"
    for draws in (fit.draws["x"], by_hmc):
        assert stats.kstest(draws, lambda x: np.interp(x, grid, cdf / cdf[-1])).statistic < 0.04


def test_the_density_is_pymcs_with_its_constant():
    import pytensor
    from pymc.model.transform.conditioning import remove_value_transforms
    from pytensor.compile import Mode

    for prior in BOUNDED:
        fit = bg.fit("real ~ x", DATA, prior=prior, intercept_prior=bg.Uniform(-9, 9), dispersion=1, seed=1)
        draws, model = fit._estimate.parameters.take(slice(1)), build_pymc_model(fit._model, fit._design)
        model, space = remove_value_transforms(model), Unconstrained(fit._model, draws)
        logp = pytensor.function(model.value_vars, model.logp(model.free_RVs), mode=Mode("py", None))
        named = Naming(fit._model).variables(draws)
        theirs = logp(*(np.asarray(named[each.name][1][0]) for each in model.value_vars))
        assert_allclose(space.parameters(space.vectors(draws))[1], theirs, atol=1e-6)


@pytest.mark.parametrize("name", ["gaussian", "poisson", "categorical"])
def test_penalties_by_term_have_pymcs_density(name):
    response, arguments = MODELS[name]
    prior = {"x": bg.ElasticNet(0.2, standardize=True), "g": bg.ElasticNet(0.1, 0.3)}
    assert_density_is_pymcs(f"{response} ~ x + z + g", DATA, prior=prior, **arguments)


def test_the_map_is_bounded_least_squares():
    rng = np.random.default_rng(0)
    x = (rng.normal(size=(60, 6)) + rng.normal(size=(60, 1))) * [1, 100, 1, 1, 0.1, 1] + 50
    data = pd.DataFrame(x).add_prefix("x").assign(y=x @ [1, -0.01, 0.2, -1, 3, 0] + rng.normal(size=60))
    fit = bg.fit("y ~ .", data, method="map", prior=bg.Uniform(0, 0.5), intercept_prior=bg.Flat(), dispersion=1)
    expected = optimize.lsq_linear(x - x.mean(axis=0), data.y - data.y.mean(), (0, 0.5), "bvls").x
    assert_allclose(fit.coef[1:], expected, atol=1e-6)
    held = np.isin(expected, [0, 0.5])
    assert held.sum() > 2 and (fit.coef[1:][held] == expected[held]).all() and (fit.se[1:].isna() == held).all()
    assert "lies on a bound" in str(fit)


def test_a_multilevel_map_on_a_bound_is_that_of_an_offset():
    options = {"family": "poisson", "method": "map", "intercept_prior": bg.Flat(), "group_prior": bg.HalfNormal(1)}
    held = bg.fit("count ~ x + z + (1|clinic)", DATA, prior={"x": bg.Uniform(1, 2), "z": bg.Normal()}, **options)
    fixed = bg.fit("count ~ offset(x) + z + (1|clinic)", DATA, prior=bg.Normal(), **options)
    assert held.coef["x"] == 1
    assert_allclose(held.params.drop("x"), fixed.params, atol=2e-3)


@pytest.mark.parametrize("method", ["map", "mcmc"])
@pytest.mark.parametrize("penalty", [bg.Lasso(0.3, standardize=True), bg.Ridge(0.5)], ids=str)
def test_a_penalty_given_to_every_term_is_the_whole_penalty(method, penalty):
    options = {"method": method, "intercept_prior": bg.Flat(), "seed": 1} | (
        {"dispersion": 1} if method == "mcmc" else {}
    )
    whole = bg.fit("real ~ x + z + g", DATA, prior=penalty, **options)
    by_term = bg.fit("real ~ x + z + g", DATA, prior=dict.fromkeys("xzg", penalty), **options)
    assert_allclose(by_term.coef, whole.coef, atol=1e-5 if method == "map" else 0.02)


def test_a_learned_scale_spares_the_other_terms(tmp_path):
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 8))).add_prefix("n")
    data, prior = noise.assign(x=DATA.x, y=DATA.real), dict.fromkeys(noise, bg.Ridge()) | {"x": bg.Normal(0, 5)}
    fit = bg.fit("y ~ .", data, prior=prior, intercept_prior=bg.Normal(0, 5), dispersion=1, seed=1)
    learned, centred = fit._model.priors.learned.prior, data - data.mean()
    scales = learned.hyperprior.quantile((np.arange(400) + 0.5) / 400)
    shrunk, free = (noise - noise.mean()) / noise.std(ddof=0), 25 + 25 * np.outer(centred.x, centred.x) + np.eye(80)
    covariances = [free + (scale * learned.unit) ** 2 * (shrunk @ shrunk.T).to_numpy() for scale in scales]
    weights = special.softmax(
        [-np.linalg.slogdet(c)[1] / 2 - data.y @ np.linalg.solve(c, data.y) / 2 for c in covariances]
    )
    assert_allclose(fit.params["shrinkage"], weights @ scales, rtol=0.08)
    assert_allclose(
        fit.coef["x"], weights @ [25 * centred.x @ np.linalg.solve(c, data.y) for c in covariances], atol=0.01
    )
    fit.save(tmp_path / "fit.nc")
    assert str(bg.load(tmp_path / "fit.nc")) == str(fit)
    assert set(fit.idata.posterior) == {each.name for each in fit.pymc_model.free_RVs + fit.pymc_model.deterministics}


def test_penalised_terms_may_outnumber_the_rows():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(40, 50))).add_prefix("x")
    prior = dict.fromkeys(data.columns[1:], bg.Lasso(0.5))
    fit = bg.fit("y ~ .", data.assign(y=data.x0 + 2 * data.x1 + rng.normal(size=40) / 2), prior=prior, method="map")
    assert abs(fit.coef["x0"] - 1) < 0.3 and fit.coef["x1"] > 1.4 and (fit.coef == 0).sum() > 40


def test_bad_bounds_and_penalties_are_named():
    for make in (lambda: bg.Normal(lower=1, upper=1), lambda: bg.Uniform(2, 1), lambda: bg.Normal(lower=99)):
        with refused("no room"):
            make()
    for options, phrase in [
        ({"prior": bg.Gamma(0.5, 1), "method": "map"}, "no mode"),
        ({"aux_prior": bg.Uniform(0, 5)}, "aux_prior"),
        ({"prior": {"x": bg.Ridge(), "z": bg.Ridge()}}, "different objects"),
        ({"prior": {"x": bg.Lasso()}, "method": "map"}, "'x'"),
    ]:
        with refused(phrase):
            bg.fit("real ~ x + z", DATA, **options)


@pytest.mark.parametrize("options", [{"method": "mle", "covariance": "HC1"}, {"method": "mle", "weights": "w"}])
def test_an_updated_mle_is_that_of_all_the_rows(options):
    whole, first = (bg.fit("count ~ x + g", rows, "poisson", **options) for rows in (DATA, DATA[:30]))
    assert_allclose(first.update(DATA[30:]).summary(), whole.summary(), rtol=1e-5)


def test_an_update_keeps_priors_and_transforms_and_takes_new_groups():
    data = DATA.sort_values("clinic")
    first = bg.fit("real ~ scale(x) + (1|clinic)", data[:40], seed=1)
    later = first.update(data[40:], seed=1)
    assert later.nobs == 80 and len(later.group_effects()) == data.clinic.nunique() > len(first.group_effects())
    assert later._model.priors.slopes is first._model.priors.slopes
    assert later._model.schema.states == first._model.schema.states
    with refused("'other'"):
        bg.fit("real ~ g", data, seed=1).update(data.assign(g="other"))


def test_an_updated_penalty_stays_the_same_prior():
    first = bg.fit("hit ~ x + z", DATA[:20], "bernoulli", method="map", prior=bg.Lasso(0.2))
    whole = bg.fit("hit ~ x + z", DATA, "bernoulli", method="map", prior=bg.Lasso(0.05))
    assert_allclose(first.update(DATA[20:]).coef, whole.coef, atol=1e-5)
