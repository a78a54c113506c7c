"""The PyMC model stands alone, and takes new rows through `pm.set_data`. The tables are simulated."""

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from simulation import simulate

import bayesglm as bg

DATA = simulate(40)


def draw(variables):
    return pm.draw(variables, random_seed=1, mode="FAST_COMPILE")


def test_it_does_not_join_an_enclosing_model():
    with pm.Model() as outer:
        bg.build("real ~ x", DATA)
    assert not outer.named_vars


def test_group_slopes_and_weights_follow_new_rows():
    model = bg.build("real ~ x + (x + z|clinic)", DATA, weights="w")
    x, z, codes, weights = np.array([1.0, 2, 3]), np.array([5.0, 0, -1]), np.array([0, 0, 4]), np.array([1.0, 4, 9])
    new = {"X": x[:, None], "clinic_X": z[:, None], "clinic_index": codes, "row_weights": weights}
    pm.set_data(new, model=model, coords={"row": range(3)})
    named = [model[name] for name in ("Intercept", "beta", "effects_clinic", "sigma")]
    mean, sd, intercept, beta, effects, sigma = draw([*model["real"].owner.inputs[-2:], *named])
    assert_allclose(mean, intercept + beta * x + (effects[codes] * np.column_stack([np.ones(3), x, z])).sum(axis=1))
    assert_allclose(sd, sigma / np.sqrt(weights))


def test_trials_follow_new_rows():
    model = bg.build("cbind(red, green, blue) ~ x", DATA, "multinomial")
    pm.set_data({"X": np.zeros((2, 1)), "row_trials": [100.0, 7]}, model=model, coords={"row": range(2)})
    assert list(draw(model.observed_RVs[0]).sum(axis=1)) == [100, 7]


def test_cell_means_can_be_drawn_from_their_prior():
    assert pm.draw(bg.build("real ~ 0 + g", DATA)["beta"], 5, mode="FAST_COMPILE").shape == (5, 3)


def test_each_grouping_factor_may_have_its_own_prior():
    formula = "real ~ x + (1|clinic) + (1|g)"
    model = bg.build(formula, DATA, group_prior={"g": bg.HalfNormal(0.1)})
    assert [model[name].owner.op.name for name in ("sd_clinic", "sd_g")] == ["halfstudentt", "halfnormal"]
    with pytest.raises(bg.BayesGLMError, match="'clinik', which is not a grouping factor"):
        bg.build(formula, DATA, group_prior={"clinik": bg.HalfNormal(1)})
    with pytest.raises(bg.BayesGLMError, match=r"group_prior\['g'\] cannot be Flat"):
        bg.build(formula, DATA, group_prior={"g": bg.Flat()})
