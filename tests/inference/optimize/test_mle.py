"""Maximum likelihood, against statsmodels, closed forms and exact arithmetic; and what bad input says."""

from functools import partial

import mpmath as mp
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from family_cases import FAMILIES
from numpy.testing import assert_allclose
from simulation import MODELS, fit_family, simulate
from statsmodels.miscmodels.ordinal_model import OrderedModel

import bayesglm as bg

DATA = simulate(300)
X = np.column_stack([np.ones(len(DATA)), DATA.z, DATA.g == "b", DATA.g == "c"])
PEERS = {
    "gaussian": sm.families.Gaussian,
    "bernoulli": sm.families.Binomial,
    "binomial": sm.families.Binomial,
    "poisson": sm.families.Poisson,
    "gamma": sm.families.Gamma,
    "inverse_gaussian": sm.families.InverseGaussian,
    "tweedie": partial(sm.families.Tweedie, var_power=1.5),
}
PEER_LINKS = {
    "identity": sm.families.links.Identity,
    "log": sm.families.links.Log,
    "logit": sm.families.links.Logit,
    "probit": sm.families.links.Probit,
    "cloglog": sm.families.links.CLogLog,
    "inverse": sm.families.links.InversePower,
    "inverse_squared": sm.families.links.InverseSquared,
    "sqrt": sm.families.links.Sqrt,
}


def mle(name, data=DATA, terms="z + g", **options):
    return fit_family(name, data, terms, method="mle", **options)


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.DomainWarning")
@pytest.mark.parametrize(
    ("name", "link"), [(name, link.name) for name in PEERS for link in bg.families.BUILT_IN[name].links]
)
@pytest.mark.parametrize("weighted", [False, True])
def test_against_statsmodels(name, link, weighted):
    data = DATA.assign(real=DATA.real + 4)
    y, offset = data[["won", "lost"] if name == "binomial" else MODELS[name][0]], data.x / 1000
    ours = mle(name, data, "z + g + offset(x / 1000)", link=link, weights="w" if weighted else None)
    family = PEERS[name](PEER_LINKS[link](), check_link=False)
    peer = sm.GLM(y, X, family, offset=offset, var_weights=data.w if weighted else None)
    theirs = peer.fit(start_params=0.95 * ours.coef.to_numpy(), tol=1e-12, tol_criterion="params")
    assert_allclose(ours.coef, theirs.params, rtol=1e-6, atol=1e-8)
    assert_allclose(ours.se, theirs.bse, rtol=1e-5)
    assert_allclose([ours.deviance, ours.dispersion], [theirs.deviance, theirs.scale], rtol=1e-6)
    if not ours.family.dispersed and not weighted:
        assert ours.aic == pytest.approx(theirs.aic)


def test_a_gaussians_likelihood_counts_sigma():
    ours, theirs = mle("gaussian", weights="w"), sm.WLS(DATA.real, X, DATA.w).fit()
    assert_allclose([ours.loglik, ours.aic], [theirs.llf, theirs.aic + 2])
    assert_allclose(ours.summary()[["lower", "upper"]][:4], theirs.conf_int())


def test_the_negative_binomial():
    ours, theirs = mle("negative_binomial"), sm.NegativeBinomial(DATA.clumped, X).fit(method="newton", disp=0)
    assert_allclose(ours.params, [*theirs.params[:4], 1 / theirs.params["alpha"]], rtol=1e-6)
    assert ours.aic == pytest.approx(theirs.aic)
    known = sm.GLM(DATA.clumped, X, sm.families.NegativeBinomial(alpha=theirs.params["alpha"])).fit(tol=1e-12)
    assert_allclose([*ours.se, ours.deviance], [*known.bse, known.deviance], rtol=1e-5)


def test_counts_with_no_extra_spread_fall_back_on_the_poisson():
    data = DATA.assign(clumped=DATA.w)
    with pytest.warns(bg.BayesGLMWarning, match="theta grows without bound"):
        fit = mle("negative_binomial", data)
    assert_allclose(fit.coef, mle("poisson", data.assign(count=DATA.w)).coef, atol=1e-5)


def test_the_softmax():
    ours, theirs = mle("categorical"), sm.MNLogit(DATA.choice, X).fit(disp=0)
    assert_allclose(ours.coef, theirs.params.to_numpy().T.ravel(), rtol=1e-6)
    assert_allclose(ours.se, theirs.bse.to_numpy().T.ravel(), rtol=1e-6)
    assert ours.aic == pytest.approx(theirs.aic)


def test_counts_of_classes_are_repeated_choices():
    long = DATA.melt(["z", "g"], ["red", "green", "blue"], "colour", "times")
    choices = mle(
        "categorical", long.assign(choice=pd.Categorical(long.colour, long.colour.unique())), frequency="times"
    )
    assert_allclose(mle("multinomial").coef, choices.coef, rtol=1e-6)
    assert_allclose(mle("multinomial").se, choices.se, rtol=1e-6)


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_the_ordinal(link):
    ours, peer = mle("ordinal", link=link), OrderedModel(DATA.grade, X[:, 1:], distr=link)
    theirs = peer.fit(method="bfgs", gtol=1e-7, disp=0)
    assert_allclose(ours.params, [*theirs.params[:3], *peer.transform_threshold_params(theirs.params)[1:-1]], atol=1e-5)
    assert_allclose(ours.se, theirs.bse[:3], rtol=1e-4)
    assert ours.aic == pytest.approx(theirs.aic)


@pytest.mark.parametrize(
    "name", [name for name in MODELS if "(" not in MODELS[name][0] and FAMILIES[name].linear_in_weights]
)
def test_one_factor_gives_each_levels_average(name):
    y = DATA[MODELS[name][0]]
    averages = (pd.get_dummies(y) if name in ("categorical", "ordinal") else y).astype(float)
    if name == "ordinal":
        assert_allclose(mle(name, terms="1").predict().iloc[0], averages.mean(), rtol=1e-7)
    else:
        assert_allclose(mle(name, terms="g").predict(), averages.groupby(DATA.g).transform("mean"), rtol=1e-7)


def test_a_two_by_two_table_gives_the_log_odds_ratio():
    fit = bg.fit("cbind(a, b) ~ x", {"a": [12, 30], "b": [40, 9], "x": [0, 1]}, "binomial", method="mle")
    assert fit.coef["x"] == pytest.approx(np.log(30 * 40 / (12 * 9)))
    assert fit.se["x"] == pytest.approx(np.sqrt(1 / 12 + 1 / 30 + 1 / 40 + 1 / 9))


def test_an_exponential_rate():
    fit = mle("exponential", terms="1", link="inverse")
    assert_allclose([fit.coef.item(), fit.se.item()], np.array([1, len(DATA) ** -0.5]) / DATA.wait.mean())


@pytest.mark.parametrize(
    ("low", "high", "degree", "digits"), [(0, 20, 5, 9), (1950, 2020, 3, 8), (-9, -3, 10, 6), (1e9, 1e9 + 50, 1, 10)]
)
def test_ill_conditioned_polynomials_keep_their_digits(low, high, degree, digits):
    x = np.linspace(low, high, 60)
    powers, y = np.vander(x, degree + 1, increasing=True), np.sin(np.arange(60) / 9) + DATA.z[:60].to_numpy() / 10
    with mp.workdps(120):
        exact = mp.matrix(powers.tolist())
        inverse = (exact.T * exact) ** -1
        coef = inverse * exact.T * mp.matrix(y.tolist())
        variance = mp.norm(mp.matrix(y.tolist()) - exact * coef) ** 2 / (59 - degree)
        se = [float(mp.sqrt(variance * inverse[k, k])) for k in range(degree + 1)]
    fit = bg.fit("y ~ .", {"y": y} | {f"p{k}": powers[:, k] for k in range(1, degree + 1)}, method="mle")
    assert_allclose(fit.coef, [float(value) for value in coef], rtol=10.0**-digits)
    assert_allclose(fit.se, se, rtol=10.0**-digits)


@pytest.mark.parametrize("name", MODELS)
def test_wild_scales_change_no_fit(name):
    plain, wild = mle(name, terms="x + I(x^2) + z"), mle(name, terms="I(x + 2000) + I((x + 2000)^2) + I(z * 1e-12)")
    assert wild.deviance == pytest.approx(plain.deviance, rel=1e-8)
    assert_allclose(wild.se.iloc[-2:], plain.se.iloc[-2:] * [1, 1e12], rtol=1e-5)


def test_a_perfect_line():
    fit = bg.fit("y ~ x", {"x": [1, 2, 3, 4], "y": [3, 5, 7, 9]}, method="mle")
    assert_allclose([*fit.coef, *fit.se], [1, 2, 0, 0], atol=1e-12)


def with_first(column, value):
    return DATA.assign(**{column: np.r_[value, DATA[column][1:]]})


@pytest.mark.parametrize("method", ["mle", "map", "mcmc"])
@pytest.mark.parametrize(
    ("formula", "data", "family", "message"),
    [
        ("real ~ xx", DATA, "gaussian", "'xx'"),
        ("rael ~ x", DATA, "gaussian", "'rael'.*'real'"),
        ("real ~ x", DATA, "gausian", "'gausian'.*'gaussian'"),
        ("loss ~ x", DATA, "tweedie(1.5)", "To estimate the power"),
        ("count ~ x", with_first("count", -1), "poisson", "'count' holds '-1'"),
        ("count ~ x", with_first("count", 0.5), "negative_binomial", "'count' holds '0.5'"),
        ("size ~ x", with_first("size", 0), "gamma", "above zero.*'size'"),
        ("loss ~ x", with_first("loss", -2), bg.families.Tweedie(1.5), "'loss' holds '-2'"),
        ("hit ~ x", with_first("hit", 2), "bernoulli", "'hit' holds '2'"),
        ("cbind(won, lost) ~ x", with_first("lost", -1), "binomial", "holds '-1'"),
        ("choice ~ x", DATA, "bernoulli", "two classes.*'choice'"),
        ("choice ~ x", DATA, "gaussian", "'choice' holds labels"),
        ("choice ~ x", DATA, "multinomial", "family='categorical'"),
        ("real ~ x", with_first("x", np.inf), "gaussian", "'x'.*infinite"),
        ("real ~ x", with_first("real", -np.inf), "gaussian", "'real'.*infinite"),
        ("real ~ log(count)", DATA, "gaussian", r"log\(count\)"),
        ("real ~ x + z + both", DATA.assign(both=DATA.x - DATA.z), "gaussian", "collinear: 'both'.*'x', 'z'"),
        ("hit ~ x + one", DATA.assign(one=1), "bernoulli", "'one' is constant"),
        ("real ~ x", DATA[:0], "gaussian", "no rows"),
        ("real ~ x", DATA.assign(x=np.nan), "gaussian", "(?i)no (complete )?rows"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_names_its_cause(formula, data, family, message, method):
    with pytest.raises(bg.BayesGLMError, match=message):
        bg.fit(formula, data, family, method=method)


@pytest.mark.parametrize(
    ("name", "link", "changes", "message"),
    [
        ("bernoulli", "logit", {"hit": DATA.z > 0.2}, "'z'.*separation"),
        ("bernoulli", "probit", {"hit": DATA.z > 0.2}, "'z'.*separation"),
        ("bernoulli", "cloglog", {"hit": DATA.z > 0.2}, "'z'.*separation"),
        ("bernoulli", "logit", {"hit": DATA.hit * (DATA.g != "c")}, r"'g\[T.c\]' can.*separation"),
        ("bernoulli", "logit", {"hit": 0}, "same extreme value"),
        ("categorical", "logit", {"choice": DATA.choice.mask(DATA.g == "b", "car")}, r"g\[T.b\].*separation"),
        ("ordinal", "logit", {"grade": np.digitize(DATA.z, [-0.5, 0, 0.5])}, "'z'.*separation"),
        ("poisson", "log", {"count": DATA["count"] * (DATA.g != "b")}, r"'g\[T.b\]'.*level of zeros"),
        ("negative_binomial", "log", {"clumped": DATA.clumped * (DATA.g != "b")}, r"'g\[T.b\]'"),
        ("poisson", "identity", {"count": DATA["count"] * (DATA.z > 0)}, "edge"),
    ],
)
def test_a_likelihood_without_a_maximum_names_its_cause(name, link, changes, message):
    with pytest.raises(bg.BayesGLMError, match=message):
        mle(name, DATA.assign(**changes), link=link)


def test_near_separation_is_still_fitted():
    z = np.linspace(-1, 1, 400)
    hit = (z > 0) ^ np.isin(np.arange(400), [199, 200])
    theirs = sm.Logit(hit, sm.add_constant(z)).fit(disp=0, maxiter=100)
    assert_allclose(mle("bernoulli", {"z": z, "hit": hit}, "z").coef, theirs.params, rtol=1e-6, atol=1e-8)
