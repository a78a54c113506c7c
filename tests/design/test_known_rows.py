"""New rows are read as the training rows were: their groups, levels, dates and weights. The data is simulated."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from tables import mle, refused, sample_table

import bayesglm as bg
from bayesglm.cli import main


def sites(names):
    codes = np.repeat(np.arange(len(names)), 10)
    noise = np.random.default_rng(0).normal(size=len(codes))
    return pd.DataFrame({"y": 3.0 * codes + noise, "site": [names[k] for k in codes], "ward": [1, 2] * 5 * len(names)})


def grouped(data, by="site"):
    return bg.fit(f"y ~ (1|{by})", data, seed=1)


@pytest.mark.parametrize(
    "names", [["1.10", "1.1", "2b"], ["001", "002", "A7"], ["NA", "EU", "Asia"], ["TRUE", "x", "z"]]
)
@pytest.mark.parametrize("terms", ["(1|site)", "(1|site:ward)", "C(site)", "I(site == '{}')"])
def test_a_file_is_read_by_the_fits_labels(names, terms, tmp_path):
    fit = bg.fit("y ~ " + terms.format(names[0]), sites(names), seed=1)
    (tmp_path / "new.csv").write_text(f"site,ward\n{names[0]},1\n")
    assert fit.predict(tmp_path / "new.csv").iloc[0] == pytest.approx(fit.predict().iloc[0])


def test_groups_that_are_equal_as_numbers_stay_apart(tmp_path):
    data = sites(["1.1", "1.10", "1.2", "2.1"])
    data.to_csv(tmp_path / "data.csv")
    assert_allclose(grouped(tmp_path / "data.csv").predict(), grouped(data).predict())
    clustered = [mle("y ~ 1", source, covariance=bg.Clustered("site")).se for source in (data, tmp_path / "data.csv")]
    assert_allclose(*clustered)
    with refused("'1.1', '1.10'", "as text"):
        grouped(data).predict({"site": [1.1]})


@pytest.mark.parametrize("by", ["site", "site:ward"])
@pytest.mark.parametrize(
    ("names", "typed"),
    [
        (["001", "002", "b"], 1),
        (["1", "2", "b"], 1.0),
        (["1.10", "2", "b"], 1.1),
        ([1, 2, 3], "1"),
        ([1.0, 2, 3], "1"),
    ],
)
def test_a_group_is_known_as_a_number_or_as_text(names, typed, by):
    fit = grouped(sites(names).astype({"site": "category"}), by)
    assert fit.predict({"site": [typed], "ward": 1}).iloc[0] == pytest.approx(fit.predict().iloc[0])


@pytest.mark.parametrize("by", ["site", "site:ward"])
def test_a_known_group_typed_another_way_is_not_a_new_one(by):
    fit = grouped(sites(["New York", "b", "007"]), by)
    for typed, known in [("new york", "New York"), ("New  York ", "New York"), ("B", "b"), ("7", "007")]:
        with refused(f"'{typed}'", f"'{known}'"):
            fit.predict({"site": [typed], "ward": 1})
    assert fit.predict({"site": ["York"], "ward": 1}).notna().all()


def test_text_matches_a_numbered_group_by_its_value():
    fit = grouped(sites([1, 2, 3]).astype({"site": "category"}))
    assert_allclose(fit.predict({"site": ["1.0", "01", " 1"]}), fit.predict().iloc[0])


@pytest.mark.parametrize("twin", ["Bern ", "BERN"])
def test_grouping_factors_are_held_to_the_spelling_check(twin):
    data = sites(["Bern", "Chur", twin])
    for by in ("site", "ward:site"):
        with refused(twin, "C(site)"):
            grouped(data, by)
    assert len(grouped(data, "C(site)").group_effects()) == 3


def test_a_two_digit_year_takes_the_training_rows_century(tmp_path):
    born = pd.date_range("1925-01-25", "1990-01-25", periods=60).normalize()
    mle("y ~ day", sample_table().assign(day=born)).save(tmp_path / "fit.nc")
    fit = bg.load(tmp_path / "fit.nc")
    (tmp_path / "new.csv").write_text("day\n25 Jan 25\n")
    assert fit.predict(tmp_path / "new.csv").iloc[0] == pytest.approx(fit.predict().iloc[0])


def test_named_weights_are_read_from_new_rows_that_have_them(tmp_path):
    data = sample_table()
    data.to_csv(tmp_path / "data.csv")
    mle("y ~ x", data, weights="z", frequency="k").save(tmp_path / "fit.nc")
    fit = bg.load(tmp_path / "fit.nc")
    for new in (data, tmp_path / "data.csv"):
        assert_allclose(fit.predictive(new).interval(), fit.predictive().interval())
        assert_allclose(fit.score(new), fit.score())
    assert_allclose(fit.predictive(data, weights=1).interval(), fit.predictive(data[["x"]]).interval())
    assert fit.predict(data.assign(z=np.nan)).notna().all()
    main(
        [
            "predict",
            *(str(tmp_path / name) for name in ("fit.nc", "data.csv")),
            "--interval",
            "0.95",
            "--output",
            str(tmp_path / "out.csv"),
        ]
    )
    assert_allclose(pd.read_csv(tmp_path / "out.csv")[["lower", "upper"]], fit.predictive().interval())


def test_keep_copies_cells_as_they_were_written(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    mle("y ~ x", sample_table()).save("fit.nc")
    rows = ["id,code,day,x", "1.10,NA,01/02/2024,-1.50", "1e3,007,03/04/2024,2"]
    (tmp_path / "new.csv").write_text("\n".join(rows))
    assert main(["predict", "fit.nc", "new.csv", *(f"--keep={name}" for name in rows[0].split(","))]) == 0
    assert [line.rpartition(",")[0] for line in capsys.readouterr().out.splitlines()] == rows
