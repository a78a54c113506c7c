"""What each piece of a formula means, and which pieces are refused."""

import formulaic
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import interpolate
from tables import least_squares, mle, refused, sample_table

import bayesglm as bg

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def d():
    return sample_table()


ONE_COLUMN = {
    "I(k^2)": lambda d: d.k**2,
    "{k**2}": lambda d: d.k**2,
    "I(-x^2)": lambda d: -(d.x**2),
    "I(k^-1)": lambda d: 1 / d.k,
    "I(k %% 2)": lambda d: d.k % 2,
    "I(k %/% 2)": lambda d: d.k // 2,
    "I(x > 0 & z < 2)": lambda d: (d.x > 0) & (d.z < 2),
    "I(x > 0 | !(z < 2))": lambda d: (d.x > 0) | (d.z >= 2),
    "I(0 < x < 1)": lambda d: d.x.between(0, 1),
    "I((x > 0) + (z > 2))": lambda d: 1 * (d.x > 0) + 1 * (d.z > 2),
    "I(g == 'west')": lambda d: d.g == "west",
    "I(g %in% c('west', 'north'))": lambda d: d.g != "south",
    "I(k not in [1, 4])": lambda d: d.k.isin([2, 3]),
    "I(k in ['1', 2])": lambda d: d.k < 3,
    "I(day >= '2024-02-01')": lambda d: d.day.dt.month > 1,
    "exp10(x)": lambda d: 10**d.x,
    "log(z, 2)": lambda d: np.log2(d.z),
    "np.log1p(z)": lambda d: np.log1p(d.z),
    "sin(2 * pi * z)": lambda d: np.sin(2 * np.pi * d.z),
    "pmax(x, 0)": lambda d: d.x.clip(0),
    "ifelse(x > 0, log(x), 0)": lambda d: np.log(d.x.where(d.x > 0, 1)),
    "scale(x)": lambda d: (d.x - d.x.mean()) / d.x.std(),
    "standardize(x)": lambda d: (d.x - d.x.mean()) / d.x.std(ddof=0),
    "center(log(z))": lambda d: np.log(d.z) - np.log(d.z).mean(),
    "I(center(x) * center(x))": lambda d: (d.x - d.x.mean()) ** 2,
}


@pytest.mark.parametrize("term", ONE_COLUMN)
def test_a_term_is_the_column_it_says_in_training_and_on_new_rows(d, term):
    column = np.asarray(ONE_COLUMN[term](d), float)
    fit, expected = mle(f"y ~ {term}", d), least_squares(d.y, column)
    assert_allclose(fit.coef, expected)
    assert_allclose(fit.predict(d.tail(3)), expected[0] + expected[1] * column[-3:])


@pytest.mark.parametrize(
    "terms",
    [
        "x * g", "g * h", "g:h", "0 + g + h", "g / x", "x:g + x:h", "g * h - g", "(x + z + h)**2", "z + x:z - 1",
        "C(k)", "C(g, Sum)", "C(g, Helmert) * x", "C(g, Diff)", "C(k, Poly)", "C(g, Treatment('west'))",
        "C(k, levels=[4, 3, 2, 1])", "I(x**2)", "poly(x, 3)", "poly(z, 2, raw=True):h", "bs(x, df=5)",
        "bs(z, knots=[2], degree=2)", "cr(x, df=4, constraints='center')", "cc(z, df=3, constraints='center')",
    ],
)  # fmt: skip
def test_names_and_coefficients_are_formulaics(d, terms):
    matrix, fit = formulaic.model_matrix(terms, d), mle(f"y ~ {terms}", d)
    assert list(fit.coef.index) == list(matrix.columns)
    assert_allclose(fit.coef, least_squares(d.y, matrix, intercept=False), atol=1e-9)


def test_a_natural_spline_is_identifiable_beside_an_intercept(d):
    knots = np.quantile(d.x, np.linspace(0, 1, 5))
    basis = interpolate.CubicSpline(knots, np.eye(5), bc_type="natural")(d.x)
    assert_allclose(mle("y ~ cr(x, df=4)", d).predict(), basis @ least_squares(d.y, basis, intercept=False))


def test_a_power_beyond_the_number_of_terms_is_their_full_product(d):
    assert_allclose(mle("y ~ (x + z + k)^10", d).predict(), mle("y ~ x * z * k", d).predict())


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "Int16", "int8[pyarrow]"])
def test_integer_arithmetic_does_not_overflow(d, dtype):
    assert_allclose(
        mle("y ~ I(-k**20)", d.astype({"k": dtype})).coef, mle("y ~ I(-k**20)", d.astype({"k": float})).coef
    )


def test_the_response_is_arithmetic(d):
    assert_allclose(mle("y - z ~ x", d).coef, least_squares(d.y - d.z, d.x))


def test_offsets_add_up_and_have_no_coefficient(d):
    assert_allclose(mle("y ~ x + offset(z) + offset(log(k))", d).coef, least_squares(d.y - d.z - np.log(d.k), d.x))


def test_a_dot_is_the_columns_with_no_other_role(d):
    fit = mle("scale(y) ~ . - day - g + offset(z)", d, weights="k", frequency="count")
    assert list(fit.coef.index) == ["Intercept", "x", "h[T.yes]"]


def test_a_subtracted_column_costs_no_rows(d):
    assert mle("y ~ . - z", d.assign(z=np.nan)).nobs == len(d)


@pytest.mark.parametrize(
    "name", ["class", "and", "log", "pi", "C", "True", "Intercept", "cost $", "a:b", "a~b", "it's", "1", "größe", "_0"]
)
def test_any_column_name_works(d, name):
    odd = d[["y", "z"]].rename(columns={"z": name})
    fit = mle(f"y ~ `{name}` + log(`{name}`)", odd)
    assert fit.coef.index.is_unique
    assert_allclose(fit.coef, least_squares(d.y, d.z, np.log(d.z)))
    assert_allclose(mle("y ~ .", odd).predict(odd), mle("y ~ z", d).predict())


def test_dotted_and_numbered_columns_need_no_care(d):
    assert_allclose(mle("y ~ log(Sepal.Length)", {"y": d.y, "Sepal.Length": d.z}).coef, least_squares(d.y, np.log(d.z)))
    assert_allclose(mle("`0` ~ .", pd.DataFrame(d[["y", "x"]].to_numpy())).coef, least_squares(d.y, d.x))


def test_names_that_differ_only_in_punctuation_keep_their_own_state(d):
    odd = d.rename(columns={"x": "cost $", "z": "cost %"})
    fit = mle("y ~ scale(`cost $`) + scale(`cost %`)", odd)
    assert_allclose(fit.predict(odd.tail(2)), mle("y ~ x + z", d).predict(d.tail(2)))


def test_a_column_named_like_a_computed_term_is_not_merged_with_it(d):
    with refused("log(z)", "Rename"):
        mle("y ~ log(z) + `log(z)`", d.assign(**{"log(z)": d.x}))


@pytest.mark.parametrize(
    ("terms", "phrases"),
    [
        ("scale(one)", ["scale(one)", "constant"]),
        ("x + one", ["'one'", "constant"]),
        ("poly(k, 4)", ["poly(k, 4)", "5 distinct values"]),
        ("bs(k, df=6)", ["bs(k, df=6)"]),
        ("cr(k, df=6)", ["cr(k, df=6)"]),
        ("C(one)", ["C(one)", "one level"]),
        ("x + z + I(x - z)", ["I(x - z)", "collinear"]),
        ("log(k - 1)", ["log(k - 1)", "15 of the rows"]),
        ("I(1 / (k - 1))", ["I(1 / (k - 1))", "inf"]),
    ],
)
def test_a_degenerate_term_is_named(d, terms, phrases):
    with refused(*phrases):
        mle(f"y ~ {terms}", d.assign(one=0.1))


@pytest.mark.parametrize(
    "term",
    ["I(log(x) > 0)", "C(log(x))", "I(log(x) & z)", "I(!log(x))", "ifelse(log(x), 1, z)", "I(log(x) in [0])",
     "np.greater(log(x), 0)", "scale(log(x))", "ifelse(z > 2, log(x), 'low')"],
)  # fmt: skip
def test_an_undefined_value_never_becomes_a_truth_value_or_a_level(d, term):
    with refused("log(x)", "of the rows"):
        mle(f"y ~ {term}", d)


@pytest.mark.parametrize(
    ("formula", "phrase"),
    [
        ("y ~ x + x**2", "I(x**2)"),
        ("y ~ x^2", "I(x**2)"),
        ("y ~ x*x", "I(x**2)"),
        ("y ~ 2*x", "I(...)"),
        ("y ~ x - z", "I(a - b)"),
        ("y ~ y + x", "own predictors"),
        ("y ~ 0", "no coefficients"),
        ("y ~ x +", "missing"),
        ("y ~ log(x", "closing )"),
        ("~ x", "response ~ predictors"),
        ("y ~ x + 1|g", "(1|g)"),
        ("y ~ x:offset(z)", "term of its own"),
        ("y ~ x + offset()", "nothing in it"),
        ("y ~ cuont", "Did you mean 'count'?"),
        ("y ~ sqr(z)", "Did you mean 'sqrt'?"),
        ("y ~ ns(x, 3)", "cr(x, df=4)"),
        ("y ~ log(g)", "holds text"),
        ("y ~ C(g, x)", "contrasts"),
        ("y ~ scale(Treatment(x))", "must be a column"),
        ("y ~ C(g, Treatment('east'))", "east"),
        ("y ~ C(g, levels=['north', 'west'])", "south"),
        ("y ~ I(g > 'north')", "ordered factor"),
        ("y ~ I(x - x.mean())", "center(x)"),
        ("y ~ I(x / max(x))", "other rows"),
        ("y ~ I(k in count)", "list of values"),
    ],
)
def test_a_mistake_gets_advice(d, formula, phrase):
    with refused(phrase):
        mle(formula, d)


@pytest.mark.parametrize(
    "code",
    [
        "open('made', 'w')",
        "`open`('made', 'w')",
        "__import__('pathlib').Path('made').touch()",
        "np.save('made', x)",
        "x.tofile('made')",
        "(x).tofile('made')",
        "eval(\"open('made', 'w')\")",
        "[open('made', 'w') for row in x]",
        "(lambda: open('made', 'w'))()",
        'f\'{open("made", "w")}\'',
        "C(g, open('made', 'w'))",
    ],
)
@pytest.mark.parametrize("formula", ["y ~ I(x + {})", "y ~ {{{}}}", "{} ~ x", "y ~ x + (1|{})"])
def test_a_formula_cannot_run_code(d, tmp_path, monkeypatch, formula, code):
    monkeypatch.chdir(tmp_path)
    with refused():
        bg.fit(formula.format(code), d)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("term", ["np.exp(x, z)", "np.add(x, x, z)", "np.exp(x, out=z)"])
def test_a_ufunc_cannot_write_into_a_column(d, term):
    with refused(term):
        mle(f"y ~ {term}", d)
    pd.testing.assert_frame_equal(d, sample_table())


def test_a_users_function_is_applied_to_new_rows_too(d):
    fit = mle("y ~ waves(z, 2)", d, functions={"waves": lambda z, f: np.column_stack([np.sin(f * z), np.cos(f * z)])})
    assert_allclose(fit.predict(d.tail(3)), mle("y ~ sin(2*z) + cos(2*z)", d).predict(d.tail(3)))


@pytest.mark.parametrize("function", [lambda x: x - x.mean(), lambda x: x.rank(), lambda x: pd.qcut(x, 3)])
def test_a_users_function_that_looks_at_other_rows_is_refused(d, function):
    with refused("f(x)", "change meaning"):
        mle("y ~ f(x)", d, functions={"f": function})


def test_without_data_names_come_from_the_caller(d):
    sales, spend, region, w = d.y.to_numpy(), list(d.x), d.g, d.z  # noqa: F841
    degree, knots = 2, [-0.5, 0.5]  # noqa: F841
    fit = bg.fit("sales ~ bs(spend, knots=knots, degree=degree) + region", method="mle", weights="w")
    expected = mle("y ~ bs(x, knots=[-0.5, 0.5], degree=2) + g", d, weights="z")
    assert_allclose(fit.coef, expected.coef)
    assert_allclose(fit.predict({"spend": d.x[:3], "region": d.g[:3]}), expected.predict(d[:3]))


def test_the_callers_variables_never_fill_in_for_a_table(d):
    y, other = d.y, d.x  # noqa: F841
    with refused("no column 'other'"):
        bg.fit("y ~ other", d)
    with refused("no variable 'absent'"):
        bg.fit("y ~ absent")
