"""Where the data contradict a default prior it gives way, and where they contradict a given one the user is told.

All the tables are simulated.
"""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from simulation import MODELS, fit_family, simulate

import bayesglm as bg
from benchmarks import coverage
from benchmarks.coverage_designs import DESIGNS

BY_NAME = {design.name: design for design in DESIGNS}


def drawn(name):
    design = BY_NAME[name]
    return design.formula, design.simulate(np.random.default_rng(3)), design.options


def assert_follows_the_mle(formula, data, options):
    posterior, mode, mle = (bg.fit(formula, data, method=m, seed=1, **options) for m in ("mcmc", "map", "mle"))
    assert (np.abs(posterior.coef - mle.coef) < 0.7 * mle.se).all()
    assert (np.abs(mode.coef - mle.coef) < 0.6 * mle.se).all()
    assert (posterior.se / mle.se).between(0.75, 1.5).all()
    return posterior


@pytest.mark.parametrize(
    "name",
    [
        "gaussian identity: no intercept, far from zero",
        "gaussian identity: weights of 1/x²",
        "bernoulli logit: one far row",
        "bernoulli logit: a skewed predictor",
        "bernoulli logit: a rare exposure, odds ratio 20",
        "binomial logit: two rows",
        "poisson log: no intercept, large counts",
        "gamma inverse: means of 1, 10 and 100",
        "inverse_gaussian inverse_squared: means of 1, 10 and 100",
        "exponential inverse: means of 1 and 1,000",
    ],
)
def test_the_default_follows_a_well_determined_mle(name):
    assert_follows_the_mle(*drawn(name))


def test_a_separated_level_does_not_stop_another_slope_being_widened():
    _, data, options = drawn("bernoulli logit: one far row")
    empty = pd.DataFrame({"x0": np.linspace(-1, 1, 6), "y": 0, "g": "empty"})
    fit = bg.fit("y ~ x0 + g", pd.concat([data.assign(g="all"), empty], ignore_index=True), seed=1, **options)
    mle = bg.fit("y ~ x0", data, method="mle", **options)
    assert abs(fit.coef["x0"] - mle.coef["x0"]) < 0.7 * mle.se["x0"]
    assert fit.draws["g[T.empty]"].quantile(0.95) < -1


def test_widening_is_indifferent_to_coding():
    _, data, options = drawn("bernoulli logit: one far row")
    data["z"] = np.random.default_rng(0).normal(size=len(data))
    plain, recoded = (bg.fit(f"y ~ {t}", data, method="map", **options) for t in ("x0 + z", "I(x0 + z) + I(9 - z / 7)"))
    assert_allclose(recoded.predict(), plain.predict(), atol=1e-6)


def test_the_prior_on_sigma_gives_way_to_a_line_that_cannot_reach_the_data():
    rng = np.random.default_rng(0)
    data = {"x": rng.normal(size=50), "y": rng.normal(1000, 1, 50)}
    assert bg.fit("y ~ 0 + x", data, seed=1).params["sigma"] == pytest.approx(1000, rel=0.05)


def test_the_usual_case_is_untouched_and_the_other_is_printed_saved_and_built(tmp_path):
    assert "widened" not in str(fit_family("gaussian", simulate(), method="map"))
    formula, data, options = drawn("bernoulli logit: one far row")
    fit = bg.fit(formula, data, method="map", **options)
    fit.save(tmp_path / "fit.nc")
    assert "widened from the default to suit the data: slopes" in str(bg.load(tmp_path / "fit.nc"))
    import pymc as pm

    density = pm.logp(bg.build(formula, data, **options)["beta"], np.array([2.0])).eval(mode="FAST_COMPILE")
    assert density == pytest.approx(stats.t.logpdf(2, 3, scale=fit._model.priors.slopes[0].prior.cholesky[0, 0]))


@pytest.mark.parametrize("name", ["bernoulli logit: 200 rows, 40 columns", "bernoulli logit: 40 levels, all at 0.1"])
def test_intervals_cover_with_few_rows_for_each_coefficient(name):
    assert np.mean([coverage.covered(BY_NAME[name], number)[0] for number in range(6)]) > 0.89


def test_the_map_is_the_highest_mode_of_a_heavy_tail():
    rng = np.random.default_rng(0)
    x = np.append(rng.normal(size=15), 300)
    y = np.append(rng.random(15) < special.expit(3 * x[:15]), True)
    fit = bg.fit("y ~ x", {"x": x, "y": y}, "bernoulli", method="map")
    priors = fit._model.priors
    a, b = np.linspace(-5, 80, 851)[:, None], np.geomspace(1e-3, 10, 600)
    eta = a[..., None] + b[:, None] * (x - x.mean())
    height = (y * eta - np.logaddexp(0, eta)).sum(axis=-1)
    height += stats.t.logpdf(a, 3, priors.intercept.mu, priors.intercept.sigma)
    height += stats.t.logpdf(b, 3, 0, priors.slopes[0].prior.cholesky[0, 0])
    assert fit.coef["x"] == pytest.approx(b[height.max(axis=0).argmax()], rel=0.1)


def test_proper_priors_need_no_spread():
    one = bg.fit("y ~ 1", {"y": [4.0]}, intercept_prior=bg.Normal(1, 2), dispersion=1, method="map")
    assert one.coef["Intercept"] == pytest.approx(1 + 3 * 4 / 5)
    share = bg.fit(
        "cbind(a, b) ~ 1", {"a": [2], "b": [6]}, "binomial", link="identity", intercept_prior=bg.Flat(), seed=1
    )
    assert share.coef["Intercept"] == pytest.approx(3 / 10, abs=0.015)
    with pytest.raises(bg.BayesGLMError, match=r"constant.*intercept_prior="):
        bg.fit("y ~ 1", {"y": [4.0]}, dispersion=1)


def steep():
    rng = np.random.default_rng(0)
    x = rng.normal(size=60)
    return {"x": x, "y": 50 + 8 * x + rng.normal(size=60)}


@pytest.mark.parametrize(
    ("name", "priors"),
    [
        ("x", {"prior": bg.Normal(0, 0.05)}),
        ("x", {"prior": {"x": bg.Laplace(0, 0.005)}}),
        ("Intercept", {"intercept_prior": bg.Normal(0, 0.5)}),
        ("sigma", {"aux_prior": bg.HalfNormal(0.05)}),
    ],
)
def test_a_contradicted_prior_warns_even_where_sigma_absorbs_the_misfit(name, priors, tmp_path):
    with pytest.warns(bg.BayesGLMWarning, match=f"contradict the prior on '{name}'"):
        bg.fit("y ~ x", steep(), seed=1, **priors).save(tmp_path / "fit.nc")
    fit = bg.load(tmp_path / "fit.nc")
    assert fit.diagnose().ok
    assert name in fit.diagnose().contradicted
    assert "contradict the prior" in str(fit)


@pytest.mark.parametrize("prior", [bg.StudentT(1, 0, 0.5), bg.Normal(0, 1e4), bg.Ridge(50), bg.Ridge()])
def test_heavy_tails_vague_priors_and_penalties_do_not_warn(prior):
    bg.fit("y ~ x", steep(), prior=prior, method="map", seed=1)


def test_right_priors_seldom_warn():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(40, 25))).add_prefix("x")
    with warnings.catch_warnings(record=True, action="always") as caught:
        for _ in range(100):
            y = rng.normal(data @ rng.normal(0, 0.3, 25))
            bg.fit("y ~ .", data.assign(y=y), prior=bg.Normal(0, 0.3), method="map")
    assert len(caught) <= 2


@pytest.mark.parametrize("name", MODELS)
def test_every_family_checks_a_given_prior(name):
    with pytest.warns(bg.BayesGLMWarning, match="contradict"):
        fit_family(name, simulate(), prior={"x": bg.Normal(-2, 0.1)}, method="map")


def test_a_row_of_zeros_under_an_inverse_link_is_named_as_the_cause():
    data = {"x": np.arange(12.0), "y": np.random.default_rng(0).wald(1, 5, 12)}
    for method in ("mle", "mcmc"):
        with pytest.raises(bg.BayesGLMError, match="impossible mean"):
            bg.fit("y ~ 0 + x", data, "inverse_gaussian", method=method)


def test_a_negative_binomials_information_is_finite_at_a_huge_mean():
    information = bg.families.get("negative_binomial").information(np.array([3.0]), np.array([400.0]), np.zeros(1))
    assert information == pytest.approx(4 * np.exp(-400.0), abs=0)
