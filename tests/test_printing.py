import io
import sys

import numpy as np
import pytest
from simulation import MODELS, fit_family, simulate

import bayesglm as bg


@pytest.mark.parametrize("method", ["mcmc", "map", "mle"])
@pytest.mark.parametrize("name", MODELS)
def test_the_printed_fit_has_every_parameter_and_the_algorithm(name, method):
    fit = fit_family(name, simulate(), method=method)
    text = repr(fit)
    assert [label for label in [*fit.params.index, fit.algorithm, fit.formula] if label not in text] == []
    assert ("Priors" in text) == (method != "mle")
    assert ("p_value" in text) == (method == "mle")
    assert max(map(len, text.splitlines())) <= 120


def test_dropped_rows_are_counted():
    data = simulate()
    data.loc[:6, "x"] = np.nan
    assert "193; 7 dropped for missing values (x: 7)" in repr(fit_family("gaussian", data))


def test_an_estimate_far_from_zero_shows_its_interval():
    data = simulate().assign(real=lambda rows: rows["real"] + 1e6)
    row = next(line for line in repr(fit_family("gaussian", data)).splitlines() if line.startswith("Intercept"))
    _, mean, _, lower, upper, *_ = row.split()
    assert float(lower) < float(mean) < float(upper)


def test_users_text_stays_text_in_html():
    data = simulate().rename(columns={"x": "<b>x"}).replace({"g": {"b": "b<script>"}})
    html = bg.fit("real ~ `<b>x` + g", data, method="mle")._repr_html_()
    assert "<script>" not in html and "<b>x" not in html
    assert "b&lt;script&gt;" in html


def test_what_a_fit_returns_cannot_change_it():
    fit = fit_family("gaussian", simulate())
    before = repr(fit), fit.params
    for values in (fit.coef, fit.se, fit.params, fit.draws, fit.summary()):
        values.iloc[0] = 99.0
    fit.idata["posterior"]["beta"].values[:] = 99.0
    assert repr(fit) == before[0]
    assert fit.params.equals(before[1])


@pytest.mark.parametrize("encoding", ["cp1252", "ascii", "cp437"])
def test_every_report_prints_in_any_encoding(encoding, monkeypatch):
    data = simulate().rename(columns={"z": "größe_量"})
    posterior = bg.fit("count ~ x + größe_量", data, "poisson", seed=1)
    ridge = bg.fit("real ~ x + größe_量", data, method="map", prior=bg.Ridge(0.1))
    checks, path = posterior.check_assumptions(), bg.path("real ~ x + w", data, l1_ratio=0, seed=1)
    reports = [posterior, ridge, posterior.diagnose(), checks, checks.table, path, ridge.predictive()]
    monkeypatch.setattr(sys, "stdout", output := io.TextIOWrapper(io.BytesIO(), encoding))
    print(*reports, bg.compare([posterior, ridge], scores=False), flush=True)
    text = output.buffer.getvalue().decode(encoding)
    assert "lambda" in text and "\\u91cf" in text and "\\u03" not in text and "\\u22" not in text
    assert ("größe" in text) == (encoding != "ascii")
