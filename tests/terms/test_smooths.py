"""Penalised smooths, against dense algebra, SciPy's smoothing spline, and invariances."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import interpolate, optimize

import bayesglm as bg


def table(rows=300, seed=0):
    rng = np.random.default_rng(seed)
    x, z, g = rng.uniform(0, 1, rows), rng.uniform(0, 1, rows), np.resize(["a", "b", "c"], rows)
    f = np.sin(2 * np.pi * x)
    return pd.DataFrame({"x": x, "z": z, "g": g, "f": f, "y": rng.normal(f, 0.3), "count": rng.poisson(np.exp(1 + f))})


DATA = table()


def reml(formula, data=DATA, *arguments, **options):
    return bg.fit(formula, data, *arguments, method="reml", **options)


def test_a_full_basis_is_the_smoothing_spline_that_reml_chooses():
    data = table(30).sort_values("x")
    x, y = data.x.to_numpy(), data.y.to_numpy()

    def hat(log_lam):
        return np.array([interpolate.make_smoothing_spline(x, each, lam=np.exp(log_lam))(x) for each in np.eye(30)])

    def wahba(log_lam):
        left = np.eye(30) - hat(log_lam)
        return np.log(y @ left @ y) - np.log(np.linalg.eigvalsh((left + left.T) / 2)[2:]).mean()

    best = hat(optimize.minimize_scalar(wahba, bounds=(-12, -3), options={"xatol": 1e-4}).x)
    fit = reml("y ~ s(x, k=30)", data)
    assert_allclose(fit.predict(), best @ y, atol=1e-3)
    assert fit.smooths().edf.item() == pytest.approx(np.trace(best) - 1, abs=0.01)


@pytest.mark.parametrize("term", ["s(x)", "s(x, z)", "te(x, z)", "s(x, by=z)", "s(x, by=g)", "s(x, bs='cc')"])
def test_units_origins_and_row_order_do_not_matter(term):
    moved = DATA.assign(x=1.6e9 + 3e7 * DATA.x, z=DATA.z / 1e4, y=DATA.y * 1e3).iloc[::-1]
    assert_allclose(reml(f"y ~ {term}", moved).predict()[::-1] / 1e3, reml(f"y ~ {term}").predict(), atol=2e-4)


@pytest.mark.parametrize(
    "terms",
    ["x + s(x)", "0 + s(x)", "0 + g + s(x)", "s(x) + s(x, by=g)", "s(x) + s(z) + te(x, z)", "s(x, by=g) + (1|g)"],
)
@pytest.mark.parametrize("method", ["reml", "mcmc"])
def test_smooths_are_identified_beside_each_other(terms, method):
    fit = bg.fit(f"y ~ {terms}", DATA.assign(y=DATA.y + 5), method=method, seed=1)
    assert np.std(fit.predict() - DATA.f) < 0.1
    assert abs(np.mean(fit.predict() - DATA.f) - 5) < 0.05


def test_a_smooth_by_a_factor_gives_each_level_its_own_mean_and_shape():
    truth = np.where(DATA.g == "a", DATA.f + 3, DATA.x)
    fit = reml("y ~ s(x, by=g)", DATA.assign(y=DATA.y - DATA.f + truth))
    assert np.std(fit.predict() - truth) < 0.1
    assert fit.smooths().edf.iloc[0] > 4 > 2.5 > fit.smooths().edf.iloc[1:].max()


def test_it_continues_in_a_line_and_a_cyclic_one_repeats():
    beyond = reml("y ~ s(x)").predict({"x": [-9, -5, -1, 2, 4, 6]}).to_numpy().reshape(2, 3)
    assert_allclose(np.diff(beyond, 2), 0, atol=1e-7)
    assert np.ptp(reml("y ~ s(x, bs='cc', period=1)").predict({"x": [0.3, 1.3, -4.7]})) < 1e-9


def test_without_a_period_december_is_not_january():
    month = np.resize(np.arange(1, 13), 300)
    fit = reml("y ~ s(month, bs='cc')", {"month": month, "y": np.sin(month * np.pi / 6) + (DATA.y - DATA.f) / 3})
    assert_allclose(fit.predict({"month": [1, 12, 13]}), [0.5, 0, 0.5], atol=0.05)
    assert "repeats every 12" in str(fit)


def test_frequency_is_repetition():
    times = np.resize([1, 3, 2], len(DATA))
    counted, repeated = reml("count ~ s(x)", DATA, "poisson", frequency=times), DATA.loc[DATA.index.repeat(times)]
    assert_allclose(counted.predict(), reml("count ~ s(x)", repeated, "poisson").predict(DATA), rtol=1e-4)


@pytest.mark.parametrize("method", ["reml", "mcmc"])
def test_a_gaussians_smooths_work_on_dask(method):
    frames = (DATA, dd.from_pandas(DATA, npartitions=3))
    first, second = (bg.fit("y ~ s(x) + s(z)", each, method=method, seed=1).predict(DATA) for each in frames)
    assert_allclose(first, second, atol=1e-5 if method == "reml" else 0.01)


def test_the_posterior_has_the_degrees_of_freedom_and_bands_of_reml():
    fit, point = bg.fit("count ~ s(x)", DATA, "poisson", draws=20_000, seed=1), reml("count ~ s(x)", DATA, "poisson")
    assert fit.smooths().edf.item() == pytest.approx(point.smooths().edf.item(), abs=0.4)
    assert_allclose(*(each.predictive().mean_interval() for each in (fit, point)), rtol=0.04)


def test_the_printed_fit_has_a_line_for_a_smooth_and_says_when_k_is_too_small():
    fit = reml("y ~ g + s(x)")
    assert list(fit.coef.index) == ["Intercept", "g[T.b]", "g[T.c]"]
    assert "too small" not in str(fit)
    for waves in (4, 15):
        sharp = DATA.assign(y=DATA.y - DATA.f + np.sin(2 * np.pi * waves * DATA.x))
        assert "k may be too small. Try k=20" in " ".join(str(reml("y ~ s(x)", sharp)).split())
    assert "too small" not in str(reml("y ~ s(x, k=80)", sharp))


def test_the_default_k_shrinks_to_the_distinct_values():
    assert reml("y ~ s(x)", DATA.assign(x=(DATA.x * 4).round())).smooths().max_edf.item() == 4


def test_one_prior_for_all_slopes_leaves_a_smooth_alone_and_a_named_one_is_on_its_sd():
    data = DATA.assign(x=DATA.x / 1000, y=DATA.y + 5 * DATA.x)
    assert np.std(bg.fit("y ~ z + s(x)", data, prior=bg.Normal(0, 1), seed=1).predict() - data.y) < 0.35
    assert bg.fit("y ~ s(x)", DATA, prior={"s(x)": bg.HalfNormal(1e-4)}, seed=1).smooths().edf.item() < 1.5


def test_a_lasso_beside_a_smooth_still_gives_exact_zeros():
    fit = bg.fit("count ~ z + g + s(x)", DATA, "poisson", prior=bg.Lasso(0.5), method="map")
    assert not fit.coef.iloc[1:].any()
    assert fit.smooths().edf.item() > 4


def test_a_users_own_function_keeps_its_name():
    assert "s(x)" in bg.fit("y ~ s(x)", DATA, method="mle", functions={"s": np.sqrt}).coef


@pytest.mark.parametrize(
    ("term", "words"),
    [
        ("s(few, k=8)", r"s\(few, k=8\).*only 5"),
        ("s(flag)", r"s\(flag\).*only 2"),
        ("s(g)", r"s\(g\).*text"),
        ("s(x, by=unused)", r"s\(x, by=unused\).*no rows.*'d'"),
        ("s(x):g", r"s\(x\).*by=g"),
        ("(s(x)|g)", r"s\(x\).*term of its own"),
        ("s(x, 5)", "options by name"),
        ("s(x, bs='re')", r"\(1\|g\)"),
        ("s(x, bs=cc)", "quotes"),
        ("s(x, df=5)", "df"),
        ("s(x, k=2.5)", "whole number"),
        ("s(x, period=1)", "bs='cc'"),
        ("s(x, bs='cc', period=0)", "above zero"),
        ("s(x, x)", "twice"),
        ("s(x, z, few)", "te"),
        ("te(x, z, k=[4, 4, 4])", "each of its 2"),
        ("s(y)", "own predictors"),
        ("s(x, k=3, by=many)", "limit is 100"),
    ],
)
def test_bad_input_names_the_term(term, words):
    rows = np.arange(len(DATA))
    unused, many = pd.Categorical(DATA.g, list("abcd")), pd.Categorical(rows % 101)
    with pytest.raises(bg.BayesGLMError, match=words):
        reml(f"y ~ {term}", DATA.assign(few=rows % 5, flag=rows % 2, unused=unused, many=many))


def test_anova_tells_a_curve_from_a_flat_smooth():
    noise = np.random.default_rng(1).random(len(DATA))
    found = reml("y ~ g + s(x) + s(noise)", DATA.assign(noise=noise)).anova()["p_value"]
    assert list(found.index) == ["g", "s(x)", "s(noise)"]
    assert found["s(x)"] < 1e-10 < 0.05 < found["s(noise)"]
