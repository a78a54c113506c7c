"""Paths and their cross-validation, against single fits and scikit-learn."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from simulation import MODELS, fit_family, regression, simulate
from sklearn import linear_model

import bayesglm as bg
from bayesglm.design import rows
from bayesglm.inference.optimize.penalised import tasks

DATA = simulate(120, seed=5)


def by_hand(formula, data, found, labels, place, weights, **options):
    """The validation curve at one λ, from a separate fit to each fold."""
    means, sizes = [], []
    for fold in np.unique(labels):
        held, prior = labels == fold, found.prior(found.lams[place])
        fit = bg.fit(formula, data[~held], prior=prior, method="map", weights=weights[~held], **options)
        means.append(np.mean(weights[held] * (data["y"][held] - fit.predict(data[held])) ** 2))
        sizes.append(held.sum())
    mean = np.average(means, weights=sizes)
    return mean, np.sqrt(np.average((np.array(means) - mean) ** 2, weights=sizes) / (len(sizes) - 1))


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("name", MODELS)
def test_each_row_of_a_path_is_the_map(name, l1_ratio):
    response, options = MODELS[name]
    found = bg.path(f"{response} ~ x + z + g", DATA, l1_ratio=l1_ratio, folds=3, lams=30, seed=1, **options)
    for place in (3, 14, 29):
        fit = fit_family(name, DATA, prior=found.prior(found.lams[place]), method="map")
        pd.testing.assert_series_equal(found.coef.iloc[place], fit.coef, check_names=False, atol=2e-5, rtol=0)
        powers = np.where(found.params.columns == "nu", -1, 1)  # the loss is smooth in 1/nu, and flat in a large nu
        ours, theirs = found.params.iloc[place], fit.params[found.params.columns]
        np.testing.assert_allclose(ours**powers, theirs**powers, atol=1e-4)
    assert np.isfinite(found.validation).all(axis=None)
    assert found.best_1se.lam >= found.best.lam


@pytest.mark.parametrize("shape", [(200, 90), (50, 400)], ids=["tall", "wide"])
def test_the_lasso_path_is_that_of_lars(shape):
    data = regression(*shape, correlation=0.6)
    found, x = bg.path("y ~ .", data, folds=None, standardize=False), data.drop(columns="y")
    alphas, _, coef = linear_model.lars_path((x - x.mean()).to_numpy(), data["y"].to_numpy(), method="lasso")
    expected = np.array([np.interp(found.lams / 2, alphas[::-1], row[::-1]) for row in coef]).T
    assert len(found.lams) == 100 and found.lams[0] == pytest.approx(2 * alphas[0])
    assert found.nonzero.iloc[0] == 0 < found.nonzero.iloc[1]
    np.testing.assert_allclose(found.coef[x.columns], expected, atol=1e-6)


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("columns", [6, 100], ids=["tall", "wide"])
@pytest.mark.parametrize("formula", ["y ~ . - t + offset(t)", "y ~ . - 1"])
def test_validation_refits_and_standardises_within_each_fold(formula, columns, l1_ratio):
    rng = np.random.default_rng(1)
    data = regression(41, columns).assign(t=rng.normal(size=41), once=np.eye(41)[3])
    labels, weights = rng.integers(3, size=41), rng.uniform(0.5, 2, 41)
    found = bg.path(formula, data, l1_ratio=l1_ratio, folds=labels, weights=weights)
    for place in (10, 70):
        expected = by_hand(formula, data, found, labels, place, weights)
        np.testing.assert_allclose(found.validation.iloc[place, :2], expected, rtol=1e-5)


def test_an_outlier_in_one_fold_costs_the_others_no_digits():
    data, labels = regression(60, 4), np.arange(60) % 3
    data.loc[0, "x3"] = 1e7
    found = bg.path("y ~ .", data, folds=labels, lams=[0.01])
    expected = by_hand("y ~ .", data, found, labels, 0, np.ones(60))
    np.testing.assert_allclose(found.validation.iloc[0, :2], expected, rtol=1e-5)


def test_an_estimated_theta_is_validated_by_its_likelihood():
    labels, total = np.arange(120) % 2, 0
    found = bg.path("clumped ~ x + z", DATA, "negative_binomial", folds=labels, lams=[0.1])
    for held in (labels == 0, labels == 1):
        fit = fit_family("negative_binomial", DATA[~held], "x + z", prior=found.best, method="map")
        size, mu = fit.params["theta"], fit.predict(DATA[held])
        total -= 2 * stats.nbinom.logpmf(DATA["clumped"][held], size, size / (size + mu)).sum()
    assert found.validation["mean"].iloc[0] == pytest.approx(total / 120, rel=1e-4)


def test_best_and_best_1se():
    found = bg.path("y ~ .", regression(80, 20), seed=1)
    curve = found.validation
    assert found.best == bg.Lasso(curve["mean"].idxmin(), standardize=True)
    limit = curve.loc[found.best.lam, ["mean", "se"]].sum()
    assert found.best_1se.lam == curve.index[curve["mean"] <= limit].max() > found.best.lam


@pytest.mark.parametrize(("response", "family"), [("real", "gaussian"), ("hit", "bernoulli")])
def test_a_frequency_is_a_repetition(response, family):
    data = DATA.assign(fold=np.arange(120) % 4)
    counted = bg.path(f"{response} ~ x + g", data, family, frequency="w", folds="fold")
    repeated = bg.path(f"{response} ~ x + g", data.loc[data.index.repeat(data["w"])], family, folds="fold")
    np.testing.assert_allclose(counted.coef, repeated.coef, atol=1e-6)
    np.testing.assert_allclose(counted.validation, repeated.validation, rtol=1e-4)


def test_random_folds_split_a_rows_repetitions():
    table = pd.DataFrame({"g": list("aabb"), "y": [0, 1, 0, 1], "n": [900, 100, 100, 900]})
    found = bg.path("y ~ g", table, "bernoulli", frequency="n", seed=1)
    assert found.validation["mean"].min() == pytest.approx(2 * stats.bernoulli(0.1).entropy(), rel=0.01)


def test_folds_are_stratified_by_class():
    data = DATA.assign(rare=np.arange(120) < 5)
    for seed in range(3):
        found = bg.path("rare ~ x", data, "bernoulli", folds=5, lams=[100], seed=seed)
        assert found.validation["se"].iloc[0] < 1e-6


def test_the_users_folds_follow_their_rows_and_stay_out_of_the_dot():
    data = regression(60, 4).assign(site=np.resize(list("abc"), 60))
    data.loc[7, "x1"] = np.nan
    complete = data.dropna()
    expected = bg.path("y ~ . - site", complete, folds=complete["site"].to_numpy()).validation
    for found in (bg.path("y ~ .", data, folds="site"), bg.path("y ~ . - site", data, folds=data["site"][::-1])):
        np.testing.assert_allclose(found.validation, expected)


def test_the_range_grows_while_the_loss_is_still_falling():
    data = regression(200, 3)
    data["y"] = data["x0"] + 1e-5 * (data["x1"] + data["x2"] / 100)
    found = bg.path("y ~ . - x2", data, seed=1)
    assert len(found.lams) == 100 and found.coef.loc[found.best.lam, "x1"] == pytest.approx(1e-5, rel=0.05)


def test_separated_classes_do_not_stretch_the_range():
    found = bg.path(
        "y ~ x", {"x": np.arange(40) + 99 * (np.arange(40) > 19), "y": np.arange(40) > 19}, "bernoulli", seed=1
    )
    assert found.best.lam == pytest.approx(1e-4 * found.lams[0])


@pytest.mark.parametrize(("response", "family"), [("real", "gaussian"), ("count", "poisson")])
def test_streamed_rows_give_the_same_path(monkeypatch, response, family):
    data = simulate(1500, seed=2).assign(level=np.arange(1500) % 60)
    arguments = {"formula": f"{response} ~ x + C(level)", "family": family, "folds": np.arange(1500) // 500, "lams": 12}
    held = bg.path(data=data, **arguments)
    for module, name in ((rows, "STORED_CELLS"), (rows, "BLOCK_CELLS"), (tasks, "HELD_CELLS")):
        monkeypatch.setattr(module, name, 1)
    streamed = bg.path(data=data, **arguments)
    np.testing.assert_allclose(streamed.coef, held.coef, atol=1e-6)
    np.testing.assert_allclose(streamed.validation, held.validation, rtol=1e-5)


def test_a_dask_frame_is_cross_validated():
    import dask.dataframe as dd

    data = regression(2000, 4)
    found, expected = (bg.path("y ~ .", table, folds=3, seed=1) for table in (dd.from_pandas(data, 3), data))
    np.testing.assert_allclose(found.coef, expected.coef, atol=1e-9)
    np.testing.assert_allclose(found.validation["mean"], expected.validation["mean"], rtol=0.02)


def test_a_path_stops_where_the_link_allows_no_minimum():
    data = DATA.assign(count=np.maximum(np.round(4 * DATA["x"]), 0))
    with pytest.warns(bg.BayesGLMWarning, match="stops at"):
        found = bg.path("count ~ x", data, "poisson", link="identity", folds=None)
    assert 1 <= len(found.lams) == len(found.coef) < 100


def test_one_seed_gives_one_result_and_nothing_changes_it():
    first, again, other = (bg.path("real ~ x + z", DATA, seed=seed) for seed in (1, 1, 2))
    first.lams[:] = 0
    assert first.validation.equals(pickle.loads(pickle.dumps(again)).validation)
    assert not first.validation.equals(other.validation)


def test_the_printed_form_and_the_plots():
    data = regression(60, 12).rename(columns={"x0": "_$a$<b>"})
    found = bg.path("y ~ .", data, seed=1)
    assert repr(found.best) in repr(found) and "&lt;b&gt;" in found._repr_html_()
    top, bottom = found.plot().axes
    assert r"_\$a\$<b>" in [text.get_text() for text in top.get_legend().get_texts()]
    np.testing.assert_allclose(bottom.lines[0].get_ydata(), found.validation["mean"])
    unvalidated = bg.path("choice ~ x", DATA, "categorical", folds=None, l1_ratio=0)
    assert len(unvalidated.plot().axes) == 1 and "Ridge path" in repr(unvalidated)
    for use in (unvalidated.plot_validation, lambda: unvalidated.best):
        with pytest.raises(bg.BayesGLMError, match="folds=None"):
            use()


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("real ~ x", {"folds": 1}, "at least 2"),
        ("real ~ x", {"folds": 2.5}, "at least 2"),
        ("real ~ x", {"folds": 121}, "120"),
        ("real ~ x", {"folds": [1, 2]}, "folds"),
        ("real ~ x", {"folds": np.ones(120)}, "same fold"),
        ("real ~ x", {"folds": [None, 1, 2] * 40}, "missing"),
        ("real ~ x", {"folds": "clinik"}, "clinic"),
        ("real ~ x", {"lams": [1, -1]}, "above zero"),
        ("real ~ x", {"lams": 0.1}, "lams"),
        ("real ~ x", {"l1_ratio": 2}, "l1_ratio"),
        ("real ~ 1", {}, "only an intercept"),
        ("real ~ I(0 * x)", {}, "constant"),
        ("I(0 * real) ~ x", {}, "constant"),
        ("real ~ x + (1|clinic)", {}, "group"),
    ],
)
def test_refusals(formula, options, words):
    with pytest.raises(bg.BayesGLMError, match=words):
        bg.path(formula, DATA, **options)
