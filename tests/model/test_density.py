"""The fast density equals the PyMC model's `logp`, up to a constant, and its derivatives are its own."""

from dataclasses import replace

import numpy as np
import pytest
from densities import assert_density_is_pymcs, points_in, problem_for, pymc_logp
from family_cases import FAMILIES, LINKED
from numpy.testing import assert_allclose
from simulation import MODELS, simulate

import bayesglm as bg
from bayesglm.model.kernel import QuadraticKernel
from bayesglm.runtime import numerical_work

DATA = simulate(60).assign(half=lambda table: table.w / 2, share=lambda table: table.won / table.trials)
MANY = simulate(1500).assign(half=lambda table: table.w / 2)
SMOOTH = {
    "default": {},
    "flat": {"prior": bg.Flat(), "intercept_prior": bg.Flat()},
    "normal": {"prior": bg.Normal(0.2, 0.5), "intercept_prior": bg.Normal(1, 2)},
    "student": {"prior": bg.StudentT(4, 0.1, 0.5), "intercept_prior": bg.StudentT(3, -1, 2)},
    "ridge": {"prior": bg.Ridge(0.3, standardize=True)},
}
PRIORS = SMOOTH | {
    "laplace": {"prior": bg.Laplace(0.05, 0.3), "intercept_prior": bg.Laplace(0, 2)},
    "by term": {"prior": {"g": bg.Normal(0, 0.4), "x": bg.Laplace(0, 1)}},
    "lasso": {"prior": bg.Lasso(0.1)},
    "elastic net": {"prior": bg.ElasticNet(0.2, 0.4)},
}
AUX_PRIORS = [bg.Flat(), bg.HalfNormal(2), bg.HalfCauchy(2), bg.HalfStudentT(4, 2), bg.Exponential(0.7), bg.Gamma(3, 2)]


def check(name, data=DATA, terms="x + z + g", **options):
    response, arguments = MODELS[name]
    return assert_density_is_pymcs(f"{response} ~ {terms}", data, **(arguments | options))


@pytest.mark.parametrize("family", LINKED.values(), ids=LINKED)
def test_every_family_and_link(family):
    check(
        family.name,
        DATA.assign(real=DATA.real + 3, wild=DATA.wild + 3),
        "x + g + offset(z / 100)",
        link=family.link.name,
    )


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("kinds", [{"frequency": "w"}, {"weights": "half", "frequency": "trials"}], ids="+".join)
def test_every_kind_of_weight(name, kinds):
    check(name, **kinds)


@pytest.mark.parametrize(
    ("name", "formulas", "options"),
    [
        ("gaussian", "sigma ~ z + g + offset(z / 3)", {"weights": "half", "frequency": "w"}),
        ("gaussian", "sigma ~ 0 + g", {"prior": bg.Lasso(0.1)}),
        ("gaussian", "sigma ~ x + g", {"prior": {"sigma|g": bg.Laplace(0, 1), "sigma|Intercept": bg.StudentT()}}),
        ("student_t", "sigma ~ z", {"aux_prior": {"nu": bg.Exponential(0.1)}, "weights": "half"}),
        ("student_t", "nu ~ z; sigma ~ I(x + 900)", {}),
        ("gamma", "shape ~ z", {"weights": "half"}),
        ("inverse_gaussian", "shape ~ z", {}),
        ("negative_binomial", "theta ~ z", {"weights": "half"}),
        ("tweedie", "phi ~ z", {}),
    ],
)
def test_a_formula_for_each_parameter(name, formulas, options):
    problem = check(name, terms=f"x + g; {formulas}", **options)
    x = points_in(problem)[0]
    steps = 1e-5 * np.eye(len(x))
    with numerical_work():
        (above, up), (below, down) = problem.likelihood.gradient(x + steps), problem.likelihood.gradient(x - steps)
        _, gradient, information = problem.likelihood.curvature(x)
    assert_allclose(gradient, (above - below) / 2e-5, rtol=1e-5, atol=1e-5)
    assert_allclose(information, (down - up) / 2e-5, rtol=1e-4, atol=1e-4)


def test_shares_with_trials_as_weights():
    assert_density_is_pymcs("share ~ x", DATA, "binomial", weights="trials")


@pytest.mark.parametrize("name", ["gaussian", "poisson", "categorical", "ordinal"])
@pytest.mark.parametrize("prior", PRIORS)
def test_every_prior_on_coefficients(name, prior):
    check(name, **PRIORS[prior])


@pytest.mark.parametrize("name", ["gaussian", "gamma", "negative_binomial", "ordinal"])
@pytest.mark.parametrize("prior", AUX_PRIORS, ids=repr)
def test_every_prior_on_the_familys_own_parameter(name, prior):
    check(name, aux_prior=prior)


@pytest.mark.parametrize("prior", ["ridge", "lasso", "elastic net"])
def test_a_penalty_whose_scale_follows_the_dispersion(prior):
    check("gaussian", aux_prior=bg.HalfNormal(2), **PRIORS[prior])


@pytest.mark.parametrize("name", ["gaussian", "gamma", "inverse_gaussian", "tweedie"])
def test_a_known_dispersion(name):
    check(name, dispersion=0.6)


@pytest.mark.parametrize("name", ["gaussian", "categorical"])
@pytest.mark.parametrize("terms", ["1", "0 + x", "0 + g + x", "I(x + 900) + I((x + 900)^2)"])
def test_designs(name, terms):
    check(name, terms=terms)


@pytest.mark.parametrize("name", ["poisson", "categorical"])
def test_a_sparse_factor(name):
    problem = check(name, MANY.assign(many=np.arange(len(MANY)) % 70), "factor(many) + x")
    assert problem.design.rows.sample(5).X.wide is not None


@pytest.mark.parametrize("name", [name for name in MODELS if FAMILIES[name].linear_in_weights])
def test_compressed_rows(name):
    """Responses are drawn from a few rows, so that even a continuous one repeats."""
    data = MANY.iloc[np.arange(len(MANY)) % 40].assign(g=np.resize(list("abb"), len(MANY)), w=MANY.w.to_numpy())
    kernel = check(name, data, "g + offset(z)", weights="half", frequency="w").kernel
    assert isinstance(kernel, QuadraticKernel) if name == "gaussian" else kernel.rows.count <= 80


@pytest.mark.parametrize(
    "key",
    ["gaussian-identity", "gaussian-sqrt", "gamma-inverse", "poisson-identity", "binomial-log", "tweedie-identity"],
)
def test_both_rule_out_the_same_parameters(key):
    family = LINKED[key]
    problem = problem_for(f"{MODELS[family.name][0]} ~ x", DATA, family)
    x = points_in(problem) + np.eye(1, 2 + problem.likelihood.free_aux, 1) * 3
    with numerical_work():
        ours = problem.posterior.value(x)
    assert (ours == -np.inf).all() == problem.family.constrained
    assert list(np.isfinite(ours)) == list(np.isfinite(pymc_logp(problem, x)))


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("prior", PRIORS)
def test_gradient_and_information_are_the_densitys_derivatives(name, prior):
    response, arguments = MODELS[name]
    problem = problem_for(f"{response} ~ x + g", DATA, weights="half", **arguments, **PRIORS[prior])
    posterior = replace(problem.posterior, prior=replace(problem.posterior.prior, exact_curvature=True))
    x = points_in(problem)[0]
    steps = 1e-5 * np.eye(len(x))
    with numerical_work():
        (above, up), (below, down) = posterior.gradient(x + steps), posterior.gradient(x - steps)
        value, gradient, information = posterior.curvature(x)
        assert value == pytest.approx(posterior.value(x[None])[0])
    assert_allclose(gradient, (above - below) / 2e-5, rtol=1e-5, atol=1e-5)
    assert_allclose(gradient, (up + down).mean(axis=0) / 2, rtol=1e-5, atol=1e-5)
    if prior in SMOOTH and prior != "student":  # the others' information is a positive stand-in
        assert_allclose(information, (down - up) / 2e-5, rtol=1e-4, atol=1e-4)
