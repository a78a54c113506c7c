"""Average marginal effects, against statsmodels and algebra."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import special
from simulation import MODELS, fit_family, simulate

import bayesglm as bg

pytestmark = pytest.mark.filterwarnings("error")

DATA = simulate(300, seed=1).assign(flag=lambda rows: 1 * (rows["z"] > 0))


def mle(formula, data=DATA, **options):
    return bg.fit(formula, data, method="mle", **options)


def test_a_logit_matches_statsmodels():
    peer = smf.logit("hit ~ x + flag", DATA).fit(disp=0).get_margeff(dummy=True)
    table = mle("hit ~ x + flag", family="bernoulli").effects()
    assert table.index.tolist() == ["x", "flag: 1 vs 0"]
    np.testing.assert_allclose(table["estimate"], peer.margeff, rtol=1e-6)
    np.testing.assert_allclose(table[["lower", "upper"]], peer.conf_int(), rtol=1e-4)


def test_a_softmax_matches_statsmodels():
    peer = smf.mnlogit("code ~ x", DATA.assign(code=pd.factorize(DATA["choice"], sort=True)[0])).fit(disp=0)
    table = mle("choice ~ x", family="categorical").effects("x").loc["x"]
    assert table.index.tolist() == ["bus", "car", "train"]
    np.testing.assert_allclose(table["estimate"], peer.get_margeff().margeff[0], rtol=1e-6)
    np.testing.assert_allclose(table["se"], peer.get_margeff().margeff_se[0], rtol=1e-4)


@pytest.mark.parametrize("options", [{}, {"covariance": bg.Clustered("clinic")}])
def test_a_linear_models_effects_are_its_coefficients(options):
    fit = mle("real ~ x + g", **options)
    at_zero = fit.predictive({"x": [0], "g": ["a"]}).mean_interval().iloc[0]
    np.testing.assert_allclose(at_zero, fit.summary().loc["Intercept", ["lower", "upper"]])
    expected = fit.summary(0.9).loc[["x", "g[T.b]", "g[T.c]"], ["estimate", "se", "lower", "upper"]]
    np.testing.assert_allclose(fit.effects(prob=0.9), expected, rtol=1e-6)


def test_the_posterior_follows_interactions_and_transforms():
    fit = bg.fit("hit ~ x * z + I(x^2)", DATA, family="bernoulli", draws=500, seed=1)
    b, x, z = {name: values.to_numpy()[:, None] for name, values in fit.draws.items()}, *DATA[["x", "z"]].to_numpy().T
    mu = special.expit(b["Intercept"] + b["x"] * x + b["z"] * z + b["x:z"] * x * z + b["I(x ** 2)"] * x**2)
    each = (mu * (1 - mu) * (b["x"] + b["x:z"] * z + 2 * b["I(x ** 2)"] * x)).mean(axis=1)
    expected = [each.mean(), each.std(ddof=1), *np.quantile(each, [0.025, 0.975])]
    np.testing.assert_allclose(fit.effects("x").iloc[0], expected, rtol=1e-6)


def test_logarithms_offsets_and_dates_are_followed():
    data = DATA.assign(income=np.exp(4 * DATA["x"]), day=pd.Timestamp("2020") + pd.to_timedelta(DATA["z"] * 99, "D"))
    fit = mle("count ~ log(income) + day + offset(log(size))", data, family="poisson")
    mu = fit.predict()
    expected = [(mu * fit.coef["log(income)"] / data["income"]).mean(), mu.mean() * fit.coef["day"]]
    np.testing.assert_allclose(fit.effects()["estimate"], [*expected, (mu / data["size"]).mean()], rtol=1e-4)


def test_frequency_is_repetition():
    counted, repeated = (
        mle("count ~ x * g", family="poisson", frequency="w"),
        mle("count ~ x * g", DATA.loc[DATA.index.repeat(DATA["w"])], family="poisson"),
    )
    np.testing.assert_allclose(counted.effects(), repeated.effects(), rtol=1e-4)


def test_levels_and_chosen_values_are_contrasted():
    fit = mle("count ~ x + C(w) + I(z > 0.5)", family="poisson")

    def mean_at(rows=DATA, **values):
        return fit.predict(rows.assign(**values)).mean()

    assert fit.effects("w").loc["w: 3 vs 1", "estimate"] == pytest.approx(mean_at(w=3) - mean_at(w=1))
    assert fit.effects("z", values=[0, 1])["estimate"].item() == pytest.approx(mean_at(z=1) - mean_at(z=0))
    one = DATA.head(1)
    assert fit.effects("w", one)["estimate"].iloc[0] == pytest.approx(mean_at(one, w=2) - mean_at(one, w=1))
    assert fit.effects("x", one)["estimate"].item() == pytest.approx(mean_at(one) * fit.coef["x"])


def test_group_slopes_count_unless_they_are_left_out():
    fit = bg.fit("real ~ x + (x|clinic)", simulate(200, seed=2, group_sd=1.0), seed=1)
    slope = fit.group_effects("clinic").loc[("x", "c3"), "mean"]
    new = {"x": [0.2], "clinic": ["c3"]}
    assert fit.effects("x", new)["mean"].item() == pytest.approx(fit.coef["x"] + slope)
    assert fit.effects("x", groups=False)["mean"].item() == pytest.approx(fit.coef["x"])
    with pytest.raises(bg.BayesGLMError, match="group_effects"):
        fit.effects("clinic")


@pytest.mark.parametrize("name", MODELS)
def test_the_mode_and_the_posterior_agree(name):
    point, posterior = fit_family(name, DATA, method="map").effects(), fit_family(name, DATA, draws=500).effects()
    assert ((point["estimate"] - posterior["mean"]).abs() < 0.5 * posterior["sd"]).all()
    np.testing.assert_allclose(point["se"], posterior["sd"], rtol=0.2)


def test_an_effect_outside_a_links_range_is_undefined():
    with pytest.warns(bg.BayesGLMWarning, match="undefined"):
        assert mle("size ~ z", family="gamma").effects("z", values=[0, -50]).isna().all().all()


@pytest.mark.parametrize(
    ("formula", "name", "message"),
    [
        ("real ~ x", "X", "Did you mean 'x'"),
        ("real ~ I(x > 0)", "x", "steps"),
        ("real ~ trials + I(trials > 5)", "trials", "steps"),
        ("real ~ 1", None, "no predictors"),
    ],
)
def test_what_has_no_effect_is_refused(formula, name, message):
    with pytest.raises(bg.BayesGLMError, match=message):
        mle(formula).effects(name)
