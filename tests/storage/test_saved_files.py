"""The files themselves: those of past releases, those that are refused, and how they are written."""

import json
import os
import pickle
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray as xr
from saved.make import answers
from simulation import fit_family, simulate

import bayesglm as bg
from bayesglm.storage.container import FORMAT, reading_container, write_container

KEPT = sorted((Path(__file__).parents[1] / "saved").glob("*.nc"))


@pytest.mark.parametrize("path", KEPT, ids=lambda path: path.stem)
def test_a_fit_from_any_release_opens_whole(path, tmp_path):
    expected, fit = json.loads(path.with_suffix(".json").read_text()), bg.load(path)
    assert list(fit.params.index) == expected["names"]
    for name, values in answers(fit, expected["new"], "fitted" in expected["answers"]).items():
        np.testing.assert_allclose(values, expected["answers"][name], rtol=1e-7, err_msg=name)
    assert fit.formula in str(fit) and len(fit.predictive(expected["new"]).sample(2, seed=0)) == 2
    fit.save(tmp_path / "again.nc")
    assert str(bg.load(tmp_path / "again.nc")) == str(fit)


def test_every_format_has_its_kept_files():
    assert {path.stem.partition("_")[0] for path in KEPT} == {f"format{k + 1}" for k in range(FORMAT)}


@pytest.fixture(scope="module")
def fit():
    return fit_family("gaussian", simulate(30), method="mle")


@pytest.fixture
def path(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    return tmp_path / "fit.nc"


def test_other_files_are_named_as_such(fit, tmp_path):
    (tmp_path / "table.csv").write_text("x,y\n1,2\n")
    (tmp_path / "fit.pickle").write_bytes(pickle.dumps(fit))
    (tmp_path / "empty.nc").touch()
    fit.idata.to_netcdf(tmp_path / "arviz.nc", engine="h5netcdf")
    for other in tmp_path.iterdir():
        with pytest.raises(bg.BayesGLMError, match=rf"{other.name}.*not a fit saved by bayesglm"):
            bg.load(other)
    for given, reason in ((tmp_path, "a folder"), (tmp_path / "absent.nc", "no such file"), (3, "local file")):
        with pytest.raises(bg.BayesGLMError, match=reason):
            bg.load(given)


def test_a_newer_format_asks_for_an_upgrade(path):
    with h5py.File(path, "r+") as file:
        file.attrs["bayesglm_format"] = FORMAT + 1
    with pytest.raises(bg.BayesGLMError, match=rf"format {FORMAT + 1}.*Upgrade"):
        bg.load(path)


def test_damage_is_reported_or_harmless(fit, path):
    content, refused = path.read_bytes(), 0
    for length in (20, len(content) // 2, len(content) - 1):
        path.write_bytes(content[:length])
        with pytest.raises(bg.BayesGLMError, match="damaged"):
            bg.load(path)
    for place in range(8, len(content), 101):
        path.write_bytes(content[:place] + bytes([content[place] ^ 0x10]) + content[place + 1 :])
        try:
            loaded = bg.load(path)
        except bg.BayesGLMError:
            refused += 1
        else:
            assert loaded.params.equals(fit.params) and np.allclose(loaded.predict(), fit.predict(), 1e-12)
    assert refused > 30


def rewrite(path, change):
    """With a correct checksum."""
    with reading_container(path) as record:
        change(record)
    write_container(path, record, xr.DataTree())


@pytest.mark.parametrize(
    "change",
    [
        lambda record, code: record["model"]["formula"].update(text=f"real ~ I({code})"),
        lambda record, code: record["model"]["family"].update(name=code),
        lambda record, code: record["model"].update(priors={"slopes": [], "intercept": {"kind": code}}),
        lambda record, code: record["estimate"].update(coefficients=np.zeros((1, 2))),
        lambda record, code: record.pop("estimate"),
    ],
)
def test_an_edited_record_is_refused_and_runs_nothing(path, change):
    witness = path.with_name("ran")
    rewrite(path, lambda record: change(record, f"open({str(witness)!r}, 'w')"))
    with pytest.raises(bg.BayesGLMError, match="Cannot load"):
        bg.load(path)
    assert not witness.exists()


def test_a_file_cannot_take_its_content_from_another(fit, path):
    fit.save(other := path.with_name("other.nc"))
    with h5py.File(path, "r+") as file:
        del file["bayesglm/record"]
        file["bayesglm/record"] = h5py.ExternalLink(other, "bayesglm/record")
    with pytest.raises(bg.BayesGLMError, match="damaged"):
        bg.load(path)


@pytest.mark.parametrize(
    ("failure", "raised"), [(OSError(28, "No space left"), bg.BayesGLMError), (KeyboardInterrupt(), KeyboardInterrupt)]
)
def test_a_failed_save_leaves_the_old_file_and_nothing_else(fit, path, monkeypatch, failure, raised):
    def fail(_):
        raise failure

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(raised):
        fit.save(path, rows=False)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_saving_again_keeps_the_files_privacy_and_follows_a_link(fit, path):
    path.chmod(0o600)
    (link := path.with_name("latest.nc")).symlink_to(path)
    fit.save(link, rows=False)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o600
    assert "observed_data" not in bg.load(path).idata.children


def test_a_place_that_cannot_hold_a_file_is_named(fit, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for place, reason in (
        (tmp_path / "no" / "fit.nc", "no folder"),
        (tmp_path, "a folder"),
        (tmp_path / "pipe", "device"),
    ):
        with pytest.raises(bg.BayesGLMError, match=reason):
            fit.save(place)
