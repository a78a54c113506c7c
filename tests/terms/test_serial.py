"""Serial correlation, against dense multivariate normals."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import bayesglm as bg


def correlation(data, rho):
    gaps = np.abs(np.subtract.outer(*[data.t.to_numpy()] * 2))
    return rho**gaps * np.equal.outer(*[data.g.to_numpy(object)] * 2)


def table(rho=0.7, series=4, length=30, seed=0):
    """With gaps, and in no order."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"g": np.repeat(list("abcdefghij")[:series], length), "t": np.tile(np.arange(length), series)})
    data = data.sample(frac=0.85, random_state=seed, ignore_index=True)
    x, e = rng.normal(size=len(data)), np.linalg.cholesky(correlation(data, rho)) @ rng.normal(size=len(data))
    return data.assign(x=x, y=1 + x + e, count=rng.poisson(np.exp(1.5 + x / 2 + e / 2)), w=rng.uniform(0.5, 2, len(x)))


DATA = table()
FORMULA = "y ~ x + ar1(t, by=g)"


def moments(data, p, weights=1.0):
    sd = p["sigma"] if "sigma" in p else np.exp(p["sigma|Intercept"] + p["sigma|x"] * data.x.to_numpy())
    sd = sd / np.sqrt(weights) + np.zeros(len(data))
    between = p.get("sd(Intercept|g)", 0) ** 2 * np.equal.outer(*[data.g.to_numpy(object)] * 2)
    return p["Intercept"] + p["x"] * data.x.to_numpy(), np.outer(sd, sd) * correlation(data, p["rho"]) + between


def assert_is_the_maximum(fit, loglik):
    assert fit.loglik == pytest.approx(loglik(fit.params), abs=1e-5)
    for name, error in fit.summary()["se"].dropna().items():
        up, down = (loglik(fit.params + step * error * (fit.params.index == name)) for step in (0.01, -0.01))
        assert abs(up - down) < 2e-4, name


@pytest.mark.parametrize(
    ("more", "data", "weights"),
    [
        ("", DATA, None),
        ("", table(-0.6), "w"),
        ("", table(series=2, length=200), "w"),
        ("", DATA.assign(t=DATA.t**1.2), None),
        (" + (1|g)", (wide := table(series=10, length=12)).assign(y=wide.y + wide.g.map(ord) % 5), None),
        ("; sigma ~ x", DATA, "w"),
    ],
)
def test_the_mle_maximises_the_dense_likelihood(more, data, weights):
    fit = bg.fit(FORMULA + more, data, method="mle", weights=weights)
    given = data[weights].to_numpy() if weights else 1.0
    assert_is_the_maximum(fit, lambda p: stats.multivariate_normal(*moments(data, p, given)).logpdf(data.y))


def test_t_errors_have_t_innovations():
    rng, y = np.random.default_rng(0), np.zeros(200)
    for k, noise in enumerate(rng.standard_t(3, 199), 1):
        y[k] = 0.6 * y[k - 1] + noise

    def loglik(p):
        e, scale = y - p["Intercept"], p["sigma"] * np.sqrt(1 - p["rho"] ** 2)
        return (
            stats.t.logpdf(e[0], p["nu"], 0, p["sigma"])
            + stats.t.logpdf(e[1:], p["nu"], p["rho"] * e[:-1], scale).sum()
        )

    assert_is_the_maximum(bg.fit("y ~ ar1(t)", {"y": y, "t": range(200)}, "student_t", method="mle"), loglik)


@pytest.mark.parametrize("more", ["", " + (1|g)"])
def test_a_latent_series_maximises_the_dense_laplace_approximation(more):
    data = table(series=10, length=10)
    data["count"] *= 1 + 2 * (data.g < "e")

    def loglik(p):
        mean, covariance = moments(data, pd.concat([p, pd.Series({"sigma": p["sd(Intercept|ar1(t, by=g))"]})]))
        precision, y, u = (
            np.linalg.inv(covariance),
            data["count"].to_numpy(),
            np.log(data["count"].to_numpy() + 1) - mean,
        )
        for _ in range(12):
            hessian = precision + np.diag(np.exp(mean + u))
            u = u + np.linalg.solve(hessian, y - np.exp(mean + u) - precision @ u)
        joint = stats.poisson.logpmf(y, np.exp(mean + u)).sum() - u @ precision @ u / 2
        return joint - np.linalg.slogdet(covariance @ hessian)[1] / 2

    assert_is_the_maximum(bg.fit(f"count ~ x + ar1(t, by=g){more}", data, "poisson", method="mle"), loglik)


def conditional(p, known, new):
    mean, covariance = moments(pd.concat([known, new]), p)
    old, rest = slice(len(known)), slice(len(known), None)
    gain = np.linalg.solve(covariance[old, old], covariance[old, rest]).T
    return mean[rest] + gain @ (known.y - mean[old]), covariance[rest, rest] - gain @ covariance[old, rest]


@pytest.mark.parametrize("more", ["", "; sigma ~ x"])
def test_forecasts_and_filled_gaps_are_the_conditional_normal(more):
    data = DATA[~DATA.t.between(10, 12)]
    new = pd.DataFrame({"g": list("aaaabbz"), "t": [30, 31, 35, -2, 10, 11, 3], "x": np.linspace(-1, 1, 7)})
    fit = bg.fit(FORMULA + more, data, seed=1)
    means, covariances = zip(*(conditional(p, data, new) for _, p in fit.draws.iloc[::8].iterrows()), strict=True)
    predictive = fit.predictive(new)
    assert_allclose(predictive.mean_draws()[::8], means, atol=1e-8)
    assert_allclose(
        np.cov(predictive.sample(40_000, seed=1).T),
        np.cov(np.transpose(means)) + np.mean(covariances, axis=0),
        atol=0.05,
    )
    sds = np.sqrt(np.diagonal(covariances, axis1=1, axis2=2))
    assert_allclose(special.ndtr((predictive.quantile(0.9).to_numpy() - means) / sds).mean(axis=0), 0.9, atol=0.005)
    assert_allclose(fit.predict(new[["x"]], groups=False), fit.coef["Intercept"] + fit.coef["x"] * new.x)


def test_residuals_are_innovations():
    fit = bg.fit(FORMULA, DATA, method="mle")
    order = DATA.sort_values(["g", "t"]).index
    mean, covariance = moments(DATA.loc[order], fit.params)
    expected = np.linalg.solve(np.linalg.cholesky(covariance), DATA.y[order] - mean) * fit.params["sigma"]
    assert_allclose(fit.residuals("pearson")[order], expected, atol=1e-8)
    assert fit.influence()["leverage"].sum() == pytest.approx(2, abs=0.15)


def test_loo_gives_each_row_all_the_others():
    fit, densities = bg.fit(FORMULA, DATA, seed=1), []
    for _, p in fit.draws.iloc[::4].iterrows():
        mean, covariance = moments(DATA, p)
        precision = np.linalg.inv(covariance)
        densities.append(
            stats.norm.logpdf(precision @ (DATA.y - mean) / precision.diagonal(), 0, precision.diagonal() ** -0.5)
        )
    expected = (np.log(len(densities)) - special.logsumexp(-np.array(densities), axis=0)).sum()
    assert fit.loo().elpd == pytest.approx(expected, abs=0.4)
    assert expected - 10 < fit.kfold(20).elpd < expected + 3


def test_many_rows_are_no_more_independent_than_a_few():
    fit = bg.fit(FORMULA, data := table(0.9, series=10, length=150), seed=1)
    assert fit.loo().elpd > bg.fit("y ~ x", data, seed=1).loo().elpd + 0.8 * len(data)


def test_the_evidence_is_that_of_quadrature():
    priors = {"prior": bg.Normal(0, 2), "intercept_prior": bg.Normal(0, 2), "dispersion": 1}
    centred, rhos = DATA.x - DATA.x.mean(), np.linspace(0.3, 0.95, 66)
    heights = [
        stats.multivariate_normal(cov=4 + 4 * np.outer(centred, centred) + correlation(DATA, r)).logpdf(DATA.y)
        for r in rhos
    ]
    found = bg.fit(FORMULA, DATA, **priors, seed=1).log_evidence()
    assert found["estimate"] == pytest.approx(special.logsumexp(heights) + np.log(0.01 / 2), abs=0.03)


def test_a_latent_forecast_starts_from_the_last_value_and_widens():
    data = table(0.9, series=1, length=100)
    fit, last = bg.fit("count ~ x + ar1(t)", data, "poisson", seed=1), data.t.max()
    eta = (
        fit.predictive({"x": 0, "t": last + np.array([0, 1, 2, 500])}).mean_draws("link")
        - fit.draws[["Intercept"]].to_numpy()
    )
    rho, sd = fit.draws["rho"].to_numpy(), fit.draws["sd(Intercept|ar1(t))"].to_numpy()
    innovations = (eta[:, 1:3] - rho[:, None] * eta[:, :2]) / (sd * np.sqrt(1 - rho**2))[:, None]
    assert_allclose(np.cov(np.column_stack([innovations, eta[:, 3] / sd]).T), np.eye(3), atol=0.08)
    width = np.log(fit.predictive({"x": 0, "t": last + np.array([1, 3, 50])}).mean_interval()).diff(axis=1)["upper"]
    assert width.is_monotonic_increasing


@pytest.mark.parametrize(
    ("time", "power"),
    [
        (DATA.t * 3600, 3600),
        (DATA.t / 12 + 1990, 1 / 12),
        (pd.Timestamp("2020-01-06") + pd.to_timedelta(DATA.t * 7, "D"), 1),
        (pd.date_range("2020-01-31", periods=30, freq="ME")[DATA.t], 1),
    ],
)
def test_the_units_of_time_change_only_what_rho_is_for(time, power):
    fit, plain = bg.fit(FORMULA, DATA.assign(t=time), seed=1), bg.fit(FORMULA, DATA, seed=1)
    assert_allclose(fit.draws["rho"] ** power, plain.draws["rho"], rtol=1e-4)


def test_update_extends_the_series():
    for formula, family in ((FORMULA, "gaussian"), ("count ~ x + ar1(t, by=g)", "poisson")):
        early = bg.fit(formula, DATA[DATA.t < 20], family, method="mle")
        assert_allclose(
            early.update(DATA[DATA.t >= 20]).params, bg.fit(formula, DATA, family, method="mle").params, rtol=1e-3
        )


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("y ~ ar1(t)", {}, r"ar1\(t\).*twice.*by="),
        ("y ~ ar1(g)", {}, r"ar1\(g\).*text"),
        ("y ~ ar1(t, by=x)", {}, "too few rows"),
        ("y ~ ar1(t | g)", {}, r"ar1\(time, by=g\)"),
        ("y ~ x:ar1(t)", {}, "term of its own"),
        ("y ~ ar1(t, by=g) + (1|t)", {}, "'t' changes within a series"),
        ("y ~ x; sigma ~ ar1(t, by=g)", {}, "main formula"),
        (FORMULA, {"frequency": np.full(len(DATA), 2)}, "repeats a time"),
        (FORMULA, {"missing": "impute"}, "independent"),
        ("g ~ ar1(x)", {"family": "categorical"}, "one linear predictor"),
    ],
)
def test_bad_input_names_the_cause(formula, options, words):
    with pytest.raises(bg.BayesGLMError, match=words):
        bg.fit(formula, DATA, **options)
