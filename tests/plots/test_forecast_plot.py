"""The forecast that is drawn is the fit's own, at the times that follow each series."""

from io import BytesIO

import numpy as np
import pandas as pd
import pytest

import bayesglm as bg

pytestmark = pytest.mark.filterwarnings("error")

GAS = bg.datasets.gas_use()
PANEL = GAS.assign(town=np.repeat(["a", "b", "$c$"], 48), t=np.tile(np.arange(48), 3), size=np.repeat([1, 2, 4], 48))


def lines(figure, panel=0):
    figure.savefig(BytesIO())
    return [line.get_data() for line in figure.axes[panel].lines]


def test_unsorted_rows_are_drawn_in_order_with_the_fits_own_forecast():
    fit = bg.fit("use ~ temperature + ar1(month)", GAS[:-12].sample(frac=1, random_state=0), method="mle")
    new = GAS[-12:].assign(temperature=GAS["temperature"].mask(GAS.index == 140))
    figure = fit.plot_forecast(new[::-1], prob=0.8)
    (_, observed), (_, fitted), (_, forecast) = lines(figure)
    np.testing.assert_allclose(observed, GAS["use"][:-12])
    np.testing.assert_allclose(fitted, fit.predict().sort_index())
    np.testing.assert_allclose(forecast, fit.predict(new).dropna())
    band, ends = figure.axes[0].collections[0].get_paths()[0].vertices[:, 1], fit.predictive(new).interval(0.8)
    np.testing.assert_allclose([band.min(), band.max()], [ends["lower"].min(), ends["upper"].max()])


@pytest.mark.parametrize("frequency", ["MS", "ME", "QS", "W", "6h"])
def test_a_number_of_steps_continues_the_calendar(frequency):
    times = pd.date_range("2001-01-01", periods=len(GAS) + 5, freq=frequency)
    fit = bg.fit("use ~ month + ar1(month)", GAS.assign(month=times[:-5]), method="mle")
    np.testing.assert_allclose(lines(fit.plot_forecast(5))[2][1], fit.predict({"month": times[-5:]}))


def test_each_series_of_a_panel_continues_with_its_own_constants():
    fit = bg.fit("use ~ size + ar1(t, by=town)", PANEL, method="mle")
    figure = fit.plot_forecast(3, series=["b", "$c$"])
    times, forecast = lines(figure, 1)[2]
    assert list(times) == [48, 49, 50]
    np.testing.assert_allclose(forecast, fit.predict({"t": times, "town": ["$c$"] * 3, "size": [4] * 3}))


def test_counts_out_of_trials_are_drawn_as_shares():
    fit = bg.fit("cbind(k, 200 - k) ~ ar1(month)", GAS.assign(k=GAS["use"].round()), "binomial", method="mle")
    assert all(0 < np.min(y) <= np.max(y) < 1 for _, y in lines(fit.plot_forecast(4)))


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("use ~ t", {}, "needs a series"),
        ("use ~ temperature + ar1(month)", {"new": 3}, "future values of 'temperature'"),
        ("use ~ ar1(month)", {"new": 0}, "new must be"),
        ("use ~ ar1(month)", {"series": "a"}, "single series"),
        ("use ~ ar1(t, by=town)", {"series": "d"}, "'d' is not a series of 'town'"),
        ("use ~ ar1(t, by=town)", {"new": {"t": [50], "town": ["z"]}}, "has not seen"),
    ],
)
def test_bad_input_is_named(formula, options, message):
    with pytest.raises(bg.BayesGLMError, match=message):
        bg.fit(formula, PANEL, method="mle").plot_forecast(**options)
