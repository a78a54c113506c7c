"""Tables of every library and dtype, missing rows, and weights."""

import copy
import decimal
import fractions

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from tables import least_squares, mle, refused, sample_table

import bayesglm as bg

pytestmark = pytest.mark.filterwarnings("error")

LIBRARIES = {
    "pandas": lambda d: d,
    "nullable": lambda d: d.convert_dtypes(),
    "arrow-backed": lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda d: d.astype(object),
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
    "lists": lambda d: d.to_dict("list"),
    "series": lambda d: dict(d.items()),
    "nested dicts": lambda d: d.to_dict(),
    "polars series": lambda d: pl.from_pandas(d).to_dict(),
    "arrow arrays": lambda d: {name: pa.array(column) for name, column in d.items()},
    "records": lambda d: d.to_records(index=False),
}


@pytest.fixture
def d():
    return sample_table()


@pytest.mark.parametrize("library", LIBRARIES)
def test_every_library_gives_the_same_fit_and_drops_the_same_rows(d, library):
    d["flag"] = d.z > 2
    whole = d[5:]
    expected = least_squares(
        whole.y, whole.x, whole.k, whole.g == "south", whole.g == "west", whole.flag, whole.day.dt.day_of_year
    )
    d = d.astype({"k": "Int64", "flag": "boolean"})
    for row, name in enumerate(["x", "k", "g", "flag", "day"]):
        d.loc[row, name] = None
    table = LIBRARIES[library](d)
    fit = mle("y ~ x + k + g + flag + day", table)
    assert fit.nobs == 55
    assert_allclose(fit.coef.iloc[1:], expected[1:])
    assert list(np.flatnonzero(fit.predict(table).isna())) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    "convert",
    [
        *["int8", "uint64", "float16", "float32", "longdouble", "UInt8", "Float32", "Sparse[int]", "object"],
        pd.ArrowDtype(pa.decimal128(21, 2)),
        decimal.Decimal,
        fractions.Fraction,
        lambda k: decimal.Decimal(k) if k > 2 else float(k),
    ],
    ids=lambda dtype: getattr(dtype, "__name__", str(dtype)),
)
def test_numbers_are_numbers_whatever_their_dtype(d, convert):
    column = d.k.map(convert) if callable(convert) else d.k.astype(convert)
    assert_allclose(mle("y ~ k", d.assign(k=column)).coef, least_squares(d.y, d.k))


def test_the_largest_integers_keep_their_sign(d):
    large = d.k.to_numpy("uint64") * np.uint64(4 * 10**18)
    for column in (pd.array(large, "UInt64"), pl.Series(large).cast(pl.Int128), [int(k) * 10**20 for k in d.k]):
        assert_allclose(mle("y ~ k", {"y": d.y, "k": column}).predict(), mle("y ~ k", d).predict())


@pytest.mark.parametrize("dtype", ["object", "category", "str", "string", "string[pyarrow]", "string_view"])
def test_text_is_a_factor_whatever_its_dtype(d, dtype):
    viewed = pd.arrays.ArrowExtensionArray(pa.array(list(d.g), pa.string_view()))
    fit = mle("y ~ g", d.assign(g=viewed if dtype == "string_view" else d.g.astype(dtype)))
    assert list(fit.coef.index) == ["Intercept", "g[T.south]", "g[T.west]"]
    assert_allclose(fit.coef, least_squares(d.y, d.g == "south", d.g == "west"))


@pytest.mark.parametrize(
    "convert",
    [
        lambda day: day,
        lambda day: day.astype("datetime64[s]"),
        lambda day: day.dt.date,
        lambda day: day.dt.to_period("D"),
        lambda day: day.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        lambda day: day.astype("date32[pyarrow]"),
        lambda day: day - pd.Timestamp(0),
        lambda day: (day - pd.Timestamp(0)).astype(object),
    ],
)
def test_dates_and_durations_count_days(d, convert):
    days = (d.day - pd.Timestamp("1970-01-01")).dt.days
    assert_allclose(mle("y ~ day", d.assign(day=convert(d.day))).coef, least_squares(d.y, days))


def test_a_chosen_order_of_levels_is_kept(d):
    order = ["west", "north", "south"]
    chosen = d.assign(g=pd.Categorical(d.g, order))
    for table in (chosen, pa.Table.from_pandas(chosen), pl.from_pandas(d).cast({"g": pl.Enum(order)})):
        assert list(mle("y ~ g", table).coef.index) == ["Intercept", "g[T.north]", "g[T.south]"]


def test_the_order_in_which_levels_appear_decides_nothing(d, tmp_path):
    d = d[::-1]
    polars = pl.from_pandas(d).cast({"h": pl.Categorical})
    polars.write_parquet(tmp_path / "table.parquet")
    arrow = pa.table({"x": d.x, "h": pa.array(list(d.h)).dictionary_encode()})
    expected = mle("I(h == 'yes') ~ x", d, family="bernoulli").coef
    for table in (d, polars, polars.to_dict(), arrow, tmp_path / "table.parquet"):
        assert_allclose(mle("h ~ x", table, family="bernoulli").coef, expected)


@pytest.mark.parametrize("lose", ["filter", "missing", "weights", "frequency"])
def test_a_level_with_no_rows_goes(d, lose):
    d["g"], kept = d.g.astype("category"), d.g != "north"
    table = d[kept] if lose == "filter" else d.assign(y=d.y.where(kept)) if lose == "missing" else d
    fit = mle("y ~ g", table, **({lose: 1 * kept} if lose in ("weights", "frequency") else {}))
    assert list(fit.coef.index) == ["Intercept", "g[T.west]"]
    assert_allclose(fit.coef, least_squares(d.y[kept], d.g[kept] == "west"))


def test_a_number_and_its_spelling_are_one_level(d):
    d["v"] = [1, "1", "a", "b", "c"] * 12
    assert_allclose(mle("y ~ v", d).coef, mle("y ~ v", d.astype({"v": str})).coef)


@pytest.mark.parametrize(
    "spell",
    [
        lambda d: d.k.astype(str),
        lambda d: d.x.map("{:.2f}".format).str.replace(".", ","),
        lambda d: (1000 * d.z).map("${:,.0f}".format),
        lambda d: d.k.map("{}%".format),
        lambda d: d.x.map("{:.1f} kg".format),
        lambda d: d.x.astype(object).mask(d.index == 7, "see note"),
        lambda d: ["0", "1"] * 28 + ["?", "n/a", "-", "refused"],
        lambda d: d.day.dt.strftime("%Y-%m-%d"),
        lambda d: d.day.dt.strftime("%d/%m/%Y"),
        lambda d: d.day.dt.strftime("%b %d, %Y"),
    ],
)
def test_numbers_and_dates_as_text_are_not_dummy_coded(d, spell):
    with refused("'v'", "text", "C(v)"):
        mle("y ~ v", d.assign(v=spell(d)))


def test_numbers_as_text_are_a_factor_on_request_and_never_a_response(d):
    assert_allclose(mle("y ~ C(k)", d.astype({"k": str})).coef, mle("y ~ C(k)", d).coef)
    with refused("'count'", "text"):
        mle("count ~ x", d.astype({"count": str}), family="poisson")


@pytest.mark.parametrize("typo", ["WEST", "west ", "west.", "ｗｅｓｔ"])
def test_one_level_typed_in_two_ways_is_not_split_in_silence(d, typo):
    d.loc[2, "g"] = typo
    for formula, family in [("y ~ g", "gaussian"), ("g ~ x", "categorical")]:
        with refused("'west'", f"'{typo}'", "C(g)"):
            mle(formula, d, family=family)
    assert len(mle("y ~ C(g)", d).coef) == 4


@pytest.mark.parametrize(
    "levels", [["AA", "Aa", "aa"], ["<20", "20-39", ">39"], ["1st", "2nd", "3rd"], ["5 mg", "10 mg", "20 mg"]]
)
def test_codes_and_labels_with_digits_are_still_labels(d, levels):
    assert_allclose(mle("y ~ v", d.assign(v=levels * 20)).predict(), mle("y ~ g", d).predict())


@pytest.mark.parametrize(
    ("column", "phrase"),
    [
        ([np.inf, 1.0] * 30, "infinite"),
        ([1j, 2] * 30, "complex"),
        ([[1], [1, 2]] * 30, "lists"),
        ([None] * 60, "No rows are left"),
        (np.ones((60, 2)), "shape"),
        (set(range(60)), "set"),
        ([1, 2, 3], "differ in length"),
    ],
)
def test_a_column_that_cannot_be_used_is_named(d, column, phrase):
    with refused("'v'", phrase):
        mle("y ~ v", {"y": d.y, "v": column})


def test_what_is_not_one_table_is_refused(d):
    for data, phrase in [
        (d.to_numpy(), "must be a table"),
        (pl.from_pandas(d).lazy(), "Collect"),
        (d[:0], "no rows"),
        (d[["y", "x", "x"]], "2 columns called 'x'"),
        (pa.table([d.y, d.x, d.z], names=["y", "x", "x"]), "same name"),
    ]:
        with refused(phrase):
            mle("y ~ x", data)


def test_incomplete_rows_leave_by_position_with_their_weights_and_are_counted(d):
    whole = d.drop(index=[4, 9, 20, 33])
    expected = mle("y ~ scale(x) + I(k > 2) + g", whole, weights="z")
    d.loc[4, "x"], d.loc[9, "k"], d.loc[20, "g"], d.loc[33, "z"], d["day"] = np.nan, np.nan, " ", np.nan, pd.NaT
    fit = mle("y ~ scale(x) + I(k > 2) + g", d.set_axis(d.index // 2), weights=d.z.to_numpy())
    assert_allclose([fit.coef, fit.se], [expected.coef, expected.se])
    assert fit.nobs == 56
    assert "4 dropped" in str(fit)


def test_a_series_of_weights_follows_its_index_and_an_array_its_position(d):
    shuffled, expected = d.sample(frac=1, random_state=0), least_squares(d.y, d.x, weights=d.z)
    for weights in ("z", d.z, shuffled.z.to_numpy(), list(shuffled.z), pl.Series(shuffled.z)):
        assert_allclose(mle("y ~ x", shuffled, weights=weights).coef, expected)
    assert_allclose(mle("y ~ x", d[10:], weights=d.z).coef, least_squares(d.y[10:], d.x[10:], weights=d.z[10:]))


def test_series_in_a_dict_are_paired_by_label(d):
    assert_allclose(mle("y ~ x", {"y": d.y, "x": d.x[::-1]}).coef, least_squares(d.y, d.x))


@pytest.mark.parametrize(
    ("argument", "values", "phrase"),
    [
        ("weights", "x", "zero or more"),
        ("weights", "g", "text"),
        ("weights", "day", "dates"),
        ("weights", "absent", "no column"),
        ("weights", [1, 2], "2 values"),
        ("weights", pd.Series(1.0, range(1, 61)), "index"),
        ("weights", 0, "No rows are left"),
        ("frequency", "z", "whole numbers"),
    ],
)
def test_bad_weights_are_refused(d, argument, values, phrase):
    with refused(phrase):
        mle("y ~ x", d, **{argument: values})


@pytest.mark.parametrize("terms", ["x + g", "scale(x)", "poly(x, 3)", "bs(x, df=6)", "cr(x, df=4)"])
def test_frequency_is_repetition_in_the_transforms_too(d, terms):
    counted, repeated = (
        mle(f"y ~ {terms}", d, frequency="count"),
        mle(f"y ~ {terms}", d.loc[d.index.repeat(d["count"])]),
    )
    assert_allclose([counted.coef, counted.se], [repeated.coef, repeated.se], atol=1e-10)
    assert counted.nobs == d["count"].sum()


@pytest.mark.parametrize("method", ["mle", "mcmc"])
def test_the_users_data_is_never_changed(d, method):
    def vandal(column):
        column[:] = np.sqrt(column)
        return column

    d.loc[3, "y"], d["g"] = np.nan, d.g.astype("category").cat.add_categories("unused")
    before, weights = copy.deepcopy(d), np.arange(60.0)
    fit = bg.fit("y ~ scale(x) + f(z) + g", d, method=method, weights=weights, functions={"f": vandal}, seed=1)
    fit.predict(d)
    pd.testing.assert_frame_equal(d, before)
    assert_allclose(weights, np.arange(60))


def test_changing_the_data_afterwards_does_not_change_the_fit(d):
    arrays, weights = {"y": d.y.to_numpy(copy=True), "x": d.x.to_numpy(copy=True)}, np.ones(60)
    fits, expected = [mle("y ~ x", table, weights=weights) for table in (d, arrays)], mle("y ~ x", d.copy())
    d.loc[:, "x"], arrays["x"][:], weights[:5] = 0.0, 0.0, 9.0
    for fit in fits:
        assert_allclose(fit.predict(), expected.predict())
        assert_allclose(fit.score()["mse"], expected.score()["mse"])
