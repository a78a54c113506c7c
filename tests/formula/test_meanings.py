"""Formulas that lack a margin, name a reference class or use a dot mean what they do in R. The data is simulated."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from formulaic import model_matrix
from numpy.testing import assert_allclose
from tables import least_squares, mle, refused, sample_table

import bayesglm as bg
from bayesglm.design.design import build_design


@pytest.fixture
def d():
    data = sample_table(120)
    return data.assign(flag=data["z"] > 2, other=data["k"] > 2)


@pytest.mark.parametrize(
    "terms",
    ["0 + flag", "x:flag", "flag / x", "flag / g", "flag:other", "g:flag", "0 + flag + other", "0 + x + flag",
     "flag + flag:other", "x + x:flag", "0 + g + flag", "flag * other * x"],
)  # fmt: skip
def test_a_truth_value_spans_what_a_factor_would(d, terms, tmp_path):
    fit, expected = mle(f"y ~ {terms}", d), mle(f"y ~ {terms}", d.astype({"flag": str, "other": str}))
    assert_allclose(fit.predict(), expected.predict())
    fit.save(tmp_path / "fit.nc")
    assert_allclose(bg.load(tmp_path / "fit.nc").predict(d.head(1).astype({"flag": int})), expected.predict().head(1))


def test_a_truth_value_keeps_its_name_beside_its_margin(d):
    assert list(mle("y ~ flag / x", d).coef.index) == ["Intercept", "flag", "flag[False]:x", "flag[True]:x"]
    assert_allclose(mle("y ~ 0 + I(z > 2)", d).coef, d.groupby("flag")["y"].mean())
    assert_allclose(mle("y ~ I(x * flag)", d).coef, least_squares(d.y, d.x * d.flag))
    assert_allclose(mle("y ~ 0 + flag", d).effects("flag")["estimate"], mle("y ~ flag", d).coef["flag"])


def test_a_truth_value_in_a_group_term_needs_its_margin_there(d):
    (group,) = build_design("y ~ flag + (0 + flag|g)", d, bg.families.Gaussian()).schema.groups
    assert group.effects == ["flag[False]", "flag[True]"]


def test_a_design_may_have_group_terms_alone(d):
    design = build_design("y ~ 0 + (x|g)", d, bg.families.Gaussian())
    block = design.rows.whole()
    assert design.schema.layout.names == [] and block.X.dense.shape == (0, len(d))
    assert_allclose(block.groups[0].columns, [np.ones(len(d)), d.x])


@pytest.mark.parametrize("terms", ["cr(x, df=4) - 1", "0 + cc(x, df=4)", "0 + g:cr(x, df=3)", "z:cr(x, df=3)"])
def test_a_spline_without_its_margin_is_not_centred(d, terms):
    columns = model_matrix(terms, d).to_numpy()
    assert_allclose(mle(f"y ~ {terms}", d).predict(), columns @ np.linalg.lstsq(columns, d.y)[0])


@pytest.mark.parametrize("terms", ["0 + cr(x, df=3) + cr(z, df=3)", "0 + cr(x, df=3) + g", "0 + cr(x, df=3) + flag"])
def test_the_constant_is_spanned_once(d, terms):
    assert mle(f"y ~ {terms}", d).predict().mean() == pytest.approx(d.y.mean())


def test_a_spline_can_be_told_to_stay_centred(d):
    assert mle("y ~ 0 + cr(x, df=4, constraints='center')", d).predict().mean() == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("inner", ["poly(x, 2)", "bs(x, df=4)", "cbind(x, z)"])
def test_several_columns_are_scaled_each_alone(d, inner):
    fit, plain = mle(f"y ~ scale({inner})", d), mle(f"y ~ {inner}", d)
    assert_allclose(fit.predict(d.head(3)), plain.predict(d.head(3)))
    assert fit.coef["Intercept"] == pytest.approx(d.y.mean())


def test_scaled_polynomials_have_unit_variance_in_any_partitioning(d):
    expected = mle("y ~ poly(x, 2)", d).coef.to_numpy()[1:] / np.sqrt(len(d) - 1)
    for data in (d, dd.from_pandas(d, npartitions=3)):
        assert_allclose(mle("y ~ scale(poly(x, 2))", data).coef[1:], expected)


@pytest.mark.parametrize(
    "response",
    ["C(h, Treatment('yes'))", "C(h, contr.treatment(base='yes'))", "C(h == 'yes', Treatment(True))",
     "C(h == 'yes', levels=[True, False])"],
)  # fmt: skip
def test_the_responses_reference_level_is_the_failure(d, response):
    assert_allclose(mle(f"{response} ~ x", d, family="bernoulli").coef, -mle("h ~ x", d, family="bernoulli").coef)


def test_the_responses_reference_level_is_the_softmaxs(d):
    fit = mle("C(g, Treatment('west')) ~ 1", d.iloc[1:], family="categorical")
    assert_allclose(fit.coef[["north|Intercept", "south|Intercept"]], np.log([39 / 40, 1]), atol=1e-8)
    for response, family, phrase in [
        ("C(g, Sum)", "categorical", "no contrasts"),
        ("C(g, Treatment('east'))", "categorical", "east"),
        ("C(k, Treatment(2))", "ordinal", "levels="),
    ]:
        with refused(phrase):
            mle(f"{response} ~ x", d, family=family)


@pytest.mark.parametrize("name", ["Unnamed: 0", "rownames", "...1", ""])
def test_a_dot_leaves_out_row_names(d, name, tmp_path):
    data = d[["y", "x"]].rename_axis(name).reset_index(names=[name])
    data.to_csv(tmp_path / "data.csv", index=False)
    for source in (data, tmp_path / "data.csv"):
        assert list(mle("y ~ .", source).coef.index) == ["Intercept", "x"]
    assert len(mle("y ~ . + `Unnamed: 0`", data.rename(columns={name: "Unnamed: 0"})).coef) == 3


@pytest.mark.parametrize("levels", [["0", "1", "2", "3+"], ["<1", "1", "2", "3 or more"], ["0", "1", "2", "3-5", ">5"]])
def test_banded_counts_are_a_factor(d, levels, tmp_path):
    d["children"] = np.resize(levels, len(d))
    d.to_csv(tmp_path / "data.csv")
    for source in (d, tmp_path / "data.csv"):
        assert_allclose(mle("y ~ children", source).predict(), d.groupby("children")["y"].transform("mean"))


def test_measurements_below_a_limit_are_not_a_factor(d):
    with refused("<1"):
        mle("y ~ dose", d.assign(dose=np.resize(["<1", "1.5", "2.25", "3.1"], len(d))))


@pytest.mark.parametrize("table", [pl.DataFrame, pa.table, lambda columns: pd.DataFrame(columns, copy=False)])
def test_a_fit_does_not_follow_the_arrays_behind_its_table(d, table):
    arrays = {name: d[name].to_numpy(copy=True) for name in ("y", "x", "z", "k")}
    fit = mle("y ~ x + k", table(arrays), weights="z")
    predictive = fit.predictive(table(arrays))
    for values in arrays.values():
        values *= 3
    expected = mle("y ~ x + k", d, weights="z")
    assert_allclose(fit.residuals(), expected.residuals())
    assert_allclose(predictive.interval(), expected.predictive().interval())
