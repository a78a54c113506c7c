"""A saved fit comes back whole. test_saved_files.py has the files that are refused, and those of past releases."""

import dataclasses
import datetime
import pickle
from collections.abc import Mapping

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import example, given, settings
from hypothesis import strategies as st
from simulation import MODELS, fit_family, simulate

import bayesglm as bg
from bayesglm.storage.priors import PUBLIC_ARGUMENTS

DATA, NEW = simulate(120, group_sd=0.5), simulate(9, seed=1)
NOT_SAVED = {("Design", "rows"), ("Design", "head")}
"""The working form of the rows, which is built again; and columns that the model does not use, which stay private."""


def assert_alike(first, second, place="fit"):
    """Field by field, so that a new field fails here until the format holds it."""
    if dataclasses.is_dataclass(first):
        assert type(first) is type(second), place
        for field in dataclasses.fields(first):
            name = "link" if field.name == "chosen_link" else field.name
            if field.compare and (type(first).__name__, name) not in NOT_SAVED:
                assert_alike(getattr(first, name), getattr(second, name), f"{place}.{name}")
    elif isinstance(first, Mapping):
        assert_alike(list(first.items()), list(second.items()), place)
    elif isinstance(first, list | tuple):
        assert len(first) == len(second), place
        for k, pair in enumerate(zip(first, second, strict=True)):
            assert_alike(*pair, f"{place}[{k}]")
    elif isinstance(first, pd.Index):
        pd.testing.assert_index_equal(first, second, exact="equiv")
    elif isinstance(first, np.ndarray | float):
        np.testing.assert_array_equal(first, second, place, strict=isinstance(first, np.ndarray))
    else:
        assert first == second and isinstance(first, bool | np.bool_) == isinstance(second, bool | np.bool_), place


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.nc"


def round_trip(fit, path, new=NEW, **given_again):
    fit.save(path)
    loaded = bg.load(path, **given_again)
    assert_alike(fit, loaded)
    assert str(loaded) == str(fit)
    pd.testing.assert_frame_equal(loaded.summary(), fit.summary(), rtol=1e-9)
    np.testing.assert_allclose((loaded.nobs, loaded.deviance, loaded.aic), (fit.nobs, fit.deviance, fit.aic), 1e-9)
    for rows in (new, None):
        pd.testing.assert_frame_equal(pd.DataFrame(loaded.predict(rows)), pd.DataFrame(fit.predict(rows)), rtol=1e-9)
    return loaded


@pytest.mark.parametrize("method", ["mle", "mcmc"])
@pytest.mark.parametrize("family", MODELS)
def test_every_family_comes_back(family, method, path):
    fit = fit_family(family, DATA, "x + g", method=method)
    loaded = round_trip(fit, path)
    np.testing.assert_array_equal(loaded.predictive(NEW).sample(3, seed=1), fit.predictive(NEW).sample(3, seed=1))


@pytest.mark.parametrize(
    ("family", "terms", "options"),
    [
        ("bernoulli", "x", {"link": "cloglog", "prior": bg.StudentT(4, 0.5, 2), "intercept_prior": bg.Flat()}),
        ("gamma", "z", {"link": "inverse", "method": "mle", "weights": "w"}),
        ("tweedie", "x", {"family": bg.families.Tweedie(1.25), "method": "mle"}),
        ("poisson", "x + offset(log(trials))", {"frequency": "w", "method": "map", "prior": bg.Laplace(0, 2)}),
        ("gaussian", "x + z + g", {"prior": {"g": bg.Normal(0, 3)}, "aux_prior": bg.HalfCauchy(2)}),
        ("gaussian", "x + z", {"prior": bg.Ridge(0.1), "aux_prior": bg.HalfStudentT(4, 2)}),
        ("gaussian", "x + z", {"prior": bg.ElasticNet(0.1, 0.3, standardize=True), "method": "map"}),
        ("gaussian", "x + z", {"prior": bg.Lasso(), "method": "map"}),
        ("gaussian", "x + z", {"prior": bg.Horseshoe(1, slab=3)}),
        ("gaussian", "x + z", {"prior": bg.Ridge()}),
        ("categorical", "x + z", {"prior": bg.Ridge(0.05), "method": "map"}),
        ("gaussian", "0 + g", {"dispersion": 0.5}),
        ("gaussian", "1", {}),
        ("gaussian", "x", {"method": "mle", "covariance": "HC3"}),
        ("poisson", "x", {"method": "mle", "covariance": bg.Clustered("clinic")}),
        ("gaussian", "x", {"method": "mle", "optimizer": "gradient"}),
        ("gaussian", "x + (x|clinic) + (1|g:w)", {"group_prior": bg.HalfNormal(1)}),
        ("gaussian", "poly(scale(x), 2) + bs(z, df=4) + cr(wait, df=3) + center(size)", {"method": "mle"}),
        ("gaussian", "cc(z, df=3) + C(g, Sum):x + C(w, levels=[3, 1, 2]) + I(x > 0)", {"method": "mle"}),
        ("gaussian", "I(x + 2000) + I((x + 2000)**2)", {"method": "mle"}),
    ],
)
def test_every_kind_of_model_comes_back(family, terms, options, path):
    round_trip(fit_family(family, DATA, terms, **options), path)


def test_every_public_prior_has_all_its_arguments_in_the_format():
    public = {name: getattr(bg.priors, name) for name in bg.priors.__all__ if name != "Prior"}
    arguments = {name: {f.name for f in dataclasses.fields(kind) if f.init} for name, kind in public.items()}
    assert arguments == {name: set(own) for name, own in PUBLIC_ARGUMENTS.items()}


def test_a_wide_penalised_fit_comes_back_without_its_errors_or_dispersion(path):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 2500))).add_prefix("v")
    fit = bg.fit("v0 ~ . - v1", table, prior=bg.Ridge(1e-6), method="map")
    assert np.isnan(fit.dispersion) and fit.se.isna().all()
    round_trip(fit, path, table.head(3))


@pytest.mark.parametrize(
    "levels",
    [
        [False, True, True],
        [2, 10, -1],
        [0.5, 1.0, 1e300 / 1e200],
        [1, "one", 2.5],
        pd.to_datetime(["2020-01-01", "2021-06-01 10:00", "2022-01-01"], format="ISO8601"),
        pd.Categorical(["low", "high", "mid"], ["low", "mid", "unused", "high"], ordered=True),
        pd.cut([1, 5, 9], 3),
    ],
    ids=str,
)
def test_levels_keep_their_types(levels, path):
    column = pd.Series(levels).take(np.arange(len(DATA)) % 3).array
    table = DATA.assign(k=column, answer=column[np.random.default_rng(0).permutation(len(DATA))])
    fit = bg.fit("answer ~ C(k)", table, family="categorical", method="mle")
    pd.testing.assert_series_equal(round_trip(fit, path, table).classify(table), fit.classify(table))


NAMES = st.text(st.characters(exclude_characters="`"), min_size=1, max_size=6)


@settings(max_examples=8)
@given(st.lists(NAMES, min_size=3, max_size=3, unique=True))
@example([".", "a/b", "array"])
@example(["chain", "draw", "\0\n"])
@example([" y\0", "sigma", "Intercept"])
def test_any_names_and_labels_come_back(tmp_path_factory, names):
    response, slope, factor = names
    table = pd.DataFrame({"a": DATA["real"], "b": DATA["x"], "c": "level " + DATA["g"].astype(object) + slope})
    table = table.set_axis(pd.Index(names, dtype=object), axis=1)
    try:
        fit = bg.fit(f"`{response}` ~ `{slope}` + `{factor}`", table, method="mle")
    except bg.BayesGLMError:
        return
    path = tmp_path_factory.mktemp("names") / "fit.nc"
    round_trip(fit, path, table)
    assert xr.load_datatree(path, engine="h5netcdf").posterior["beta"].size == 3


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(500, 260, -2, name="n"),
        pd.Index(np.arange(120) // 2),
        pd.Index([f"row {k}" for k in range(119)] + [None], name="id"),
        pd.date_range("2020-01-01", periods=120, tz="Europe/Paris"),
        pd.period_range("2020-01", periods=120, freq="M"),
        pd.Index([datetime.date(2020, 1, 1 + k % 28) for k in range(120)]),
        pd.CategoricalIndex(list("ab") * 60),
        pd.interval_range(0, 120),
        pd.Index([1, "a", (2, "b"), None] * 30),
        pd.MultiIndex.from_product([["a", "b"], range(60)], names=["site", None]),
    ],
    ids=lambda index: f"{type(index).__name__}-{index.dtype}",
)
def test_the_index_and_the_incomplete_rows_come_back(index, path):
    when = pd.date_range("2021-03-01", periods=120, freq="37h")
    table = DATA.assign(x=DATA["x"].mask(DATA["z"] > 0.8), when=when, flag=DATA["hit"] > 0).set_axis(index)
    round_trip(bg.fit("real ~ x + when + flag", table, weights=DATA["w"].to_numpy() - 1, method="mle"), path, table)


def test_constants_from_the_callers_scope_come_back(path):
    y, x, knots, power = DATA["real"], DATA["x"], [-0.5, 0.5], 5  # noqa: F841
    round_trip(bg.fit("y ~ bs(x, knots=knots) + I(x**power)", method="mle"), path)


def test_a_loaded_fit_checks_and_plots_as_before(path):
    fit = fit_family("poisson", DATA)
    loaded = round_trip(fit, path)
    pd.testing.assert_frame_equal(loaded.check_assumptions().table, fit.check_assumptions().table)
    pd.testing.assert_frame_equal(loaded.influence(), fit.influence())
    pd.testing.assert_frame_equal(loaded.effects(), fit.effects())
    assert loaded.loo().elpd == pytest.approx(fit.loo().elpd)
    assert str(loaded.diagnose()) == str(fit.diagnose())
    xr.testing.assert_allclose(loaded.idata.posterior.to_dataset(), fit.idata.posterior.to_dataset())
    for line, before in zip(loaded.plot_fit().axes[0].lines, fit.plot_fit().axes[0].lines, strict=True):
        np.testing.assert_allclose(line.get_xydata(), before.get_xydata())


def test_arviz_opens_the_file_and_may_write_it_again(path):
    import arviz as az

    fit = fit_family("gaussian", DATA)
    fit.save(path)
    tree = az.from_netcdf(path)
    assert az.summary(tree, var_names=["beta"], kind="stats", round_to="none")["mean"].tolist() == pytest.approx(
        fit.coef.iloc[1:].tolist()
    )
    np.testing.assert_array_equal(tree.observed_data["real"], DATA["real"])
    tree.to_netcdf(again := path.with_name("again.nc"))
    assert_alike(fit, bg.load(again))


def test_group_effects_are_held_once_and_checked(path):
    import h5py

    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=900), "g": np.arange(900) % 150, "h": np.arange(900) // 6})
    data["y"] = rng.normal(rng.normal(size=150)[data.g] * (1 + data.x) + rng.normal(size=150)[data.h])
    fit = bg.fit("y ~ x + (1|g) + (0 + x|g) + (1|h)", data, seed=1)
    fit.save(path)
    assert path.stat().st_size < 1.1 * 8 * 4000 * 450
    xr.testing.assert_identical(bg.load(path).idata, fit.idata)
    with h5py.File(path, "r+") as file:
        np.testing.assert_array_equal(file["posterior/effects_h"], fit.idata.posterior["effects_h"])
        file["posterior/effects_h"][1, 2, 3, 0] += 1
    with pytest.raises(bg.BayesGLMError, match="damaged"):
        bg.load(path)


def test_arviz_reads_the_latest_save_to_a_name(path):
    import arviz as az

    trees = []
    for response in ("real", "size"):
        (fit := bg.fit(f"{response} ~ x", DATA, method="mle")).save(path)
        trees.append(az.from_netcdf(path))
        assert trees[-1].posterior["beta"].item() == pytest.approx(fit.coef["x"])


def test_a_file_loads_while_xarray_has_it_open(path):
    fit = bg.fit("real ~ x", DATA, method="mle")
    fit.save(path)
    with xr.open_datatree(path, engine="h5netcdf"):
        pd.testing.assert_series_equal(bg.load(path).coef, fit.coef)


def test_without_rows_a_share_still_asks_for_its_trials(path):
    trays = bg.datasets.germination().eval("share = sprouted / sown")
    fit = bg.fit("share ~ temperature", trays, "binomial", weights="sown", method="mle")
    fit.save(path, rows=False)
    loaded = bg.load(path)
    with pytest.raises(bg.BayesGLMError, match="Pass trials="):
        loaded.predictive(trays.drop(columns="sown"))
    pd.testing.assert_frame_equal(loaded.predictive(trays, trials="sown").interval(), fit.predictive().interval())


def test_without_rows_nothing_of_them_is_in_the_file(path):
    table = DATA.assign(unused="private note").set_axis([f"patient {k}" for k in range(len(DATA))])
    fit = bg.fit("real ~ x + g", table, weights="size", seed=1)
    fit.idata["predictions"] = xr.Dataset({"x": ("row", DATA["x"])})
    secrets = [b"patient", *(value.tobytes() for value in table[["real", "x", "size"]].to_numpy().ravel())]
    fit.save(path)
    content = path.read_bytes()
    assert all(secret in content for secret in secrets) and b"private note" not in content
    fit.save(path, rows=False)
    content = path.read_bytes()
    assert not any(secret in content for secret in secrets)

    loaded = bg.load(path)
    assert (str(loaded), loaded.deviance, loaded.nobs) == (str(fit), fit.deviance, fit.nobs)
    pd.testing.assert_frame_equal(loaded.predictive(NEW).interval(), fit.predictive(NEW).interval())
    for call in (loaded.predict, loaded.loo, lambda: loaded.save(path, rows=True)):
        with pytest.raises(bg.BayesGLMError, match="saved without them"):
            call()
    loaded.save(path)
    assert str(bg.load(path)) == str(fit)


def test_the_label_of_a_dropped_row_is_not_stored(path):
    table = DATA.assign(g=DATA["g"].mask(DATA.index == 0, "dropped label"), x=DATA["x"].mask(DATA.index == 0))
    fit = bg.fit("real ~ x + g", table, method="mle")
    fit.save(path)
    assert b"dropped label" not in path.read_bytes()
    pd.testing.assert_series_equal(bg.load(path).predict(), fit.predict())


def test_a_fit_of_a_dask_frame_is_saved_without_its_rows(path):
    frame = pytest.importorskip("dask.dataframe").from_pandas(DATA, npartitions=3)
    fit = fit_family("poisson", frame, "poly(x, 2) + g")
    with pytest.raises(bg.BayesGLMError, match="Dask"):
        fit.save(path, rows=True)
    fit.save(path)
    loaded = bg.load(path)
    assert (str(loaded), loaded.deviance) == (str(fit), fit.deviance)
    np.testing.assert_allclose(loaded.predict(frame).compute(), fit.predict(DATA))


def test_a_users_function_is_passed_again(path):
    functions = {"bump": lambda x: np.exp(-(x**2))}
    round_trip(fit_family("gaussian", DATA, "bump(x)", functions=functions), path, functions=functions)
    with pytest.raises(bg.BayesGLMError, match=r"functions=\{'bump'"):
        bg.load(path)
    with pytest.raises(bg.BayesGLMError, match="does not give the values"):
        bg.load(path, functions={"bump": np.abs})
    with pytest.raises(bg.BayesGLMError, match="functions must be a dict"):
        bg.load(path, functions=[np.abs])


def test_a_users_family_is_passed_again(path):
    import pytensor.tensor as pt

    def family(exposure):
        b, c = lambda theta: exposure * pt.exp(theta), lambda y, phi: y * np.log(exposure) - pt.gammaln(y + 1)
        return bg.families.from_cumulant("poisson", b, c, support="counts")

    fit = bg.fit("count ~ x", DATA, family(1.0), method="mle")
    fit.save(path)
    pd.testing.assert_series_equal(bg.load(path, family=family(1.0)).predict(NEW), fit.predict(NEW))
    pd.testing.assert_series_equal(pickle.loads(pickle.dumps(fit)).predict(NEW), fit.predict(NEW))
    with pytest.raises(bg.BayesGLMError, match=r"load\(path, family="):
        bg.load(path)
    with pytest.raises(bg.BayesGLMError, match="differs from the family"):
        bg.load(path, family=family(2.0))


@pytest.mark.parametrize("method", ["mle", "mcmc"])
def test_a_fit_pickles_after_use(method, path):
    fit = fit_family("gamma", DATA, "bs(x, df=4) + C(g, Treatment('b'))", method=method)
    for original in (fit, round_trip(fit, path)):
        assert original.idata.posterior is not None
        copy = pickle.loads(pickle.dumps(original))
        assert str(copy) == str(fit)
        pd.testing.assert_series_equal(copy.predict(), fit.predict())
