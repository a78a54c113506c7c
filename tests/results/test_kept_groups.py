"""`groups=` keeps the effects of all, none or some of the grouping factors."""

import dask.dataframe as dd
import numpy as np
import pytest
from simulation import simulate

import bayesglm as bg

DATA = simulate(200, seed=2, group_sd=1.0)


@pytest.fixture(scope="module")
def fit():
    return bg.fit("real ~ x + (1|clinic) + (z|w)", DATA, seed=1)


@pytest.mark.parametrize("groups", ["clinic", ["clinic"], ("clinic",), {"clinic"}, np.array(["clinic"])])
def test_a_named_factor_is_kept_and_the_others_need_no_columns(fit, groups):
    expected = fit.coef["Intercept"] + fit.group_effects("clinic").loc[("Intercept", "c3"), "mean"]
    row = {"x": [0.0], "clinic": ["c3"]}
    assert fit.predict(row, groups=groups).item() == pytest.approx(expected)
    assert fit.predictive(row, groups=groups).mean().item() == pytest.approx(expected)
    assert fit.score(row | {"real": [expected + 2]}, groups=groups)["mae"] == pytest.approx(2)
    assert list(fit.effects(groups=groups).index) == ["x"]


def test_all_names_and_none(fit):
    np.testing.assert_allclose(fit.predict(groups=["w", "clinic"]), fit.predict())
    np.testing.assert_allclose(fit.predict(groups=[]), fit.predict(groups=False))
    lazy = fit.predict(dd.from_pandas(DATA[["x", "clinic"]], npartitions=2), groups="clinic")
    np.testing.assert_allclose(lazy.compute(), fit.predict(groups="clinic"))


@pytest.mark.parametrize("method", ["predict", "predictive", "prior_predictive", "score", "effects"])
@pytest.mark.parametrize(("groups", "message"), [("False", "'False'"), (["clinic", "x"], "'x'"), (0, "not 0")])
def test_anything_else_is_refused_by_name(fit, method, groups, message):
    with pytest.raises(bg.BayesGLMError, match=message):
        getattr(fit, method)(groups=groups)


def test_a_model_without_groups_has_none_to_name():
    with pytest.raises(bg.BayesGLMError, match="no group terms"):
        bg.fit("real ~ x", DATA, method="mle").predict(groups="clinic")
