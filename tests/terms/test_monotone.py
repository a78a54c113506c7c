"""Monotone effects, against isotonic regression and against importance sampling from the prior."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

import bayesglm as bg


def table(means, each=12, seed=0):
    rng, dose = np.random.default_rng(seed), np.repeat(np.arange(len(means)), each)
    eta = np.take(means, dose)
    return pd.DataFrame({"dose": dose, "y": rng.normal(eta), "hit": rng.binomial(1, special.expit(eta))})


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("hit", "bernoulli")])
def test_the_mle_is_the_better_isotonic_regression(response, family, seed):
    data = table(np.linspace(-0.3, 0.3, 6) * (-1) ** seed, 30, seed)
    fit, means = bg.fit(f"{response} ~ mo(dose)", data, family, method="mle"), data.groupby("dose")[response].mean()
    both = [optimize.isotonic_regression(means, increasing=rising).x for rising in (True, False)]
    fits = [
        bg.fit(f"{response} ~ C(step)", data.assign(step=each[data.dose]), family, method="mle")
        for each in both
        if np.ptp(each)
    ]
    best = max(fits, key=lambda each: each.loglik)
    assert_allclose(fit.predict(), best.predict(), atol=1e-5)
    assert (fit.loglik, fit.smooths().edf.item()) == pytest.approx((best.loglik, len(best.coef) - 1))


@pytest.mark.parametrize(
    "means", [[0, 0.1, 0.2, 0.2], [0, 1, 1, 1.2], [1.6, 0, 0, 1.6]], ids=["weak", "clear", "two modes"]
)
def test_the_posterior_is_the_weighted_prior(means):
    data, rng = table(means), np.random.default_rng(1)
    data["y"] += np.take(means, data.dose) - data.groupby("dose").y.transform("mean")
    priors = {"prior": bg.Normal(0, 1.5), "intercept_prior": bg.Flat(), "dispersion": 1}
    fit = bg.fit("y ~ mo(dose)", data, **priors, draws=3000, seed=1)
    levels = rng.normal(0, 1.5, (400_000, 1)) * rng.dirichlet(np.ones(3), 400_000).cumsum(axis=1)
    weights = special.softmax(-12 * 4 * np.var(np.pad(levels, ((0, 0), (1, 0))) - means, axis=1) / 2)
    draws = fit.draws.iloc[:, 1:].to_numpy()
    assert_allclose(draws.mean(axis=0), weights @ levels, atol=0.05)
    assert_allclose((draws**2).mean(axis=0), weights @ levels**2, rtol=0.08)
    assert (np.diff(draws, prepend=0) * draws[:, -1:] >= -1e-12).all()


def test_an_ordered_factor_keeps_its_order_and_a_prior_can_fix_the_direction():
    data = table([0, 1, 2])
    data["grade"] = pd.Categorical.from_codes(data.dose, ["low", "mid", "high"], ordered=True)
    assert_allclose(*(bg.fit(f"y ~ mo({name})", data, method="mle").coef for name in ("grade", "dose")))
    assert (
        bg.fit(
            "y ~ mo(grade)", data.assign(y=data.y - data.dose), prior={"mo(grade)": bg.Normal(0, 1, upper=0)}, seed=1
        ).draws.iloc[:, 1:3]
        <= 0
    ).all(axis=None)
    assert len(bg.fit("y ~ mo(dose)", data, seed=1).effects("dose")) == 2


def test_with_group_terms_a_rising_factor_has_the_mle_that_it_would_have_anyway():
    data = table([-1.5, 0, 1.5], 120).assign(g=np.resize(np.arange(40), 360))
    data["hit"] = np.where(data.g < 8, 1, data.hit)
    first, second = (bg.fit(f"hit ~ {term}(dose) + (1|g)", data, "bernoulli", method="mle") for term in ("mo", "C"))
    assert_allclose(first.params, second.params, rtol=1e-3)


@pytest.mark.parametrize(
    ("formula", "family", "words"),
    [
        ("y ~ mo(text)", "gaussian", r"mo\(text\).*order"),
        ("y ~ dose + mo(dose)", "gaussian", r"mo\(dose\).*collinear"),
        ("y ~ mo(row)", "gaussian", r"mo\(row\).*limit is 100"),
        ("y ~ mo(dose, by=text)", "gaussian", "no options"),
        ("sure ~ mo(dose)", "bernoulli", r"no maximum.*mo\(dose\)"),
    ],
)
def test_bad_input_names_the_term(formula, family, words):
    data = table([0, 0, 0, 0], 40)
    data = data.assign(
        text=np.take(list("bdac"), data.dose), row=data.index, sure=np.where(data.dose == 3, 1, data.hit)
    )
    with pytest.raises(bg.BayesGLMError, match=words):
        bg.fit(formula, data, family, method="mle")
