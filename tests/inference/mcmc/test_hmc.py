"""The compiled density is the PyMC model's in the chart's coordinates, and its gradient is its own."""

import numpy as np
import pytensor.tensor as pt
import pytest
from densities import problem_for
from family_cases import LINKED
from numpy.testing import assert_allclose
from simulation import MODELS, fit_family, simulate

import bayesglm as bg
from bayesglm.inference.convergence import measure
from bayesglm.inference.mcmc.chains import Settings
from bayesglm.inference.mcmc.hmc.setup import hmc_with_variances, hmc_without_groups
from bayesglm.inference.mcmc.level_checks import measure_many
from bayesglm.inference.mcmc.modes import all_modes
from bayesglm.model.pymc_model import build_pymc_model
from bayesglm.model.variables import Naming
from bayesglm.runtime import numerical_work
from benchmarks.calibration.agreement import agreement
from benchmarks.calibration.ranks import LIMIT, only_sampler

DATA = simulate(60, group_sd=0.4).assign(half=lambda table: table.w / 2, year=lambda table: 40 + table.x)
DATA = DATA.assign(time=np.arange(60) + np.arange(60) // 7, uneven=np.arange(60) ** 1.3, dose=np.arange(60) % 4)


@numerical_work()
def sampler_for(name, terms, data=DATA, **options):
    response, arguments = MODELS[name]
    problem, settings = problem_for(f"{response} ~ {terms}", data, **(arguments | options)), Settings(10, 4, rng(0))
    grouped = problem.design.schema.formula.marginal
    return (
        hmc_with_variances(problem, settings) if grouped else hmc_without_groups(problem, all_modes(problem), settings)
    )


def rng(seed):
    return np.random.default_rng(seed)


@numerical_work()
def density(sampler, z):
    """With its gradient, and the point that z stands for."""
    chain = sampler.chains[0]
    chain.z[:] = z
    return chain.value(chain.region.chart), chain.state[1].copy(), chain.work.point.copy()


def assert_gradient_is_its_own(sampler):
    z = sampler.chains[1].z
    slopes = [(density(sampler, z + step)[0] - density(sampler, z - step)[0]) / 2e-6 for step in 1e-6 * np.eye(len(z))]
    assert_allclose(density(sampler, z)[1], slopes, atol=2e-5, rtol=1e-5)


@pytest.mark.parametrize("family", LINKED.values(), ids=LINKED)
def test_every_family_and_link_has_the_numpy_density(family):
    data = DATA.assign(real=DATA.real + 3, wild=DATA.wild + 3)
    sampler = sampler_for(family.name, "x + g + offset(z / 100)", data, link=family.link.name, weights="half")
    assert_numpy_density(sampler)


@pytest.mark.parametrize(
    ("name", "terms", "options"),
    [
        ("zero_inflated_poisson", "x; zi ~ z", {}),
        ("zero_inflated_binomial", "x", {}),
        ("zero_inflated_binomial", "x; zi ~ z", {}),
        ("hurdle_negative_binomial", "x; hu ~ z", {}),
        ("hurdle_gamma", "x; hu ~ z", {}),
        ("beta", "x; phi ~ z", {}),
        ("beta_binomial", "x", {}),
        ("ordered_beta", "x; phi ~ z", {}),
        ("tweedie", "x", {"family": "tweedie"}),
        ("tweedie", "x", {"family": "tweedie", "data": DATA.assign(loss=DATA.loss + 6)}),
    ],
)
def test_kernels_for_zeros_and_shares_have_the_numpy_density(name, terms, options):
    sampler = sampler_for(name, terms, **options)
    assert sampler.compiled.target.tiles.kernel
    assert_numpy_density(sampler)


def assert_numpy_density(sampler):
    assert_gradient_is_its_own(sampler)
    chart, found = sampler.regions[0].chart, []
    chart.softness[:] = 0  # so that the stretch is the whole Jacobian
    for chain in sampler.chains[1:]:
        value, _, point = density(sampler, chain.z)
        stretch = np.log1p(np.expm1(chart.powers * (point[len(chart.centre) :] - chart.h)) @ chart.shares).sum() / 2
        with numerical_work():
            found.append(value - stretch - sampler.compiled.problem.posterior.value(point[None])[0])
    assert np.ptp(found) < 1e-8


@pytest.mark.parametrize(
    ("name", "terms", "options"),
    [
        ("poisson", "x + (x + z|clinic) + (1|g)", {}),
        ("gaussian", "year + (year|clinic)", {"group_prior": bg.HalfNormal(30)}),
        ("gaussian", "x + z + (x||clinic) + (1|clinic:g)", {"prior": bg.ElasticNet(0.1), "weights": "half"}),
        ("gaussian", "0 + (x|g)", {}),
        ("gaussian", "x + (1|clinic); sigma ~ z + (1|clinic)", {"frequency": "w"}),
        ("student_t", "x + (1|g)", {}),
        ("student_t", "x + z; sigma ~ x + (z|g)", {"prior": bg.Ridge()}),
        ("negative_binomial", "x; theta ~ (1|g)", {}),
        ("gamma", "x + z + (1|clinic)", {"prior": bg.Horseshoe(), "group_prior": bg.Exponential(2)}),
        ("categorical", "x + (1|g)", {"prior": bg.Ridge()}),
        ("ordinal", "x + z + (1|g)", {"prior": {"x": bg.Laplace(0.1, 1), "z": bg.StudentT(4, 0, 2)}}),
        ("gaussian", "s(x, k=5, by=g) + s(z, k=4, bs='cc')", {"weights": "half"}),
        ("poisson", "g + te(x, z, k=3) + mo(dose) + (1|clinic)", {"prior": bg.Ridge()}),
        ("gaussian", "mo(dose) + z; sigma ~ s(x, k=4) + mo(w)", {}),
        ("categorical", "s(x, k=4) + mo(dose)", {}),
        ("gaussian", "g + I(count) + s(x, k=4) + te(x, z, k=3)", {"prior": bg.Horseshoe()}),
        ("gaussian", "x + ar1(time)", {"weights": "half"}),
        ("gaussian", "s(x, k=4) + (x|g) + ar1(uneven, by=g); sigma ~ z", {}),
        ("student_t", "x + ar1(time, by=g)", {}),
        ("student_t", "x + ar1(time); sigma ~ z", {"weights": "half"}),
        ("poisson", "s(x, k=4) + (1|g) + ar1(time, by=g)", {}),
        ("lognormal", "x + ar1(uneven)", {}),
    ],
)
def test_the_multilevel_density_is_the_pymc_models(name, terms, options):
    sampler = sampler_for(name, terms, **options)
    assert_gradient_is_its_own(sampler)
    problem, joint = sampler.compiled.problem, sampler.compiled.joint
    model = build_pymc_model(problem.model, problem.design)
    logp = model.compile_fn(model.logp(jacobian=False), mode="FAST_COMPILE")

    def difference(z):
        """Of the two log densities, once PyMC's has been carried into the sampler's coordinates."""
        steps = 1e-5 * np.eye(len(z))
        points = np.array([density(sampler, each)[2] for each in np.vstack([z, z + steps, z - steps])])
        joint.report(points[:, joint.coefficients :][:, : joint.effects])
        values, given = Naming(problem.model).variables(sampler.parameters(points)), {}
        # The last of a simplex's shares follows from the others.
        free = {v.name: slice(-1 if "shares_" in v.name else None) for v in model.free_RVs}
        flat = np.hstack([values[name][1].reshape(len(points), -1)[:, own] for name, own in free.items()])
        for variable in model.free_RVs:
            value, transform = values[variable.name][1][0], model.rvs_to_transforms[variable]
            if transform is not None:
                value = transform.forward(pt.as_tensor(value), *variable.owner.inputs).eval(mode="FAST_COMPILE")
            given[model.rvs_to_values[variable].name] = value
        return logp(given) + np.linalg.slogdet(np.subtract(*np.split(flat[1:], 2)))[1] - density(sampler, z)[0]

    assert np.ptp([difference(chain.z.copy()) for chain in sampler.chains[1:]]) < 1e-4


def crossed(rows, levels, sd):
    random = rng(5)
    a, b, x = random.integers(levels, size=rows), random.integers(levels, size=rows), random.normal(size=rows)
    eta = x + random.normal(0, sd, levels)[a] + random.normal(0, sd, levels)[b]
    return {"a": a, "b": b, "x": x, "real": random.normal(eta), "count": random.poisson(np.exp(eta / 4))}


@pytest.mark.parametrize("name", ["gaussian", "poisson"])
def test_the_gradient_holds_where_links_between_crossed_factors_are_dropped(name):
    sampler = sampler_for(name, "x + (1|a) + (1|b)", crossed(1500, 60, 2.0))
    assert not sampler.compiled.pattern.complete
    assert len(sampler.regions[0].chart.slow)
    assert_gradient_is_its_own(sampler)


@pytest.mark.parametrize("levels", [100, 1700], ids=["factored", "by conjugate gradients"])
def test_large_crossed_factors_agree_with_reml(levels):
    data = crossed(12 * levels, levels, 2.0)
    fit, reml = (bg.fit("real ~ x + (1|a) + (1|b)", data, method=method, seed=1) for method in ("mcmc", "reml"))
    assert fit.diagnose().ok
    assert ((fit.params - reml.params).abs() < 0.3 * fit.draws.std()).all()
    assert_allclose(fit.se, reml.se, rtol=0.08)
    assert_allclose(fit.group_effects()["sd"], reml.group_effects()["se"], rtol=0.12)


def test_a_sparse_factor_has_the_posterior_of_independence_metropolis():
    data = simulate(1500).assign(many=np.arange(1500) % 70)
    first = fit_family("poisson", data, "factor(many) + x", draws=2000)
    with only_sampler("HMC"):
        second = fit_family("poisson", data, "factor(many) + x", draws=2000)
    assert (first.algorithm, second.algorithm) == ("independence Metropolis", "HMC")
    assert agreement(first, second).worst < LIMIT + 0.5  # for 350 comparisons


def test_the_compiled_checks_equal_those_of_arviz():
    random = rng(0)
    draws = random.standard_normal((4, 501, 70)).cumsum(axis=1) * np.geomspace(1e-3, 1, 70)
    draws += random.standard_exponential(draws.shape)
    draws[:, 1::2, ::2] = draws[:, :-1:2, ::2]  # refused moves make ties
    draws[:, 1:, 1], draws[..., 3] = draws[:, 1:, 1] - 0.9 * draws[:, :-1, 1], 2.0
    assert_allclose(measure_many(draws), measure(draws), rtol=1e-9)


def test_an_error_in_a_familys_own_methods_reaches_the_caller():
    calls = []

    class Failing(bg.families.Poisson):
        def score(self, y, eta, aux):
            if len(calls) > 500:
                raise KeyboardInterrupt
            calls.append(1)
            return super().score(y, eta, aux)

    with pytest.raises(KeyboardInterrupt):
        bg.fit("count ~ x + (1|clinic)", DATA, Failing(), seed=1)
