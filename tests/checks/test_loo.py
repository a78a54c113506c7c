"""LOO, R², the tree for ArviZ, and what `diagnose` says of priors."""

import tracemalloc

import arviz as az
import dask.dataframe as dd
import numpy as np
import pytest
import statsmodels.formula.api as smf
from arviz_stats.base import array_stats
from scipy import stats
from simulation import MODELS, fit_family, simulate

import bayesglm as bg
from bayesglm.checks.psis import leave_one_out
from bayesglm.inference.convergence import missed_tail
from bayesglm.inference.pareto import tail_length
from bayesglm.runtime import numerical_work

DATA = simulate(120, seed=2)


@pytest.mark.parametrize(("draws", "efficiency"), [(4000, 1.0), (1000, 0.4), (120, 1.0)])
def test_smoothing_equals_arvizs(draws, efficiency):
    rng = np.random.default_rng(0)
    values = -((rng.normal(size=(draws, 40)) * np.geomspace(0.01, 3, 40) + rng.normal(size=40)) ** 2) / 2
    values[:, 0] = values[::4, 0].repeat(4)  # as a Metropolis chain repeats its draws
    expected = array_stats.loo(values.T[:, None], r_eff=efficiency)
    with numerical_work():
        np.testing.assert_allclose(leave_one_out(values, tail_length(draws, efficiency)), expected, atol=1e-8)


@pytest.mark.parametrize("shape", [0.5, 0.9, 2.0])
def test_the_samplers_check_of_its_tail_equals_arvizs(shape):
    log_weights = shape * np.random.default_rng(0).standard_exponential(4000)
    k = array_stats.pareto_khat(np.exp(log_weights)[None], chain_axis=0, draw_axis=1, r_eff=1.0, tail="right")
    assert missed_tail(log_weights) is None if k <= 0.7 else f"(Pareto k is {k:.2f})" in missed_tail(log_weights)


def test_smoothing_survives_constant_and_wild_rows():
    values = np.column_stack([np.full(1000, -0.7), -np.geomspace(1, 1e6, 1000)])
    with numerical_work():
        elpd, pareto_k, parameters = leave_one_out(values, 94)
    assert (elpd[0], parameters[0]) == pytest.approx((-0.7, 0))
    assert not pareto_k[0] > 0.7 and pareto_k[1] > 0.7 and np.isfinite(elpd[1])


@pytest.mark.parametrize("name", MODELS)
def test_every_family_equals_arviz_on_the_exported_tree(name):
    fit = fit_family(name, DATA[:80], "x + offset(z / 9)", draws=500, frequency="w")
    tree = fit.to_arviz()
    found, expected = fit.loo(), az.loo(tree, pointwise=True)
    assert (found.elpd, found.se, found.p) == pytest.approx((expected.elpd, expected.se, expected.p), abs=0.02)
    assert found.n_data_points == fit.nobs
    np.testing.assert_allclose(found.elpd_i, expected.elpd_i, atol=0.005)
    (response, observed), *_ = tree["observed_data"].data_vars.items()
    for group in ("posterior_predictive", "prior_predictive"):
        assert tree[group][response].shape[2:] == observed.shape
        assert tree[group][response].dtype.kind == observed.dtype.kind
    replicated = tree["posterior_predictive"][response].to_numpy().reshape(2000, -1).mean(axis=1)
    assert abs(replicated.mean() - float(observed.mean())) < 2 * replicated.std() + 1e-12
    assert set(tree["prior"].data_vars) == set(tree["posterior"].data_vars)


def test_the_log_likelihood_is_the_weighted_density():
    fit = bg.fit("size ~ x", DATA, "gamma", link="log", weights="w", seed=1)
    draws = {name: column.to_numpy()[:, None] for name, column in fit.draws.items()}
    mu, shape = np.exp(draws["Intercept"] + draws["x"] * DATA["x"].to_numpy()), draws["shape"] * DATA["w"].to_numpy()
    found = fit.to_arviz()["log_likelihood"]["size"].to_numpy().reshape(mu.shape)
    np.testing.assert_allclose(found, stats.gamma.logpdf(DATA["size"], shape, scale=mu / shape), atol=1e-9)


def test_loo_is_near_the_exact_answer_for_a_known_variance():
    fit = bg.fit("real ~ x + z", DATA, dispersion=0.5, prior=bg.Flat(), intercept_prior=bg.Flat(), seed=1)
    mle = bg.fit("real ~ x + z", DATA, method="mle")
    left = 1 - mle.influence()["leverage"]
    exact = stats.norm.logpdf(mle.residuals() / left, scale=np.sqrt(0.5 / left))
    np.testing.assert_allclose(fit.loo().elpd_i, exact, atol=0.04)


def test_frequency_leaves_out_one_occurrence():
    counted = fit_family("poisson", DATA, frequency="w").loo()
    repeated = fit_family("poisson", DATA.loc[DATA.index.repeat(DATA["w"])]).loo()
    assert (counted.elpd, counted.se, counted.p) == pytest.approx((repeated.elpd, repeated.se, repeated.p), abs=0.4)


def test_groups_and_dask():
    data = simulate(200, group_sd=1.0)
    grouped, pooled = (bg.fit(formula, data, seed=1) for formula in ("real ~ x + (1|clinic)", "real ~ x"))
    assert 9 < grouped.loo().p < 14
    assert az.compare({"grouped": grouped.loo(), "pooled": pooled.loo()}).index[0] == "grouped"
    assert grouped.r2()["lower"] > pooled.r2()["upper"]
    assert "sd_clinic" in grouped.to_arviz(draws=10)["log_prior"]
    partitioned = bg.fit("real ~ x", dd.from_pandas(data, 2), seed=1)
    assert partitioned.loo().elpd == pytest.approx(pooled.loo().elpd, abs=0.3)
    assert partitioned.r2()["mean"] == pytest.approx(pooled.r2()["mean"], abs=0.01)


def test_an_influential_row_gives_a_warning():
    data = DATA[:30].assign(x=np.r_[15, DATA["x"][1:30]], real=np.r_[-10, DATA["real"][1:30]])
    with pytest.warns(bg.BayesGLMWarning, match="unreliable.* 1 of 30 rows"):
        found = bg.fit("real ~ x", data, seed=1).loo()
    assert found.warning and found.pareto_k.to_numpy().argmax() == 0


def test_loo_never_holds_a_value_for_every_draw_and_row():
    fit = fit_family("gaussian", simulate(6000))
    tracemalloc.start()
    try:
        fit.loo()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 6000 * 4000 * 8 / 2


def test_bayesian_r2_follows_its_definition():
    fit = bg.fit("count ~ x", DATA, "poisson", seed=1, frequency="w")
    x = DATA["x"].repeat(DATA["w"]).to_numpy()
    mu = np.exp(fit.draws[["Intercept", "x"]].to_numpy() @ np.stack([np.ones_like(x), x]))
    draws = mu.var(axis=1) / (mu.var(axis=1) + mu.mean(axis=1))
    np.testing.assert_allclose(fit.r2(0.8), [draws.mean(), draws.std(ddof=1), *np.quantile(draws, [0.1, 0.9])])


def test_r2_of_least_squares_with_weights_and_a_large_mean():
    expected, data = smf.wls("real ~ x", DATA, weights=DATA["w"]).fit().rsquared, DATA.assign(real=DATA["real"] + 1e7)
    assert bg.fit("real ~ x", data, method="mle", weights="w").r2()["estimate"] == pytest.approx(expected)
    assert bg.fit("real ~ x", data, weights="w", seed=1).r2()["mean"] == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("name", ["binomial", "categorical", "multinomial", "ordinal"])
def test_the_two_kinds_of_r2_agree_in_a_large_sample(name):
    data = simulate(1500)
    bayesian, ordinary = fit_family(name, data, "x", draws=300).r2(), fit_family(name, data, "x", method="mle").r2()
    assert bayesian["mean"] == pytest.approx(ordinary["estimate"], abs=0.03)


def test_replicates_belong_to_their_own_draws():
    fit = bg.fit("real ~ 1", DATA, seed=1)
    means = fit.to_arviz()["posterior_predictive"]["real"].mean("row").to_numpy().ravel()
    assert np.corrcoef(means, fit.draws["Intercept"])[0, 1] == pytest.approx(0.5**0.5, abs=0.05)


@pytest.mark.filterwarnings("ignore:The data contradict the prior")
def test_the_log_prior_is_right_up_to_a_constant_and_suits_power_scaling():
    fit = bg.fit("real ~ x", DATA, prior=bg.Normal(0, 0.05), aux_prior=bg.HalfNormal(2), seed=1)
    tree = fit.to_arviz()
    for name, expected in {
        "beta": stats.norm(0, 0.05).logpdf(fit.draws["x"]),
        "sigma": -(fit.draws["sigma"] ** 2) / 8,
    }.items():
        assert np.ptp(tree["log_prior"][name].to_numpy().ravel() - expected) < 1e-9
    assert az.psense(tree, group="prior", var_names=["beta"])["beta"].item() > 0.1


def test_a_flat_prior_has_no_prior_groups():
    tree = bg.fit("real ~ x", DATA, prior=bg.Ridge(0.1), seed=1).to_arviz(draws=50)
    assert "prior" not in tree.children and "flat" in tree.attrs["no_prior"]
    assert tree["log_likelihood"]["real"].shape == (4, 50, 120)


def test_refusals():
    mle, large = (
        bg.fit("real ~ x", DATA, method="mle"),
        bg.fit("real ~ x", DATA, frequency=np.full(120, 1000), seed=1),
    )
    for method in (mle.loo, mle.to_arviz):
        with pytest.raises(bg.BayesGLMError, match="needs a posterior"):
            method()
    with pytest.raises(bg.BayesGLMError, match="Pass draws=104"):
        large.to_arviz()
    with pytest.warns(bg.BayesGLMWarning), pytest.raises(bg.BayesGLMError, match="at least 100 draws"):
        bg.fit("real ~ x", DATA, draws=10, seed=1).loo()


@pytest.mark.parametrize("method", ["mcmc", "map"])
@pytest.mark.parametrize(
    ("prior", "dominated", "contradicted"),
    [
        (None, [], []),
        ({"x": bg.Normal(0.5, 0.02)}, ["x"], []),
        ({"x": bg.Normal(-0.5, 0.2)}, [], ["x"]),
        ({"x": bg.Normal(0, 0.03)}, ["x"], ["x"]),
        ({"x": bg.StudentT(1, -0.5, 0.2)}, [], []),
    ],
)
@pytest.mark.filterwarnings("ignore:The data contradict the prior")
def test_diagnose_names_what_the_prior_dominates_or_contradicts(prior, dominated, contradicted, method):
    found = bg.fit("real ~ x + I(1000 + z)", DATA, prior=prior, method=method, seed=1).diagnose()
    assert (found.dominated, found.contradicted) == (dominated, contradicted)
    assert found.ok
    assert ("dominates 'x'" in str(found)) == bool(dominated)


@pytest.mark.filterwarnings("ignore:The data contradict the prior")
def test_diagnose_judges_the_intercept_where_its_prior_is_placed():
    assert bg.fit("real ~ x", DATA, intercept_prior=bg.Normal(5, 0.5), seed=1).diagnose().contradicted == ["Intercept"]
    assert bg.fit("real ~ x", DATA, method="mle").diagnose().prior.empty


@pytest.mark.filterwarnings("ignore:The data contradict the prior")
def test_the_printed_fit_names_a_contradicted_prior_but_not_a_penalty():
    fits = [bg.fit("real ~ x", DATA, prior=prior, seed=1) for prior in (bg.Normal(0, 0.03), bg.Ridge(9.0), None)]
    assert fits[1].diagnose().contradicted == ["x"]
    assert ["contradict the prior on 'x'" in str(fit) for fit in fits] == [True, False, False]
