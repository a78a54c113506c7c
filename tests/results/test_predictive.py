"""P(t|x), against SciPy and statsmodels."""

import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats
from shared_fits import DATA, NEW, eta_draws, fitted, response
from simulation import MODELS, simulate

import bayesglm as bg
from bayesglm.results.inversion import invert
from bayesglm.results.mixture import draw_quantiles

pytestmark = pytest.mark.filterwarnings("error")

ORDERED = [name for name in MODELS if name not in ("categorical", "multinomial")]


@pytest.mark.parametrize("name", [name for name in MODELS if name != "categorical"])
def test_intervals_cover_at_their_rate(name):
    predictive, t = fitted(name).predictive(NEW), response(name, NEW)
    interval = predictive.interval(0.9)
    covered = ((interval["lower"] <= t) & (t <= interval["upper"])).to_numpy().mean()
    assert covered > 0.87
    assert covered < 0.93 or fitted(name).family.discrete or (interval["lower"] == 0).mean() > 0.5


@pytest.mark.parametrize(
    ("name", "given_draws"),
    [
        ("gaussian", lambda eta, own, new: stats.norm(eta, own["sigma"])),
        ("gamma", lambda eta, own, new: stats.gamma(own["shape"], scale=np.exp(eta) / own["shape"])),
        ("poisson", lambda eta, own, new: stats.poisson(np.exp(eta))),
        ("binomial", lambda eta, own, new: stats.binom(new["trials"], special.expit(eta))),
        ("negative_binomial", lambda eta, own, new: stats.nbinom(own["theta"], 1 / (1 + np.exp(eta) / own["theta"]))),
    ],
)
def test_it_is_the_mixture_over_the_draws(name, given_draws):
    fit, new = fitted(name), NEW.head(20)
    each = given_draws(eta_draws(fit, new), {k: v.to_numpy()[:, None] for k, v in fit.draws.items()}, new)
    predictive, t = fit.predictive(new), response(name, new)
    density = each.pmf(t) if fit.family.discrete else each.pdf(t)
    np.testing.assert_allclose(predictive.logpdf(t), np.log(density.mean(axis=0)), rtol=1e-8)
    np.testing.assert_allclose(predictive.cdf(t), each.cdf(t).mean(axis=0), rtol=1e-8)
    np.testing.assert_allclose(predictive.mean(), each.mean().mean(axis=0))
    np.testing.assert_allclose(predictive.mean_interval(0.8).T, np.quantile(each.mean(), [0.1, 0.9], axis=0))


def assert_inverts(predictive, family, levels=(1e-6, 0.05, 0.5, 0.975)):
    for q, t in predictive.quantile(list(levels)).items():
        at_jump = family.discrete | ((t == 0) & (family.support == "nonnegative"))
        below = predictive.cdf(t)
        if family.greatest == 1:  # floats are coarse at the ends, where a share may also have a jump
            at_jump |= (t < 1e-300) | (t > 1 - 1e-10)
            below = below.mask(at_jump, predictive.cdf(t * (1 + 1e-15) + 1e-300))
        assert (below[at_jump] >= q).all()
        np.testing.assert_allclose(below[~at_jump], q, atol=1.5e-4 * min(q, 1 - q))
        if family.discrete and family.support != "classes" and family.name != "bernoulli":
            assert (predictive.cdf(t - np.maximum(1, 2e-12 * t)) < q).all()


@pytest.mark.parametrize("name", ORDERED)
@pytest.mark.parametrize("source", ["many rows", "few rows", "mle", "prior"])
def test_quantiles_invert_the_cdf(name, source):
    """Far from the data, and under the prior, the draws spread much further than the noise."""
    new = NEW.head(4 if name == "tweedie" else 12).assign(x=lambda rows: np.linspace(-1, 6, len(rows)))
    fit = fitted(name, "mle" if source == "mle" else "mcmc", 30 if source == "few rows" else 600)
    predictive = (
        fit.prior_predictive(new.assign(x=0.5), draws=300, seed=1) if source == "prior" else fit.predictive(new)
    )
    assert_inverts(predictive, fit.family, (0.05, 0.5, 0.975) if source == "prior" else (1e-6, 0.05, 0.5, 0.975))


@given(st.integers(1, 300), st.lists(st.floats(1e-9, 1 - 1e-9), min_size=1, max_size=3), st.booleans())
def test_quantiles_of_draws_are_numpys(count, q, with_gaps):
    values = np.random.default_rng(count).normal(size=(count, 2, 3)).round(1)
    values[1::3, 0, 1] *= np.nan if with_gaps else 1
    np.testing.assert_allclose(draw_quantiles(values, np.array(q), np.exp), np.nanquantile(np.exp(values), q, axis=0))


@given(st.floats(1e-3, 1e9), st.floats(1e-6, 1 - 1e-6), st.floats(-4, 4))
def test_inversion_recovers_from_any_guess(mean, q, miss):
    guess = np.array([mean * 10**miss])
    with np.errstate(all="ignore"):
        (count,) = invert(lambda t, _: stats.poisson.cdf(t, mean), q, bg.families.Poisson(), guess, np.sqrt(guess))
        (amount,) = invert(lambda t, _: stats.gamma.cdf(t, 0.5, scale=mean), q, bg.families.Gamma(), guess, guess)
    assert stats.poisson.cdf(count - 1, mean) < q <= stats.poisson.cdf(count, mean)
    assert amount == pytest.approx(stats.gamma.ppf(q, 0.5, scale=mean), rel=1e-5)


@pytest.mark.parametrize("name", MODELS)
def test_samples_follow_the_distribution(name):
    predictive = fitted(name).predictive(NEW.head(3))
    samples, mean = predictive.sample(8000, seed=1), predictive.mean()
    assert np.array_equal(samples, predictive.sample(8000, seed=1))
    if name in ("categorical", "ordinal"):
        samples = samples[..., None] == mean.columns.to_numpy()
    assert (np.abs(samples.mean(axis=0) - mean.to_numpy()) < 4.5 * samples.std(axis=0) / np.sqrt(8000)).all()


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("method", ["mcmc", "map"])
def test_every_row_and_the_index_are_kept(name, method):
    new = NEW.head(4).set_axis(list("qrrs")).assign(x=[0.1, np.nan, 0.3, 0.4])
    fit, t = fitted(name, method), response(name, new)
    predictive = fit.predictive(new)
    results = [predictive.mean(), predictive.mean_interval(), predictive.logpdf(t)]
    results += [predictive.interval(), predictive.quantile(0.5), predictive.cdf(t)] if name in ORDERED else []
    for result in results:
        assert result.index.equals(new.index)
        assert pd.DataFrame(result).isna().all(axis=1).tolist() == [False, True, False, False]
    assert pd.isna(predictive.sample(2, seed=1)[:, 1]).all()
    assert "Predictive distribution" in repr(predictive)
    empty = fit.predictive(new.head(0))
    assert len(empty.summary()) == empty.sample(3).size == 0


def test_a_gaussian_mle_gives_the_t_intervals_of_least_squares():
    data, new = DATA.head(15), NEW.head(5)
    peer = smf.wls("real ~ x + g", data, weights=data["w"]).fit().get_prediction(new, weights=new["w"])
    expected = peer.summary_frame(alpha=0.1)
    predictive = bg.fit("real ~ x + g", data, method="mle", weights="w").predictive(new, weights="w")
    np.testing.assert_allclose(predictive.interval(0.9), expected[["obs_ci_lower", "obs_ci_upper"]])
    np.testing.assert_allclose(predictive.mean_interval(0.9), expected[["mean_ci_lower", "mean_ci_upper"]])
    below = (predictive.sample(20_000, seed=1) < expected["obs_ci_lower"].to_numpy()).mean(axis=0)
    np.testing.assert_allclose(below, 0.05, atol=0.007)
    assert "11 degrees of freedom" in predictive.method


def test_another_mle_integrates_over_its_normal_approximation():
    data, new = DATA.head(25), pd.DataFrame({"x": [3.0]})
    peer = smf.poisson("count ~ x", data).fit(disp=0)
    eta = stats.norm(peer.params @ [1, 3], np.sqrt([1, 3] @ peer.cov_params().to_numpy() @ [1, 3]))
    predictive = bg.fit("count ~ x", data, family="poisson", method="mle").predictive(new)
    expected, _ = integrate.quad(lambda e: stats.poisson.cdf(4, np.exp(e)) * eta.pdf(e), *eta.interval(1 - 1e-9))
    assert predictive.cdf(4).item() == pytest.approx(expected, abs=0.003)
    np.testing.assert_allclose(predictive.mean_interval(0.9).iloc[0], np.exp(eta.interval(0.9)), rtol=1e-5)
    assert "normal approximation" in predictive.method


def test_an_unbounded_theta_predicts_as_the_poisson_does():
    data = DATA.assign(count=np.random.default_rng(0).binomial(8, special.expit(DATA["x"] / 3)))
    with pytest.warns(bg.BayesGLMWarning):
        limit = bg.fit("count ~ x", data, family="negative_binomial", method="mle")
    poisson = bg.fit("count ~ x", data, family="poisson", method="mle")
    np.testing.assert_allclose(*(fit.predictive(NEW.head(5)).cdf(2) for fit in (limit, poisson)), atol=0.01)


def test_an_interpolating_fit_has_scores_but_no_distribution():
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 61))).add_prefix("x")
    with warnings.catch_warnings(action="ignore", category=bg.BayesGLMWarning):
        fit = bg.fit("x0 ~ .", wide, prior=bg.Ridge(1e-6), method="map")
    assert fit.score()["mse"] < 1e-6
    with pytest.raises(bg.BayesGLMError, match="dispersion="):
        fit.predictive()


def test_values_outside_the_support_have_no_probability():
    counts = fitted("binomial").predictive(NEW.head(1), trials=5)
    assert np.isneginf(counts.logpdf([-1, 2.5, 6, np.inf])).all()
    assert np.exp(counts.logpdf(range(6))).sum() == pytest.approx(1)
    assert counts.cdf([-np.inf, -0.5, 5, 99]).tolist() == [0, 0, 1, 1]
    assert counts.cdf(2.5).item() == counts.cdf(2).item()
    amounts = fitted("gamma").predictive(NEW.head(2))
    assert np.isneginf(amounts.logpdf([0, -1])).all()
    assert amounts.cdf([[-1], [np.inf]]).to_numpy().tolist() == [[0, 0], [1, 1]]


def test_trials_come_from_the_response_or_the_user():
    fit, new = bg.fit("cbind(won, trials - won) ~ x", DATA, family="binomial", method="mle"), NEW.head(3)
    np.testing.assert_allclose(fit.predictive(new[["x", "trials"]]).mean(), fit.predict(new) * new["trials"])
    upper = fit.predictive(new[["x"]], trials=[0, None, 1]).interval(0.99)["upper"]
    np.testing.assert_array_equal(upper, [0, np.nan, 1])
    with pytest.raises(bg.BayesGLMError, match="trials="):
        fit.predictive(new[["x"]])
    shares = bg.fit("I(won / trials) ~ x", DATA, family="binomial", weights="trials", method="mle")
    np.testing.assert_allclose(shares.predictive().mean(), fit.predictive().mean())
    with pytest.raises(bg.BayesGLMError, match="trials="):
        shares.predictive(new[["x"]])


def test_classes_keep_the_users_labels():
    grades = pd.Categorical.from_codes(DATA["grade"], ["poor", "fair", "good", "best"], ordered=True)
    fit = bg.fit("grade ~ x", DATA.assign(grade=grades), family="ordinal", draws=500, seed=1)
    predictive = fit.predictive({"x": [-8, 8]})
    assert predictive.quantile(0.5).tolist() == ["poor", "best"]
    assert set(predictive.sample(50, seed=1).ravel()) <= set(grades)
    np.testing.assert_allclose(predictive.cdf("fair"), predictive.mean()[["poor", "fair"]].sum(axis=1))
    np.testing.assert_allclose(np.exp(predictive.logpdf("good")), predictive.mean()["good"])


@pytest.mark.parametrize("method", ["mcmc", "mle"])
@pytest.mark.parametrize("family", ["gamma", "inverse_gaussian"])
def test_a_constrained_link_gives_quantiles_where_it_has_no_mean(family, method):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": (x := rng.uniform(0, 1, 80)), "y": rng.gamma(8, 1 / (2 - x) / 8)})
    fit = bg.fit("y ~ x", data, family=family, method=method, seed=1)
    edge = -fit.coef["Intercept"] / fit.coef["x"]
    predictive = fit.predictive({"x": [0.5, edge + 0.05]})
    with pytest.warns(bg.BayesGLMWarning, match="link='log'"):
        assert predictive.mean().isna().tolist() == [False, True]
    assert (predictive.mean_interval() > 0).all().all()
    assert_inverts(predictive, fit.family, (0.05, 0.5, 0.9))
    samples = predictive.sample(4000, seed=1)
    np.testing.assert_allclose((samples < predictive.quantile(0.5).to_numpy()).mean(axis=0), 0.5, atol=0.03)
    assert (samples > 0).all()
    with pytest.warns(bg.BayesGLMWarning, match="does not reach"):
        fit.predictive({"x": [1e3]}).interval()


def test_a_training_row_near_a_links_pole_keeps_its_mean():
    data = pd.DataFrame({"x": [0, 0, 0, 0, 0, 0, 1], "y": [1.0, 0.4, 2.2, 0.7, 1.5, 0.9, 30]})
    fit = bg.fit("y ~ x", data, family="exponential", seed=1)
    means, found = np.sort(1 / fit.draws.sum(axis=1)), fit.predict().iloc[-1]
    # Up to one draw in a thousand may be left out as wild.
    assert any(found == pytest.approx(means[: len(means) - wild].mean()) for wild in range(5))


def test_known_groups_the_population_and_new_groups():
    fit = bg.fit("real ~ x + (1|clinic)", simulate(300, seed=3, group_sd=1.0), seed=1)
    new = pd.DataFrame({"x": 0.0, "clinic": ["c1", "north", "north", "south"]})
    predictive = fit.predictive(new)
    correlation = np.corrcoef(predictive.sample(4000, seed=1).T)
    assert correlation[1, 2] > 0.5
    assert abs(correlation[1, 3]) < 0.2
    sigma, sd, intercept = (fit.draws[name].to_numpy() for name in ("sigma", "sd(Intercept|clinic)", "Intercept"))
    assert predictive.cdf(1.5)[1] == pytest.approx(stats.norm.cdf(1.5, intercept, np.hypot(sigma, sd)).mean(), abs=0.01)
    pd.testing.assert_series_equal(*(predictive.summary().iloc[row] for row in (1, 3)), check_names=False)
    assert predictive.mean()[1] == pytest.approx(intercept.mean())
    population = fit.predictive(new[["x"]], groups=False)
    assert population.cdf(1.5)[0] == pytest.approx(stats.norm.cdf(1.5, intercept, sigma).mean())
    assert_inverts(predictive, fit.family)
    table = fit.group_effects()
    assert table.loc[("clinic", "Intercept", "c1"), "mean"] == pytest.approx(predictive.mean()[0] - intercept.mean())
    assert fit.group_effects("clinic").loc["Intercept"].index.tolist() == [f"c{k}" for k in range(10)]


def test_memory_does_not_grow_with_rows_times_draws():
    fit, new = fitted("poisson"), simulate(30_000, seed=4)
    tracemalloc.start()
    table = fit.predictive(new).summary()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(new) * len(fit.draws) / 5
    pd.testing.assert_frame_equal(table.tail(3), fit.predictive(new.tail(3)).summary())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fitted("gaussian", "mle").prior_predictive(), "flat"),
        (lambda: bg.fit("real ~ x + z", DATA, prior={"z": bg.Flat()}, method="map").prior_predictive(), "flat on 'z'"),
        (lambda: fitted("gaussian").predictive(NEW, trials=3), "no trials"),
        (lambda: fitted("poisson").predictive(NEW, weights=2), "offset"),
        (lambda: fitted("binomial").predictive(NEW, trials=2.5), "whole numbers"),
        (lambda: fitted("gaussian").predictive(NEW).interval(95), "between 0 and 1"),
        (lambda: fitted("gaussian").predictive(NEW).quantile("median"), "between 0 and 1"),
        (lambda: fitted("gaussian").predictive(NEW).cdf([1, 2]), "2 values"),
        (lambda: fitted("gaussian").predictive(NEW).sample(10**7), "fewer draws"),
        (lambda: fitted("gaussian").predictive(NEW).sample(0), "whole number"),
        (lambda: fitted("categorical").predictive(NEW).interval(), "no order"),
        (lambda: fitted("categorical").predictive(NEW).logpdf("boat"), "boat"),
        (lambda: fitted("gaussian").score(NEW.drop(columns="real")), "real"),
        (lambda: fitted("gaussian").score(NEW.head(0)), "no complete row"),
        (lambda: fitted("poisson").latent(NEW), "binary"),
        (lambda: fitted("poisson").group_effects(), "no group terms"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(bg.BayesGLMError, match=message):
        call()
