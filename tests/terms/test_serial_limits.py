"""A correlation at the end of its range, times in awkward units, and fair comparisons between series."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import signal

import bayesglm as bg

pytestmark = pytest.mark.filterwarnings("error")


def series(rho, seed, rows=120):
    rng = np.random.default_rng(seed)
    x, errors = rng.normal(size=rows), signal.lfilter([1], [1, -rho], rng.normal(size=rows))
    return pd.DataFrame({"x": x, "y": x + errors, "t": np.arange(rows), "u": rng.uniform(0.5, 1.5, rows).cumsum()})


def width(fit, new):
    return np.ptp(fit.predictive(new).interval().to_numpy())


@pytest.mark.parametrize("method", ["mle", "reml", "map"])
def test_no_correlation_between_uneven_times_gives_the_plain_models_intervals(method):
    at_zero = 0
    for data in (series(0, seed) for seed in range(8)):
        fit, plain = (bg.fit(f"y ~ x{term}", data[:-1], method=method) for term in (" + ar1(u)", ""))
        assert_allclose([fit.se["x"], width(fit, data[-1:])], [plain.se["x"], width(plain, data[-1:])], rtol=0.06)
        at_zero += fit.params["rho"] == 0 and "at its limit" in str(fit)
    assert at_zero > 1


def test_reml_forecasts_a_random_walk_as_the_mle_does():
    at_one = 0
    for data in (series(1, seed) for seed in range(8)):
        reml, mle = (bg.fit("y ~ x + t + ar1(t)", data[:-1], method=method) for method in ("reml", "mle"))
        assert width(reml, data[-1:]) == pytest.approx(width(mle, data[-1:]), rel=0.05)
        at_one += "random walk" in " ".join(str(reml).split())
    assert at_one > 1


@pytest.mark.parametrize(
    "times",
    [
        pd.to_timedelta(np.arange(120), "s"),
        pd.date_range("2021-01-01", periods=120, freq="1ms"),
        pd.date_range("2021-01-01", periods=120, tz="Europe/London"),
    ],
    ids=["durations", "milliseconds", "days across a change of the clocks"],
)
def test_even_times_give_the_correlation_of_row_numbers(times):
    first, second = (bg.fit("y ~ x + ar1(t)", series(-0.6, 0).assign(t=t), method="mle") for t in (times, range(120)))
    assert_allclose(first.params, second.params, rtol=1e-4)


def test_compare_scores_normal_and_t_errors_alike():
    data = series(0.8, 0)
    fits = {family: bg.fit("y ~ x + ar1(t)", data, family, seed=1) for family in ("gaussian", "student_t")}
    found = bg.compare(fits)
    assert found.loo["elpd_diff"].abs().max() < 3
    assert found.table.loc["gaussian", "mse"] == pytest.approx(fits["gaussian"].score()["mse"])
