"""Input past a stated limit is refused by name, before the work or the memory that it would take."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from tables import mle, refused

import bayesglm as bg

ROWS = 12_000


@pytest.fixture(scope="module")
def d():
    rng = np.random.default_rng(0)
    columns = {"y": rng.normal(size=ROWS), "id": [f"p{row}" for row in range(ROWS)]}
    columns |= {f"x{k}": rng.normal(size=ROWS) for k in range(40)}
    columns |= {f"two{k}": rng.choice(list("ab"), ROWS) for k in range(10)}
    columns |= {f"five{k}": rng.choice(list("abcde"), ROWS) for k in range(10)}
    columns |= {
        name: [f"p{row % size}" for row in range(ROWS)]
        for name, size in [("pair", 6000), ("town", 4000), ("shop", 2999)]
    }
    return pd.DataFrame(columns)


def joined(prefix, count, operator):
    return operator.join(f"{prefix}{k}" for k in range(count))


@pytest.mark.parametrize(
    ("terms", "phrases"),
    [
        ("x0 + id", ["'id'", "identifies"]),
        (".", ["'id'", "identifies"]),
        ("C(x0)", ["'C(x0)'", "identifies"]),
        ("pair", ["'pair'", "6,000 columns", "5,000"]),
        ("town:two0", ["'town:two0'", "8,000 columns"]),
        ("town + shop", ["'town'", "6,000 coefficients"]),
        (joined("five", 10, ":"), [joined("five", 10, ":"), "9,765,625"]),
        (joined("five", 10, "*"), [joined("five", 6, ":"), "limit"]),
        (joined("two", 10, "*"), [joined("two", 8, ":"), "7 factors"]),
        (f"({joined('x', 40, '+')})^10", ["(x0 + x1", "20,000 terms"]),
        (joined("x", 40, "*"), ["x0 * x1", "20,000 terms"]),
        (f"town:({joined('x', 40, '+')})", ["100,000 columns"]),
        ("bs(x0, df=100):bs(x1, df=100)", ["bs(x0, df=100):bs(x1, df=100)", "10,000 columns"]),
        ("poly(x0, 1000000)", ["poly(x0, 1000000)", "25"]),
        ("bs(x0, df=1e9)", ["bs(x0", "500"]),
        ("cr(x0, df=1e9)", ["cr(x0", "500"]),
        ("x0 + (town|two0)", ["'two0'", "4,000 effects", "50"]),
        ("I(10**10**10 * x0)", ["inf"]),
        ("I(" + "-" * 300 + "x0)", ["too long"]),
        ("(" * 500 + "x0" + ")" * 500, ["30 deep"]),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_formula_past_a_limit_is_refused_in_little_memory(d, terms, phrases):
    tracemalloc.start()
    try:
        with refused(*phrases):
            bg.fit(f"y ~ {terms}", d)
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("family", ["categorical", "ordinal"])
def test_a_measurement_is_not_a_class(d, family):
    with refused("'y'", "200 classes"):
        bg.fit("y ~ x0", d, family=family)


@pytest.mark.parametrize("method", ["mle", "mcmc"])
def test_an_id_column_is_named_in_a_small_table_too(d, method):
    with refused("'id'"):
        bg.fit("y ~ x0 + id", d[:60], method=method)


def test_a_factor_of_many_real_levels_is_fitted(d):
    table = d[d.town.str.len() < 5]
    assert_allclose(mle("y ~ town", table).predict(), table.groupby("town").y.transform("mean"), atol=1e-9)


def test_a_saturated_model_of_counts_is_fitted():
    table = pd.DataFrame({"count": np.arange(1, 31), "cell": [f"c{k}" for k in range(30)]})
    assert_allclose(mle("count ~ cell", table, family="poisson").predict(), table["count"])
