"""Every call takes every kind of term."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from simulation import simulate

import bayesglm as bg

DATA = simulate(120, group_sd=0.3).assign(dose=np.arange(120) % 4, t=np.arange(120))
MODELS = [
    ("real ~ z + s(x, by=g) + mo(dose)", "gaussian"),
    ("count ~ g + te(x, z, k=3) + (1|clinic)", "poisson"),
    ("real ~ x + s(z, bs='cc'); sigma ~ s(x, k=5)", "gaussian"),
    ("choice ~ z + s(x, k=5)", "categorical"),
    ("grade ~ z + s(x, k=5) + mo(dose)", "ordinal"),
    ("real ~ z + s(x, k=5) + ar1(t, by=g)", "gaussian"),
    ("wild ~ x + z + ar1(t); sigma ~ z", "student_t"),
    ("clumped ~ x + z + ar1(t, by=g)", "poisson"),
]


@pytest.mark.filterwarnings("ignore:LOO is unreliable", "ignore:The evidence", "ignore:The default prior")
@pytest.mark.parametrize("method", ["mle", "map", "mcmc"])
@pytest.mark.parametrize(("formula", "family"), MODELS)
def test_the_whole_workflow(formula, family, method, tmp_path):
    fit, new = bg.fit(formula, DATA, family, method=method, seed=1), DATA.head(9).assign(t=np.arange(115, 124))
    fit.save(tmp_path / "fit.nc")
    for other in (bg.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        assert str(other) == str(fit)
        assert_allclose(other.predictive(new).mean_interval(), fit.predictive(new).mean_interval())
    assert len(fit.predict(new.head(0))) == 0
    assert len(fit.predictive(new).sample(5, seed=1)) == 5
    assert fit.cov.shape == (len(fit.coef),) * 2
    tables = [fit.effects("x"), fit.effects("z", new=new), fit.means(at={"x": [0, 1]}), fit.influence(), fit.vif()]
    assert all(
        np.isfinite(table.select_dtypes("number") if table.ndim > 1 else table).all(axis=None) for table in tables
    )
    assert np.isfinite([fit.loglik, fit.score(new)["deviance"]]).all()
    assert len(fit.check_assumptions().table) >= 5
    assert fit.diagnose().ok
    assert fit.pymc_model.free_RVs
    assert len(str(bg.compare({"first": fit, "second": fit}, new))) > 0
    if method == "mle" and "z +" in formula.split(";")[0].replace("+ z", "z +"):
        assert np.isfinite(fit.anova()["p_value"]).all()
    if method == "mcmc":
        assert np.isfinite(fit.loo(budget=0.3).elpd)
        assert {"prior_predictive", "log_prior"} <= set(fit.to_arviz(draws=20).children)
        assert len(fit.prior_predictive(new, draws=50).sample(5, seed=1)) == 5


@pytest.mark.parametrize("method", ["mle", "mcmc"])
def test_missing_values_under_a_smooth_are_imputed(method):
    data = DATA.assign(x=DATA.x.mask(DATA.t % 9 == 0))
    fit, whole = (
        bg.fit("real ~ z + s(x)", each, method=method, missing="impute", imputations=4, seed=1) for each in (data, DATA)
    )
    assert_allclose(fit.coef, whole.coef, atol=0.1)
    assert fit.smooths().edf.item() < 4
