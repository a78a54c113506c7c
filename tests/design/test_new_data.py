"""New data is held to what the formula learned in training."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from tables import least_squares, mle, refused, sample_table

import bayesglm as bg

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def d():
    return sample_table()


@pytest.mark.parametrize("method", ["mle", "mcmc"])
def test_every_row_and_the_index_are_kept(d, method):
    fit = bg.fit("y ~ scale(x) + I(z > 2) + g", d, method=method, seed=1)
    new = d[:5].set_axis(list("ppqrs")).drop(columns="y")
    new.iloc[1, 0], new.iloc[2, 1], new.iloc[3, 3] = np.nan, np.nan, None
    predicted = fit.predict(new)
    assert predicted.index.equals(new.index)
    assert_allclose(predicted, fit.predict()[:5].mask(lambda p: p.index.isin([1, 2, 3])))


def test_class_probabilities_keep_their_rows_too(d):
    new = pd.DataFrame({"x": [0.0, np.nan]}, pd.MultiIndex.from_tuples([("a", 1), ("a", 2)]))
    predicted = mle("g ~ x", d, family="categorical").predict(new)
    assert predicted.index.equals(new.index)
    assert_allclose(predicted.sum(axis=1, skipna=False), [1, np.nan])


def test_no_rows_or_no_complete_rows_are_no_error(d):
    fit = mle("y ~ poly(x, 2) + g + day", d)
    assert fit.predict(d[:0]).empty
    assert fit.predict(d[:2].assign(g=None)).isna().all()


@pytest.mark.parametrize(
    "terms",
    ["scale(x)", "poly(x, 3)", "bs(x, df=5)", "cr(x, df=4)", "cc(x, df=3)", "poly(scale(x), 2):g", "C(k, Sum) + h",
     "scale(day)", "ifelse(x > 0, g, 'none')", "C(x > 0)"],
)  # fmt: skip
def test_a_row_alone_is_predicted_as_it_was_in_training(d, terms):
    fit = mle(f"y ~ {terms}", d)
    assert_allclose([fit.predict(d[row : row + 1]).item() for row in range(4)], fit.predict()[:4])


def test_a_b_spline_extends_its_outer_pieces(d):
    new = pd.DataFrame({"x": [-9.0, 9.0]})
    assert_allclose(mle("y ~ bs(x, df=3)", d).predict(new), np.polyval(np.polyfit(d.x, d.y, 3), new.x))


def test_a_natural_spline_extends_in_a_line(d):
    predicted = mle("y ~ cr(x, df=4)", d).predict({"x": [5, 7, 9]})
    assert predicted[1] == pytest.approx((predicted[0] + predicted[2]) / 2)


def test_the_offset_is_taken_from_the_new_rows(d):
    fit = mle("count ~ offset(log(z))", d, family="poisson")
    assert_allclose(fit.predict({"z": [1, 10]}), d["count"].sum() / d.z.sum() * np.array([1, 10]))


def test_levels_are_matched_by_label_whatever_their_codes(d):
    fit, labels = mle("y ~ g", d), ["west", "south"]
    expected = d.groupby("g").y.mean()[labels]
    for column in (labels, pd.Categorical(labels, ["unused", *labels]), pl.Series(labels, dtype=pl.Enum(labels))):
        assert_allclose(fit.predict({"g": column}), expected)


@pytest.mark.parametrize("dtype", [int, float, str, "category"])
def test_codes_trained_as_a_factor_stay_a_factor(d, dtype):
    new = d.astype({"k": dtype})
    assert_allclose(mle("y ~ k", d.astype({"k": "category"})).predict(new), d.groupby("k").y.transform("mean"))
    fit = mle("y ~ I(k == '2')", d.astype({"k": str}))
    assert_allclose(fit.predict(new), d.groupby(d.k == 2).y.transform("mean"))


def test_numbers_and_dates_stay_numbers_and_dates(d):
    fit = mle("y ~ k + day", d)
    assert_allclose(fit.predict(d.astype({"k": "category", "day": str})), fit.predict())
    assert_allclose(fit.predict(d.astype({"k": str})), fit.predict())


def test_any_library_predicts_for_any_other(d):
    coef = least_squares(d.y, d.x, d.h == "yes")
    tables = [d, pl.from_pandas(d), pa.Table.from_pandas(d), d.to_dict("list")]
    for fit in (mle("y ~ x + h", table) for table in tables):
        for new in tables:
            assert_allclose(fit.predict(new), coef[0] + coef[1] * d.x + coef[2] * (d.h == "yes"))


def test_a_single_value_stands_for_a_column(d):
    fit = mle("y ~ x + g", d)
    assert_allclose(fit.predict({"x": d.x, "g": "west"}), fit.predict(d.assign(g="west")))
    assert_allclose(fit.predict({"x": d.x[0], "g": "north"}), fit.predict()[:1])


@pytest.mark.parametrize(
    ("change", "phrases"),
    [
        ({"g": "east"}, ["'g'", "'east'", "'north', 'south', 'west'"]),
        ({"g": 1}, ["'g'", "level '1'"]),
        ({"k": 9}, ["'C(k)'", "'9'"]),
        ({"z": "high"}, ["'z'", "numbers", "'high'"]),
        ({"z": pd.Timestamp("2024-01-01")}, ["'z'", "numbers", "dates"]),
        ({"z": 0.0}, ["log(z)"]),
        ({"z": np.inf}, ["'z'", "infinite"]),
        ({"day": 45000}, ["'day'", "dates", "numbers"]),
        ({"day": "01/02/2024"}, ["'day'", "01/02/2024"]),
    ],
)
def test_what_the_model_cannot_read_is_named(d, change, phrases):
    fit = mle("y ~ g + C(k) + log(z) + day", d)
    with refused(*phrases):
        fit.predict(d.assign(**change))


def test_a_level_that_only_dropped_rows_had_is_unseen(d):
    fit = mle("y ~ g", d.assign(y=d.y.where(d.g != "west")))
    with refused("west"):
        fit.predict(d)


def test_a_missing_column_is_never_taken_from_the_caller(d):
    x, y, z = d.x, d.y, d.z  # noqa: F841
    fit = bg.fit("y ~ x + z", method="mle")
    with refused("no column 'z'"):
        fit.predict(d[["x"]])
