"""Robust and clustered standard errors, against R's sandwich package and statsmodels."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from simulation import MODELS, fit_family, simulate

import bayesglm as bg

DATA = simulate(120, seed=3)
BY_CLINIC = bg.Clustered("clinic")

# From R's vcovHC and vcovCL on DATA, for lm, glm, MASS::glm.nb and MASS::polr.
FROM_R = [
    ("gaussian", {"weights": "w"}, "HC3", [0.1239568, 0.0745997, 0.1346615, 0.1820022, 0.1828296]),
    ("gaussian", {"weights": "w"}, BY_CLINIC, [0.10653, 0.0608703, 0.1096868, 0.1630734, 0.2038207]),
    ("binomial", {"link": "probit"}, "HC3", [0.1119209, 0.0544738, 0.1131929, 0.1386302, 0.1431606]),
    ("binomial", {"link": "probit"}, BY_CLINIC, [0.0907279, 0.084041, 0.0398157, 0.1027023, 0.1110612]),
    ("gamma", {"weights": "w"}, "HC3", [0.0839842, 0.046214, 0.0856281, 0.1164581, 0.1204422]),
    ("gamma", {"weights": "w"}, BY_CLINIC, [0.0619079, 0.0332297, 0.0525534, 0.0920325, 0.1257001]),
    ("negative_binomial", {}, "HC3", [0.2333727, 0.094829, 0.1945581, 0.2781461, 0.2930853]),
    ("negative_binomial", {}, BY_CLINIC, [0.1642616, 0.0643772, 0.2611089, 0.2190903, 0.2590086]),
    ("ordinal", {}, "HC0", [0.158905, 0.3174874, 0.4017779, 0.4091922, 0.3279923, 0.3111977, 0.3243122]),
    ("ordinal", {}, BY_CLINIC, [0.1489514, 0.2023351, 0.2824275, 0.3753953, 0.2765045, 0.2746326, 0.3082284]),
]


def mle(covariance, data=DATA, name="gaussian", **options):
    return fit_family(name, data, method="mle", covariance=covariance, **options)


@pytest.mark.parametrize(("name", "options", "covariance", "expected"), FROM_R)
def test_matches_r(name, options, covariance, expected):
    errors = mle(covariance, name=name, **options).summary()["se"]
    np.testing.assert_allclose(errors.iloc[: len(expected)], expected, rtol=1e-5)


@pytest.mark.parametrize("kind", ["HC0", "HC1", "HC2", "HC3"])
def test_least_squares_matches_statsmodels(kind):
    expected, found = smf.ols("real ~ x + z + g", DATA).fit(cov_type=kind).bse, mle(kind).se
    np.testing.assert_allclose(found, expected[found.index])


def test_softmax_matches_statsmodels():
    coded = DATA.assign(code=pd.factorize(DATA["choice"], sort=True)[0])
    expected = smf.mnlogit("code ~ x + z", coded).fit(cov_type="HC0", disp=False).bse
    np.testing.assert_allclose(mle("HC0", name="categorical", terms="x + z").se, expected.T.stack(), rtol=1e-6)


@pytest.mark.parametrize("covariance", ["HC1", "HC3", BY_CLINIC], ids=["HC1", "HC3", "clustered"])
@pytest.mark.parametrize("name", MODELS)
def test_frequency_is_repetition(name, covariance):
    repeated = DATA.loc[DATA.index.repeat(DATA["w"])]
    found, expected = mle(covariance, name=name, frequency="w"), mle(covariance, repeated, name)
    np.testing.assert_allclose(found.se, expected.se, rtol=1e-5)


def test_clustered_intervals_count_the_clusters():
    fit = mle(BY_CLINIC, name="poisson")
    np.testing.assert_allclose(fit.summary()["upper"], fit.coef + stats.t.ppf(0.975, 9) * fit.se)
    assert "clustered by 'clinic', 10 clusters" in " ".join(str(fit).split())


def test_clusters_follow_the_rows_that_are_used(tmp_path):
    gappy = DATA.assign(x=DATA["x"].mask(DATA.index % 7 == 0), clinic=DATA["clinic"].mask(DATA.index == 7))
    gappy.to_csv(tmp_path / "rows.csv", index=False)
    expected = mle(BY_CLINIC, gappy.dropna()).se
    for data, labels in [
        (gappy, "clinic"),
        (tmp_path / "rows.csv", "clinic"),
        (gappy, gappy["clinic"][::-1]),
        (gappy, gappy["clinic"].to_numpy()),
    ]:
        np.testing.assert_allclose(mle(bg.Clustered(labels), data).se, expected)


def test_many_blocks_sparse_columns_and_a_timestamp():
    data = simulate(3000).assign(t=1.7e9 + np.arange(3000.0), shop=np.arange(3000) % 60)
    found = bg.fit("real ~ t + C(shop)", data, method="mle", covariance=BY_CLINIC).se.drop("Intercept")
    options = {"cov_type": "cluster", "cov_kwds": {"groups": pd.factorize(data["clinic"])[0]}}
    expected = smf.ols("real ~ t + C(shop)", data.assign(t=data["t"] - 1.7e9)).fit(**options).bse
    np.testing.assert_allclose(found, expected[found.index], rtol=1e-6)


def test_dask_gives_the_same_robust_errors():
    np.testing.assert_allclose(mle("HC3", dd.from_pandas(DATA, 3)).se, mle("HC3").se)


@pytest.mark.parametrize(
    ("covariance", "data", "message"),
    [
        ("HC9", DATA, "HC0"),
        (["HC3"], DATA, "HC0"),
        (bg.Clustered("clinik"), DATA, "Did you mean 'clinic'"),
        (bg.Clustered([1, 2]), DATA, "2 values"),
        (BY_CLINIC, DATA.assign(clinic="one"), "at least two clusters"),
        (BY_CLINIC, DATA.assign(clinic=DATA["clinic"].mask(DATA.index < 3)), "3 of the rows used have no cluster"),
        (BY_CLINIC, dd.from_pandas(DATA, 2), "Dask"),
        ("HC3", DATA.assign(g=DATA["g"].mask(DATA.index == 0, "alone")), "leverage is 1 in 1 of"),
    ],
)
def test_refusals(covariance, data, message):
    with pytest.raises(bg.BayesGLMError, match=message):
        mle(covariance, data)
