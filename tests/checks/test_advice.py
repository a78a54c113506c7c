"""The call that a failed check prints is the user's own, runs as it stands, and mends the fault."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import bayesglm as bg

ROWS = 500


def table_of(response, seed=0):
    rng = np.random.default_rng(seed)
    x, z = rng.uniform(-2, 2, (2, ROWS))
    columns = {"x": x, "z": z, "g": rng.choice(list("abc"), ROWS), "w": rng.integers(1, 3, ROWS)}
    return pd.DataFrame(columns | {"y": response(rng, x, z)})


def pasted(call, data, **names):
    return eval(call, {name: getattr(bg, name) for name in bg.__all__} | {"data": data} | names)


def advised(check, formula, data, family="gaussian", **options):
    report = bg.fit(formula, data, family, **({"method": "mle"} | options)).check_assumptions()
    call = report.calls[check]
    assert call in str(report).splitlines()
    assert report.table.loc[check, "advice"].splitlines()[-1] == call
    return call


def wave(rng, x, z):
    return rng.normal(x + 1.5 * np.sin(2 * z))


def with_zeros(rng, counts):
    return counts * (rng.random(ROWS) > 0.3)


@pytest.mark.parametrize(
    ("check", "family", "response", "formula", "new_family"),
    [
        ("linearity", "gaussian", wave, "y ~ x + s(z)", None),
        ("linearity", "gaussian", lambda rng, x, z: rng.normal(x + z + x * z / 2), "y ~ x + z + x:z", None),
        ("linearity", "poisson", lambda rng, x, z: rng.poisson(np.exp(2 - x**2 / 3)), "y ~ s(x) + z", "poisson"),
        ("homoskedasticity", "gaussian", lambda rng, x, z: rng.normal(x, np.exp(z / 2)), "y ~ x + z; sigma ~ z", None),
        ("normality", "gaussian", lambda rng, x, z: x + rng.standard_t(3, ROWS), "y ~ x + z", "student_t"),
        ("normality", "gaussian", lambda rng, x, z: rng.lognormal(x / 4, 0.7), "y ~ x + z", "lognormal"),
        (
            "dispersion",
            "poisson",
            lambda rng, x, z: rng.poisson(rng.gamma(2, np.exp(x / 2))),
            None,
            "negative_binomial",
        ),
        (
            "zeros",
            "poisson",
            lambda rng, x, z: with_zeros(rng, rng.poisson(np.exp(1 + x / 2))),
            None,
            "zero_inflated_poisson",
        ),
        (
            "zeros",
            "poisson",
            lambda rng, x, z: with_zeros(rng, rng.poisson(rng.gamma(4, np.exp(1 + x / 2)))),
            None,
            "zero_inflated_negative_binomial",
        ),
    ],
)
def test_the_call_mends_the_fault(check, family, response, formula, new_family):
    data = table_of(response)
    call = advised(check, "y ~ x + z", data, family)
    named = f'family="{new_family}", ' if new_family else ""
    assert call == f'fit("{formula or "y ~ x + z"}", data, {named}method="mle")'
    assert pasted(call, data).check_assumptions().ok


def test_clumped_trials_get_a_beta_binomial_with_the_same_link():
    data = table_of(lambda rng, x, z: rng.binomial(20, rng.beta(8 * special.ndtr(x / 3), 8 * special.ndtr(-x / 3))))
    call = advised("dispersion", "cbind(y, 20 - y) ~ x", data, "binomial", link="probit")
    assert call == 'fit("cbind(y, 20 - y) ~ x", data, family="beta_binomial", link="probit", method="mle")'
    assert pasted(call, data).check_assumptions().ok


def test_a_spread_has_the_familys_own_parameter():
    data = table_of(lambda rng, x, z: rng.gamma(5 * np.exp(z), np.exp(x / 3 - z)))
    call = advised("homoskedasticity", "y ~ x + z", data, "gamma", link="log")
    assert call.startswith('fit("y ~ x + z; shape ~ z", data, family="gamma", link="log"')


def test_the_users_arguments_are_kept():
    options = {
        "method": "map",
        "prior": {"x": bg.Normal(1, 0.123456789), "g": bg.Laplace(0, 2)},
        "intercept_prior": bg.Normal(0, 5),
        "dispersion": 1.25,
        "weights": "w",
    }
    data = table_of(wave)
    call = advised("linearity", "y ~ x + z + g", data, **options)
    assert call == (
        'fit("y ~ x + s(z) + g", data, method="map", prior={"x": Normal(mu=1, sigma=0.123456789), '
        '"g": Laplace(mu=0, b=2)}, intercept_prior=Normal(mu=0, sigma=5), dispersion=1.25, weights="w")'
    )
    expected = bg.fit("y ~ x + s(z) + g", data, **options)
    np.testing.assert_allclose(pasted(call, data).predict(), expected.predict())


def test_given_priors_of_groups_smooths_and_parameters_are_told_from_defaults():
    data = table_of(wave).assign(shop=np.arange(ROWS) % 20)
    formula = "y ~ s(x) + z + (1|shop); sigma ~ g"
    assert "prior" not in advised("linearity", formula, data, method="map")
    priors = {"prior": {"s(x)": bg.HalfNormal(2), "sigma|g": bg.Normal(0, 1)}, "group_prior": bg.Exponential(3)}
    call = advised("linearity", formula, data, method="map", **priors)
    assert '"s(x)": HalfNormal(sigma=2)' in call and '"sigma|g": Normal(' in call and "Exponential(rate=3)" in call
    pasted(call, data)


def test_odd_names_are_quoted_and_a_long_call_is_not_wrapped():
    name = 'the "true"  <dose> \\ it\'s; ' + "very " * 25 + "long"
    data = table_of(wave).rename(columns={"z": name})
    call = advised("linearity", f"y ~ x + `{name}`", data)
    assert pasted(call, data).check_assumptions().ok
    shown = bg.fit(f"y ~ x + `{name}`", data, method="mle").check_assumptions()._repr_html_()
    assert "<pre>fit(" in shown and "<dose>" not in shown


@pytest.mark.parametrize(
    ("terms", "amended"),
    [
        ("x + z + I(z**2)", "x + s(z)"),
        ("x + poly(z, 2)", "x + s(z)"),
        ("x + g*z", "x + g*z + s(z)"),
        (". - w", ". - w + s(z)"),
        ("x + s(z, k=3)", "x + s(z, k=6)"),
    ],
)
def test_a_smooth_takes_the_place_of_what_was_there(terms, amended):
    data = table_of(wave)
    call = advised("linearity", f"y ~ {terms}", data)
    assert call == f'fit("y ~ {amended}", data, method="mle")'
    assert "linearity" not in pasted(call, data).check_assumptions().failed


def test_a_monotone_effect_that_turns_back_is_freed():
    data = table_of(lambda rng, x, z: rng.normal(np.array([0, 1, 2, 1])[np.arange(ROWS) % 4]))
    data = data.assign(dose=np.arange(ROWS) % 4).sample(frac=1, random_state=0)
    assert advised("linearity", "y ~ mo(dose)", data) == 'fit("y ~ C(dose)", data, method="mle")'


def test_options_that_would_be_refused_are_left_out():
    assert "covariance" not in advised("linearity", "y ~ x + z", table_of(wave), covariance="HC3")
    spread = table_of(lambda rng, x, z: rng.normal(x, np.exp(z / 2))).assign(shop=np.arange(ROWS) % 20)
    call = advised("homoskedasticity", "y ~ x + z + (1|shop)", spread, method="reml")
    assert call == 'fit("y ~ x + z + (1|shop); sigma ~ z", data, method="mle")'
    call = advised("homoskedasticity", "y ~ x + z", spread, covariance=bg.Clustered("shop"), dispersion=1.0)
    assert call == 'fit("y ~ x + z; sigma ~ z", data, method="mle", covariance=Clustered("shop"))'
    pasted(call, spread)


def test_a_ridge_answers_collinearity_and_is_not_advised_again():
    data = table_of(lambda rng, x, z: rng.normal(x)).assign(near=lambda d: d["x"] + np.sin(np.arange(ROWS)) / 9)
    call = advised("multicollinearity", "y ~ x + z + near", data)
    assert call == 'fit("y ~ x + z + near", data, method="map", prior=Ridge())'
    report = pasted(call, data).check_assumptions()
    assert report.ok and report.table.loc["multicollinearity", "statistic"] > 10
    elsewhere = bg.fit("y ~ x + z + near", data, method="map", prior={"z": bg.Ridge(0.1)})
    assert elsewhere.check_assumptions().failed == ["multicollinearity"]
    assert "Ridge" not in advised("multicollinearity", "y ~ s(x) + s(near)", data)


def test_what_the_model_has_is_not_advised():
    data = table_of(lambda rng, x, z: rng.normal(x, np.exp((x + z) / 2)))
    assert '; sigma ~ x + z"' in advised("homoskedasticity", "y ~ x + z; sigma ~ x", data)
    skewed = table_of(lambda rng, x, z: x + rng.exponential(size=ROWS))
    report = bg.fit("y ~ x", skewed, "student_t", method="mle").check_assumptions()
    assert "normality" in report.failed and "student_t" not in report.table.loc["normality", "advice"]


def test_rows_in_groups_get_a_group_term():
    data = table_of(lambda rng, x, z: rng.normal(x + np.repeat(rng.normal(size=50), 10)))
    data = data.assign(visit=np.arange(ROWS) % 10, **{"the school": np.arange(ROWS) // 10})
    call = advised("independence", "y ~ x", data)
    assert call == 'fit("y ~ x + (1|`the school`)", data, method="mle")'
    assert pasted(call, data).check_assumptions().ok


def test_a_changing_hazard_ratio_gets_a_shape():
    data = table_of(lambda rng, x, z: np.exp(x / 3) * rng.weibull(np.exp(0.5 + z / 3)))
    call = advised("proportional hazards", "Surv(y, y > 0) ~ x + z", data, "cox")
    assert call == 'fit("Surv(y, y > 0) ~ x + z; shape ~ z", data, family="weibull", method="mle")'
    assert pasted(call, data).check_assumptions().ok


def serial(rng, series, length):
    noise = rng.normal(size=(series, length))
    noise[:, 0] /= np.sqrt(1 - 0.7**2)
    for k in range(1, length):
        noise[:, k] += 0.7 * noise[:, k - 1]
    x = rng.normal(size=noise.size)
    return pd.DataFrame({"x": x, "y": x + noise.ravel()})


@pytest.mark.parametrize(
    ("shape", "columns", "terms", "amended"),
    [
        ((1, 300), {"id": np.arange(300), "date": pd.date_range("2020", periods=300)}, "x", 'ar1(date)", data'),
        ((1, 300), {}, "x", 'ar1(row)", data.assign(row=range(len(data)))'),
        ((30, 20), {"firm": np.arange(600) // 20, "year": np.arange(600) % 20}, "x", 'ar1(year, by=firm)", data'),
        ((30, 20), {"firm": np.arange(600) // 20, "t": np.arange(600) % 20}, "x + t", 'ar1(t, by=firm)", data'),
        ((30, 20), {"firm": np.arange(600) // 20, "t": np.arange(600)}, "x + (1|firm)", 'ar1(t, by=firm)", data'),
        ((2, 520), {"site": np.repeat(["a", "b"], 520), "t": np.arange(1040) % 520}, "x", 'ar1(t, by=site)", data'),
    ],
    ids=["dates", "no time", "panel", "time as a term", "beside groups", "long series"],
)
def test_serial_correlation_gets_the_tables_own_time(shape, columns, terms, amended):
    data = serial(np.random.default_rng(0), *shape).assign(**columns)
    call = advised("independence", f"y ~ {terms}", data)
    assert call == f'fit("y ~ {terms} + {amended}, method="mle")'
    assert pasted(call, data).check_assumptions().ok


def test_unsorted_rows_of_a_series_are_traced_to_their_columns():
    data = serial(np.random.default_rng(0), 1, ROWS).assign(t=np.arange(ROWS)).sample(frac=1, random_state=0)
    data["y"] += 2 * np.sin(4 * data["x"])
    assert advised("linearity", "y ~ s(x, k=4) + ar1(t)", data).startswith('fit("y ~ s(x, k=8) + ar1(t)"')
    report = bg.fit("y ~ s(x, k=4) + ar1(t)", data, method="mle").check_assumptions()
    assert report.curved == "x"
