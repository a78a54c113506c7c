"""Multiple imputation and pooling, on simulated rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from simulation import MODELS, simulate
from tables import mle, refused

import bayesglm as bg
from bayesglm.cli import main
from benchmarks.imputation import WORLDS

DATA = simulate(150, group_sd=0.5)
HOLED = DATA.assign(x=DATA.x.mask(DATA.index % 5 == 0), g=DATA.g.mask(DATA.index % 7 == 0))
TABLES = [DATA.assign(x=DATA.x + np.random.default_rng(k).normal(size=150) * (DATA.index < 40)) for k in range(5)]


@pytest.mark.parametrize("name", WORLDS)
def test_imputation_recovers_the_fit_to_the_complete_rows(name):
    world = WORLDS[name]
    complete, holed = world.tables(np.random.default_rng([1, 7]), 1500)
    expected = mle(world.formula, complete, family=world.family)
    fit = mle(world.formula, holed, family=world.family, missing="impute", imputations=8, seed=1)
    assert fit.nobs == 1500
    assert ((fit.coef - expected.coef).abs() < 2 * fit.se).all()


@pytest.mark.parametrize("name", MODELS)
def test_every_family_imputes_numbers_and_factors(name):
    response, arguments = MODELS[name]
    formula, options = f"{response} ~ x + g", arguments | {"method": "map", "weights": "w"}
    fit, whole = (
        bg.fit(formula, HOLED, missing="impute", imputations=3, seed=1, **options),
        bg.fit(formula, DATA, **options),
    )
    assert ((fit.coef - whole.coef).abs() < 3 * fit.se).all()


def test_rubins_rules():
    fit, each = mle("real ~ x + z", TABLES), [mle("real ~ x + z", table) for table in TABLES]
    coefs = pd.DataFrame([one.coef for one in each])
    total = sum(one.cov for one in each) / 5 + 1.2 * coefs.cov()
    lost = 1.2 * coefs.var() / np.diag(total)
    freedom = 1 / (lost**2 / 4 + 1 / (148 / 150 * 147 * (1 - lost)))
    assert_allclose(fit.coef, coefs.mean())
    assert_allclose(fit.cov, total)
    assert_allclose(fit.summary()[["fmi", "df"]][:3], np.column_stack([lost, freedom]))
    assert_allclose(fit.anova()["p_value"], fit.summary()["p_value"][["x", "z"]])


def test_equal_tables_pool_to_the_fit_of_one():
    fit, one = (bg.fit("real ~ x + (1|clinic)", data, method="reml") for data in ([DATA] * 3, DATA))
    assert_allclose(fit.summary()["se"], one.summary()["se"], rtol=1e-5)
    assert_allclose(fit.group_effects()["se"], one.group_effects()["se"], rtol=1e-5)


def test_pooled_draws_are_judged_within_each_table_and_saved(tmp_path):
    tables = [DATA.assign(real=DATA.real + shift) for shift in (0, 2)]
    fit = bg.fit("real ~ x", tables, seed=1)
    assert fit.diagnose().ok and fit.draws.shape == (4000, 3)
    assert fit.se["Intercept"] == pytest.approx(1, abs=0.03) and fit.summary().loc["Intercept", "fmi"] > 0.98
    fit.save(tmp_path / "fit.nc")
    assert str(bg.load(tmp_path / "fit.nc")) == str(fit)
    for call in (fit.loo, fit.kfold, fit.log_evidence, lambda: fit.update(DATA)):
        with refused("imputed"):
            call()


def test_which_rows_are_kept():
    data = HOLED.assign(real=DATA.real.mask(DATA.index < 3), n=1 + DATA.index % 3, dose=np.exp(HOLED.x))
    before, options = data.copy(), {"missing": "impute", "imputations": 2, "seed": 1, "frequency": "n"}
    fit = mle("real ~ log(dose) + g", data, **options)
    assert fit.nobs == data.n[3:].sum() and "dose: " in str(fit)
    assert fit.coef.equals(mle("real ~ log(dose) + g", data, **options).coef) and data.equals(before)
    assert mle("real ~ z", DATA, missing="impute").summary().equals(mle("real ~ z", DATA).summary())


@pytest.mark.parametrize(
    ("data", "options", "phrase"),
    [
        (DATA.assign(x=np.nan), {"missing": "impute"}, "'x' is all missing"),
        (DATA, {"missing": "mean"}, "missing must"),
        (DATA, {"imputations": 5}, "no effect"),
        (HOLED, {"missing": "impute", "imputations": 1}, "2 or more"),
        ([DATA], {}, "two or more"),
        ([DATA, DATA[:50]], {}, "table 2"),
        ([DATA, DATA.drop(columns="x")], {}, "table 2"),
        ([1, 2], {}, "imputed tables"),
    ],
)
def test_bad_input_is_named(data, options, phrase):
    with refused(phrase):
        mle("real ~ x", data, **options)


def test_the_command_line_and_model_files(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, table in {"holed": HOLED, "a": TABLES[0], "b": TABLES[1]}.items():
        table.to_csv(f"{name}.csv", index=False)
    (tmp_path / "pooled.toml").write_text('formula = "real ~ x"\ndata = ["a.csv", "b.csv"]\nmethod = "mle"')
    (tmp_path / "checked.toml").write_text(
        'formula = "real ~ x + z + w"\ndata = "a.csv"\n[prior]\nx = "Normal(0, 1, lower=0)"\nz = "Ridge()"\n'
        'w = "Ridge()"\n[[kfold]]\nfolds = 2\n[[log_evidence]]'
    )
    for line, phrase in {
        "fit real~x holed.csv --missing impute --imputations 3": "3 times (x: 30)",
        "fit real~x a.csv b.csv": "in 2 tables",
        "run pooled.toml": "Rubin",
        "run checked.toml --seed 1 --save fit.nc": "z, w ~ Ridge()",
        "loo fit.nc --budget 1": "elpd",
        "log_evidence fit.nc": "marginal likelihood",
        "fit real~x a.csv --prior Uniform(0,2) --seed 1 --save small.nc": "Uniform",
        "kfold small.nc --folds 3": "elpd",
        "compare fit.nc small.nc --evidence": "bayes_factor",
        "update small.nc b.csv --seed 1": "300",
    }.items():
        assert not main(line.split())
        assert phrase in capsys.readouterr().out
