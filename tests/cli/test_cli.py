import csv
import io
import os
import re
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from simulation import fit_family, simulate

import bayesglm as bg
from bayesglm.cli import commands, main, sources

DATA = simulate(90, group_sd=0.5).round(6)


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs in a folder that holds data.csv. It returns what was printed, or for a `failing` command its message."""
    monkeypatch.chdir(tmp_path)
    DATA.to_csv("data.csv", index=False)

    def run(*words, failing=False):
        try:
            status = main(words)
        except SystemExit as stop:
            status = stop.code
        printed, message = capsys.readouterr()
        assert bool(status) == failing, message
        if failing:
            assert not printed and re.fullmatch(r"bayesglm: error: .*\n", message) and "Unexpected" not in message
        return message if failing else printed

    return run


def table(text):
    return pd.read_csv(io.StringIO(text), skip_blank_lines=False)


@pytest.mark.parametrize(
    ("words", "arguments"),
    [
        (
            "--family poisson --seed 4 --draws 800 --chains 2",
            {"family": "poisson", "seed": 4, "draws": 800, "chains": 2},
        ),
        ("--method map --prior lasso(0.1) --weights w", {"method": "map", "prior": bg.Lasso(0.1), "weights": "w"}),
        ("--method map --prior Ridge(lam=2)", {"method": "map", "prior": bg.Ridge(2)}),
        (
            "--method map --prior poly(x,degree=2)=Normal(0,sigma=9) --prior g=Flat",
            {"method": "map", "prior": {"poly(x,degree=2)": bg.Normal(0, 9), "g": bg.Flat()}},
        ),
        ("--method mle --cluster clinic", {"method": "mle", "covariance": bg.Clustered("clinic")}),
        ("--method mle --family tweedie(1.3)", {"method": "mle", "family": bg.families.Tweedie(1.3)}),
    ],
)
def test_fit_prints_what_python_does(command, words, arguments):
    formula = "count ~ poly(x,degree=2) + g"
    assert command("fit", formula, "data.csv", *words.split()) == f"{bg.fit(formula, DATA, **arguments)}\n"


def test_a_saved_fit_shows_and_predicts_every_row(command):
    printed = command("fit", "real ~ x + (1|clinic)", "data.csv", "--seed", "1", "--save", "fit.nc", "--no-rows")
    fit = bg.load("fit.nc")
    assert command("show", "fit.nc") == printed and "observed_data" not in fit.idata.children
    new = pd.DataFrame({"id": [7, 8, 9], "x": [0.5, None, -1], "clinic": ["c1", "c2", "new"]})
    new.to_csv("new.csv", index=False, sep=";", decimal=",")
    np.testing.assert_allclose(table(command("predict", "fit.nc", "new.csv"))["mean"], fit.predict(new))

    found = table(command("predict", "fit.nc", "new.csv", "--interval", "0.8", "--keep", "id"))
    assert list(found) == ["id", "mean", "mean_lower", "mean_upper", "lower", "upper"] and found["id"].equals(new["id"])
    np.testing.assert_allclose(found[["lower", "upper"]], fit.predictive(new).interval(0.8))
    np.testing.assert_allclose(found[["mean_lower", "mean_upper"]], fit.predictive(new).mean_interval(0.8))

    new[["id", "x"]].to_csv("new.csv", index=False)
    assert not command("predict", "fit.nc", "new.csv", "--no-groups", "--output", "out.csv")
    np.testing.assert_allclose(table(Path("out.csv").read_text())["mean"], fit.predict(new, groups=False))


@pytest.mark.parametrize(
    ("family", "trials", "header"),
    [
        ("bernoulli", [], "probability class probability_lower probability_upper"),
        ("binomial", ["--trials", "trials"], "probability probability_lower probability_upper lower upper"),
        ("poisson", [], "mean mean_lower mean_upper lower upper"),
        ("ordinal", [], "P(0) P(1) P(2) P(3) class P(0)_lower"),
        ("multinomial", ["--trials", "10"], "P(red) P(green) P(blue) P(red)_lower"),
    ],
)
def test_each_kind_of_response_gets_its_columns(command, family, trials, header):
    (fit := fit_family(family, DATA, method="mle")).save("fit.nc")
    new = DATA.head(12).assign(x=DATA["x"].mask(DATA.index == 3))
    new.to_csv("new.csv", index=False)
    found, expected = table(command("predict", "fit.nc", "new.csv", "--interval", "0.9", *trials)), fit.predict(new)
    assert " ".join(found).startswith(header) and found.iloc[3].isna().all()
    np.testing.assert_allclose(found.iloc[:, : pd.DataFrame(expected).shape[1]], pd.DataFrame(expected))
    if "class" in found:
        assert found["class"].dropna().tolist() == fit.classify(new).dropna().tolist()
    if family == "binomial":
        np.testing.assert_array_equal(found[["lower", "upper"]], fit.predictive(new, trials="trials").interval(0.9))


def test_text_stays_text_in_a_spreadsheet(command):
    answers = np.where(DATA["real"] > 0.3, "=1+1", "@SUM(A1)")
    bg.fit("answer ~ x", DATA.assign(answer=answers), "bernoulli", method="mle").save("fit.nc")
    new = pd.DataFrame({"x": [-3, 3, 3, 3], "+note": ["-2+3", "\t=A1", 'a,"b"\r\nc', "a\r=A1"]})
    new.to_parquet("new.parquet")
    rows = list(
        csv.reader(io.StringIO(command("predict", "fit.nc", "new.parquet", "--keep", "+note", "--keep", "x"), ""))
    )
    assert [row[0] for row in rows] == ["'+note", "'-2+3", "'\t=A1", 'a,"b"\r\nc', "a\r=A1"]
    assert [(row[1], row[3]) for row in rows[1:3]] == [("-3", "'@SUM(A1)"), ("3", "'=1+1")]


class Tags(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.found, self.text = [], ""
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.found.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_the_report_is_whole_self_contained_and_keeps_text_as_text(command):
    name = '<script>"$x$'
    DATA.rename(columns={"x": name}).to_csv("data.csv", index=False)
    command("fit", f"count ~ `{name}`", "data.csv", "--family", "poisson", "--seed", "1", "--report", "report.html")
    page = Tags(Path("report.html").read_text(encoding="utf-8"))
    tags = [tag for tag, _ in page.found]
    assert tags.count("img") == 6 and not {"script", "link", "iframe"} & set(tags) and "not available" not in page.text
    assert all(
        value.startswith(("data:", "#")) for _, a in page.found for k, value in a.items() if k in ("src", "href")
    )
    assert all(word in page.text for word in (f"against {name}", "Converged", "linearity", "elpd"))


def test_a_report_says_what_it_lacks(command):
    fit_family("gaussian", DATA, "x", method="mle").save("fit.nc", rows=False)
    command("show", "fit.nc", "--report", "report.html")
    assert re.search("Assumptions: not available.*saved without them", Path("report.html").read_text(encoding="utf-8"))


def test_models_are_listed_copied_and_run(command):
    assert re.search(r"^lasso +Lasso", command("models"), re.MULTILINE)
    Path("mine.toml").write_text(command("models", "ridge"), encoding="utf-8")
    assert command("run", "mine.toml") == command("run", "ridge")
    assert "(simulated data)" in command("run", "ridge")
    changed = command("run", "ridge", "--data", "data.csv", "--formula", "real ~ x", "--prior", "Ridge(2)")
    assert changed == f"{bg.fit('real ~ x', DATA, prior=bg.Ridge(2), method='map')}\n"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "COMMAND"),
        ("fit real~x", "FILE"),
        ("fit real~x data.csv --draws many", "--draws"),
        ("fit real~xx data.csv", "Did you mean 'x'"),
        ("fit real~x absent.csv", "no such file"),
        ("fit real~x data.csv --family poison", "Did you mean 'poisson'"),
        ("fit real~x data.csv --prior Flat --prior x=Flat", "once for all"),
        ("fit real~x data.csv --no-rows", "--save"),
        ("fit real~x data.csv --dask", "Parquet"),
        ("fit real~x data.csv --save absent/fit.nc", "no folder"),
        ("predict data.csv data.csv", "not a fit"),
        ("predict fit.nc data.csv --keep clinik", "Did you mean 'clinic'"),
        ("predict fit.nc data.csv --interval 95", "between 0 and 1"),
        ("predict fit.nc data.csv --trials 3", "--interval"),
        ("run \x1b[2Jx", r"\x1b[2Jx"),
        ("run linaer", "Did you mean 'linear'"),
        ("fit real~x data.csv --save data.csv", "overwrite the input"),
        ("fit real~x data.csv --report ./link.csv", "overwrite the input"),
        ("fit real~x data.csv --save out --report ./out", "its own file"),
        ("fit real~x . --save new.nc", "among the data"),
        ("predict fit.nc data.csv --output fit.nc", "overwrite the input"),
        ("show fit.nc --report fit.nc", "overwrite the input"),
        ("run model.toml --save model.toml", "overwrite the input"),
        ("run model.toml --report data.csv", "overwrite the input"),
    ],
)
def test_a_mistake_gets_one_message_and_changes_no_file(command, words, message):
    Path("model.toml").write_text('formula = "real ~ x"\ndata = "data.csv"')
    Path("link.csv").symlink_to("data.csv")
    if "fit.nc" in words.split():
        bg.run("model.toml", method="mle").save("fit.nc")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in command(*words.split(), failing=True)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.filterwarnings("default::bayesglm.BayesGLMWarning")
def test_a_warning_is_one_line(command, capsys):
    assert main(["fit", "real ~ x", "data.csv", "--draws", "20", "--seed", "1"]) == 0
    assert re.fullmatch(r"bayesglm: warning: .*effective draws.*\n", capsys.readouterr().err)


@pytest.mark.parametrize(
    ("failure", "status", "message"),
    [(KeyboardInterrupt(), 130, ""), (KeyError("k"), 1, "bayesglm: error: Unexpected.*\n")],
)
def test_an_interruption_or_a_bug_shows_no_traceback(command, monkeypatch, capsys, failure, status, message):
    def fail(*_, **__):
        raise failure

    monkeypatch.setattr(commands, "fit", fail)
    assert main(["fit", "real ~ x", "data.csv"]) == status
    assert re.fullmatch(message, capsys.readouterr().err)


def test_a_closed_pipe_is_quiet_and_the_fit_is_still_saved(command):
    reading, writing = os.pipe()
    os.close(reading)
    words = [sys.executable, "-m", "bayesglm", "fit", "real ~ x", "data.csv", "--method", "mle", "--save", "fit.nc"]
    finished = subprocess.run(
        words, stdout=writing, stderr=subprocess.PIPE, env=os.environ | {"PYTHONIOENCODING": "ascii"}
    )
    os.close(writing)
    assert (finished.returncode, finished.stderr, bg.load("fit.nc").nobs) == (141, b"", len(DATA))


def test_parquet_beyond_memory_is_read_in_pieces(command, monkeypatch, capsys):
    system = pytest.importorskip("distributed.system")
    DATA[["count", "x", "g"]].set_axis(DATA.index[::-1].tolist()).to_parquet("parts", partition_cols=["g"])
    words = ("fit", "count ~ .", "parts", "--family", "poisson", "--method", "mle", "--save", "fit.nc")
    whole = command(*words)
    predictions = table(command("predict", "fit.nc", "parts", "--keep", "g"))
    assert "observed_data" in bg.load("fit.nc").idata.children

    monkeypatch.setattr(system, "MEMORY_LIMIT", 1000)
    monkeypatch.setattr(sources, "SURELY_SMALL", 0)
    monkeypatch.setattr(sources, "ROWS_AT_ONCE", 16)
    assert main(words) == 0
    printed, message = capsys.readouterr()
    assert printed == whole and "Dask" in message and "observed_data" not in bg.load("fit.nc").idata.children
    pd.testing.assert_frame_equal(table(command("predict", "fit.nc", "parts", "--keep", "g")), predictions)


def test_a_numeric_partition_key_is_a_number_to_dask_too(command):
    data = DATA.assign(wave=np.resize([1, 2, 10], len(DATA)))
    data.to_parquet("parts", partition_cols=["wave"])
    command("fit", "real ~ wave + x", "parts", "--method", "mle", "--dask", "--save", "fit.nc")
    pd.testing.assert_series_equal(bg.load("fit.nc").coef, bg.fit("real ~ wave + x", data, method="mle").coef)


def test_questions_are_put_to_a_saved_fit(command):
    DATA.assign(g="=" + DATA["g"].astype(str)).to_csv("new.csv", index=False)
    command("fit", "hit ~ x * g", "new.csv", "--family", "bernoulli", "--method", "mle", "--save", "fit.nc")
    fit = bg.load("fit.nc")
    printed = command("means", "fit.nc", "--by", "g", "--at", "x=-1,0.5", "--output", "out.csv", "--plot", "out.svg")
    expected, written = fit.means(by="g", at={"x": [-1, 0.5]}), pd.read_csv("out.csv")
    assert printed.rstrip() == str(expected) and Path("out.svg").stat().st_size
    np.testing.assert_allclose(written[expected.columns], expected)
    assert written["g"].str.startswith("'=").all()
    printed = command("effects", "fit.nc", "x", "--values", "0,1", "--scale", "ratio", "--data", "new.csv", "--by", "z")
    assert str(fit.effects("x", "new.csv", values=[0, 1], scale="ratio", by="z").attrs["note"][:40]) in printed
    assert command("hypothesis", "fit.nc", "x = 0", "--rope", "-1", "1").rstrip() == str(
        fit.hypothesis("x = 0", rope=1)
    )
    assert command("anova", "fit.nc").rstrip() == str(fit.anova())
    assert "--at takes" in command("means", "fit.nc", "--at", "x", failing=True)


def test_a_model_file_asks_questions(command):
    model = 'formula = "log(count + 1) ~ x"\ndata = "data.csv"\nmethod = "mle"\n'
    asked = '[[means]]\nnew = "data.csv"\nby = "g"\n[[hypothesis]]\nexpressions = "x > 0"\n[[anova]]\n'
    Path("model.toml").write_text(model + asked)
    printed, fit = command("run", "model.toml", "--save", "fit.nc"), bg.run("model.toml")
    assert all(str(each) in printed for each in (fit.means(DATA, by="g"), fit.hypothesis("x > 0"), fit.anova()))
    found = table(command("predict", "fit.nc", "data.csv", "--outcome", "original", "--interval", "0.9"))
    np.testing.assert_allclose(found["mean"], fit.predict(outcome="original"))
    Path("model.toml").write_text(model + '[[effects]]\nscael = "ratio"')
    assert "Did you mean 'scale'" in command("run", "model.toml", failing=True)
