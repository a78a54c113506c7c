"""Random formulas and tables: a right answer or a BayesGLMError, and nothing else."""

import contextlib
import datetime
import decimal
import functools
import itertools

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from tables import mle, sample_table

import bayesglm as bg

pytestmark = pytest.mark.filterwarnings("error")

TABLE = sample_table(240)
TABLE["j"] = np.resize(np.repeat(["p", "q"], 6), len(TABLE))


def dummies(column):
    return pd.get_dummies(column).to_numpy(float)


# The space that each factor's columns span, written without the package or formulaic.
SPANS = {
    "x": TABLE[["x"]].to_numpy(),
    "log(z)": np.log(TABLE[["z"]].to_numpy()),
    "I(k ** 2)": TABLE[["k"]].to_numpy() ** 2.0,
    "scale(count)": (TABLE[["count"]] - TABLE["count"].mean()).to_numpy(),
    "g": dummies(TABLE.g),
    "h": dummies(TABLE.h),
    "C(j, Sum)": dummies(TABLE.j),
}


def crossed(left, right):
    return {a | b for a in left for b in right}


def combine(operator, left, right):
    """Wilkinson's algebra on sets of terms."""
    (text, a), (other, b) = left, right
    terms = {
        "+": a | b,
        ":": crossed(a, b),
        "*": a | b | crossed(a, b),
        "/": a | crossed([frozenset().union(*a)], b),
    }[operator]
    return f"({text} {operator} {other})", terms


@st.composite
def right_hand_sides(draw):
    names = draw(st.lists(st.sampled_from(list(SPANS)), min_size=1, max_size=5, unique=True))
    parts = [(name, {frozenset([name])}) for name in names]
    while len(parts) > 1:
        at = draw(st.integers(0, len(parts) - 2))
        text, terms = combine(draw(st.sampled_from("++:*/")), *parts[at : at + 2])
        if len(terms) > 1 and draw(st.integers(0, 5)) == 5:
            text, terms = f"({text}**2)", crossed(terms, terms)
        parts[at : at + 2] = [(text, terms)]
    text, terms = parts[0]
    for extra in draw(st.lists(st.frozensets(st.sampled_from(list(SPANS)), min_size=1, max_size=3), max_size=3)):
        removes = extra in terms and len(terms) > 1
        text, terms = (
            f"{text} {'-' if removes else '+'} {':'.join(sorted(extra))}",
            terms - {extra} if removes else terms | {extra},
        )
    intercept = draw(st.booleans())
    return text + ("" if intercept else " - 1"), terms, intercept


@settings(max_examples=150)
@given(right_hand_sides())
def test_a_formula_spans_the_products_that_it_names(side):
    text, terms, intercept = side
    columns = [np.ones(len(TABLE))] * intercept
    for term in terms:
        columns += [np.prod(chosen, axis=0) for chosen in itertools.product(*(SPANS[name].T for name in term))]
    matrix, reference = np.column_stack(columns), formulaic.model_matrix(text, TABLE)
    fit = mle(f"y ~ {text}", TABLE)
    expected = matrix @ np.linalg.lstsq(matrix, TABLE.y, rcond=1e-11)[0]
    assert_allclose(fit.predict(), expected, atol=1e-6)
    assert_allclose(fit.predict(TABLE[5:7]), expected[5:7], atol=1e-6)
    assert list(fit.coef.index) == list(reference.columns)
    assert_allclose(reference @ fit.coef, expected, atol=1e-6)


def undefined_stays(function):
    return lambda *values: np.where(np.isnan(values).any(axis=0), np.nan, function(*values))


UNARY = {"-{}": np.negative, "log({})": np.log, "sqrt({})": np.sqrt, "abs({})": np.abs, "np.cos({})": np.cos}
UNARY |= {"{}^2": np.square, "!{}": undefined_stays(np.logical_not)}
BINARY = {
    "{} + {}": np.add,
    "{} - {}": np.subtract,
    "{} * {}": np.multiply,
    "{} / {}": np.divide,
    "pmin({}, {})": np.minimum,
}
BINARY |= {"{} > {}": undefined_stays(np.greater), "{} & {}": undefined_stays(np.logical_and)}


def applied(table, pattern, *operands):
    texts, values, finite = zip(*operands, strict=True)
    with np.errstate(all="ignore"):
        result = table[pattern](*values)
    return f"({pattern.format(*texts)})", result, all(finite) and np.isfinite(result).all()


LEAVES = [(name, TABLE[name].to_numpy(float), True) for name in ("x", "z", "k", "count")]
LEAVES += [(str(number), np.full(len(TABLE), float(number)), True) for number in (0, 2, 0.5)]
ARITHMETIC = st.recursive(
    st.sampled_from(LEAVES),
    lambda inner: (
        st.builds(functools.partial(applied, UNARY), st.sampled_from(list(UNARY)), inner)
        | st.builds(functools.partial(applied, BINARY), st.sampled_from(list(BINARY)), inner, inner)
    ),
    max_leaves=6,
)


@settings(max_examples=300)
@given(ARITHMETIC)
def test_arithmetic_is_numpys_or_is_refused_for_an_undefined_value(expression):
    text, values, finite_throughout = expression
    try:
        fit = mle(f"y ~ offset(x + {text})", TABLE)
    except bg.BayesGLMError as error:
        assert not finite_throughout, error
    else:
        offset = TABLE.x + values
        assert np.isfinite(offset).all()
        assert_allclose(fit.predict(), offset + (TABLE.y - offset).mean(), atol=1e-9 * np.abs(offset).max() + 1e-9)


ATOMS = [
    *TABLE.columns,
    "0",
    "1",
    "2",
    "-1",
    "2.5",
    "1e400",
    "'west'",
    "'2024-02-01'",
    "TRUE",
    "None",
    "Sum",
    "pi",
    ".",
]
CALLS = ["I", "C", "log", "sqrt", "scale", "center", "poly", "bs", "cr", "cc", "offset", "cbind", "c", "ifelse"]
CALLS += ["round", "Treatment", "np.clip", "np.add", "np.isnan", "exp10"]
SIGNS = [*"+-*/:^|&~<=,", "**", "||", "==", "%in%", "%%", " in ", " "]
KEYWORDS = ["", "", "", "df=", "knots=", "levels=", "degree=", "raw=", "center=", "constraints=", "lower_bound="]
NONSENSE = st.recursive(
    st.sampled_from(ATOMS),
    lambda inner: st.one_of(
        st.builds("{}{}{}".format, inner, st.sampled_from(SIGNS), inner),
        st.builds(str.format, st.sampled_from(["({})", "[{}]", "{{{}}}", "-{}", "!{}", "I({})"]), inner),
        st.builds("{}({})".format, st.sampled_from(CALLS), inner),
        st.builds("{}({}, {}{})".format, st.sampled_from(CALLS), inner, st.sampled_from(KEYWORDS), inner),
    ),
    max_leaves=5,
)


@settings(max_examples=1000)
@given(st.just("y") | st.just("count") | NONSENSE, NONSENSE | st.text("xyg1 ~+-*:^|.,()[]{}`'\\=\n\0é", max_size=10))
def test_any_text_is_refused_or_predicts_each_row_alone_as_in_training(response, terms):
    try:
        fit = mle(f"{response} ~ {terms}", TABLE)
    except bg.BayesGLMError:
        return
    expected = fit.predict()
    assert np.isfinite(expected).all()
    assert_allclose(fit.predict(TABLE[7:8]), expected[7:8], atol=1e-6 * (1 + expected.abs().max()))


FORMS = {
    "pandas": lambda columns: pd.DataFrame(columns, np.arange(len(columns["y"]))[::-1] // 2),
    "nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "objects": lambda columns: pd.DataFrame(columns, dtype=object),
    "arrow-backed": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "arrow": pa.table,
    "polars": pl.DataFrame,
    "dict": dict,
}
ORIGIN = datetime.date(1970, 1, 1)
# How a small whole number is written in a column, and whether that makes a factor.
SPELLINGS = {
    "int": (int, False),
    "float": (float, False),
    "decimal": (decimal.Decimal, False),
    "date": (lambda k: ORIGIN + datetime.timedelta(k), False),
    "duration": (datetime.timedelta, False),
    "text": ("abcd".__getitem__, True),
}


@settings(max_examples=300)
@given(
    st.integers(0, 2**32),
    st.integers(0, 25),
    st.lists(st.sampled_from(list(SPELLINGS)), min_size=1, max_size=3),
    st.sampled_from(list(FORMS)),
)
def test_a_table_with_gaps_is_weighted_least_squares_on_its_complete_rows(seed, rows, kinds, form):
    rng = np.random.default_rng(seed)
    codes, y, weights = rng.integers(4, size=(len(kinds), rows)), rng.normal(size=rows), rng.integers(5, size=rows)
    gaps = rng.random(codes.shape) < 0.1
    columns = {"y": y.tolist()}
    for k, kind in enumerate(kinds):
        columns[f"v {k}"] = [
            None if gap else SPELLINGS[kind][0](int(code)) for code, gap in zip(codes[k], gaps[k], strict=True)
        ]
    used = ~gaps.any(axis=0) & (weights > 0)
    blocks = [
        dummies(row)[:, 1:] if SPELLINGS[kind][1] else row[:, None]
        for row, kind in zip(codes[:, used], kinds, strict=True)
    ]
    matrix = np.column_stack([np.ones(used.sum()), *blocks])
    estimable = len(matrix) > matrix.shape[1] == np.linalg.matrix_rank(matrix) and all(block.size for block in blocks)
    with contextlib.nullcontext() if estimable else pytest.raises(bg.BayesGLMError):
        fit = mle("y ~ .", FORMS[form](columns), weights=weights)
    if estimable:
        root = np.sqrt(weights[used])
        assert_allclose(fit.coef, np.linalg.lstsq(matrix * root[:, None], y[used] * root)[0], atol=1e-8)


CELLS = st.one_of(
    st.none(), st.booleans(), st.integers(), st.floats(), st.text(max_size=3), st.decimals(), st.dates(), st.times(),
    st.datetimes(), st.timedeltas(), st.binary(max_size=2), st.complex_numbers(), st.tuples(st.integers()),
)  # fmt: skip


@settings(max_examples=400)
@given(st.lists(CELLS, min_size=1, max_size=3), st.sampled_from(["y ~ v", "y ~ C(v)", "y ~ scale(v)", "v ~ x"]))
def test_any_cells_are_refused_or_give_finite_estimates(cells, formula):
    table = TABLE[:12].assign(v=pd.Series(cells * 12, dtype=object))
    with contextlib.suppress(bg.BayesGLMError):
        fit = mle(formula, table)
        assert np.isfinite(fit.coef).all()
        assert fit.predict(table).index.equals(table.index)
