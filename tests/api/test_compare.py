"""Fits side by side."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from simulation import MODELS, fit_family, simulate

import bayesglm as bg

DATA, NEW = simulate(200), simulate(100, seed=1)


def mle(formula="real ~ x + z + g", data=DATA, **options):
    return bg.fit(formula, data, method="mle", **options)


@pytest.fixture(scope="module")
def fits():
    return {
        "MLE": mle(),
        "lasso": fit_family("gaussian", DATA, method="map", prior=bg.Lasso(0.15)),
        "posterior": fit_family("gaussian", DATA),
        "small": fit_family("gaussian", DATA, "x"),
    }


def test_coefficients_and_scores_are_each_fits_own(fits):
    found = bg.compare(fits, NEW, prob=0.8)
    for name, fit in fits.items():
        pd.testing.assert_series_equal(found.coef[name].dropna(), fit.coef, check_names=False)
        np.testing.assert_allclose(found.upper[name][fit.coef.index], fit.summary(0.8)["upper"][fit.coef.index])
        assert found.table.loc[name, "mse"] == pytest.approx(fit.score(NEW)["mse"])
        assert found.table.loc[name, "log_loss"] == pytest.approx(-fit.predictive(NEW).logpdf(NEW["real"]).mean())
    assert list(found.table["nonzero"]) == [4, np.count_nonzero(fits["lasso"].coef) - 1, 4, 1]
    assert found.table.loc["lasso", "nonzero"] < 4


def test_shrinkage_is_against_the_mle_of_the_same_model(fits):
    found = bg.compare(fits, scores=False)
    assert list(found.shrinkage.columns) == ["lasso", "posterior"]
    np.testing.assert_allclose(found.shrinkage["lasso"], 1 - fits["lasso"].coef / fits["MLE"].coef)
    ridge = bg.fit("real ~ x", DATA, method="map", prior=bg.Ridge(1.0, standardize=True))
    assert bg.compare([mle("real ~ x"), ridge]).table.loc["map", "shrinkage"] == pytest.approx(0.5)


def test_loo_differences_equal_arvizs():
    pair = {terms: fit_family("poisson", DATA, terms, frequency="w") for terms in ("x", "x + z + g")}
    found, expected = bg.compare(pair).loo, az.compare({k: fit.loo() for k, fit in pair.items()}, round_to="none")
    assert list(found.index) == list(expected.index)
    np.testing.assert_allclose(found[["elpd", "elpd_se", "p_loo"]], expected[["elpd", "se", "p"]])
    np.testing.assert_allclose(found["elpd_diff"].abs(), expected["elpd_diff"].abs())
    np.testing.assert_allclose(found["diff_se"], expected["dse"], rtol=0.002)
    assert bg.compare(pair, loo=False).loo.empty


@pytest.mark.parametrize("name", MODELS)
def test_every_family(name):
    pair = [fit_family(name, DATA, terms, method="mle") for terms in ("z", "x + z")]
    table = bg.compare(pair).table
    assert list(table["aic"]) == [fit.aic for fit in pair]
    assert bg.compare(pair, simulate(400, seed=2)).table["log_loss"].is_monotonic_decreasing


def test_different_families_of_one_response():
    counts = bg.compare([mle("clumped ~ x", family=family) for family in ("poisson", "negative_binomial")], NEW)
    assert "deviance" not in counts.table
    assert counts.table["aic"].idxmin() == counts.table["log_loss"].idxmin() == "negative_binomial"
    classes = bg.compare([mle("grade ~ x", family=family) for family in ("ordinal", "categorical")])
    assert classes.table["log_loss"].notna().all()
    mixed = bg.compare([bg.fit("count ~ x", DATA, family, seed=1) for family in ("poisson", "gaussian")], NEW)
    assert mixed.loo.empty and "log_loss" not in mixed.table and "different units" in str(mixed)


def test_a_weight_that_repeats_a_row_weights_its_log_loss():
    fit = mle("count ~ x", family="poisson", data=simulate(5000))
    expected = -np.average(stats.poisson.logpmf(NEW["count"], fit.predict(NEW)), weights=NEW["w"])
    assert bg.compare([fit], NEW, weights="w").table["log_loss"].item() == pytest.approx(expected, rel=0.002)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"formula": "log(size) ~ x"}, "different responses"),
        ({"data": DATA[:150]}, r"different rows \(200 and 150\)"),
        ({"data": DATA[::-1]}, "different rows"),
        ({"weights": "w"}, "weights"),
        ({"frequency": "w"}, "frequency"),
    ],
)
def test_fits_of_different_responses_or_rows_are_not_ranked(other, message):
    pair = [mle(), mle(**other)]
    with pytest.raises(bg.BayesGLMError, match=message):
        bg.compare(pair)
    assert list(bg.compare(pair, scores=False).table.columns) == ["method", "slopes", "nonzero"]


def test_new_rows_rank_fits_of_different_training_rows_on_the_rows_complete_for_all():
    pair, gappy = {"a": mle("real ~ x"), "b": mle(data=DATA[:150])}, NEW.assign(z=NEW["z"].mask(NEW.index < 10))
    found = bg.compare(pair, gappy)
    assert found.table.loc["a", "mse"] == pytest.approx(pair["a"].score(NEW[10:])["mse"])
    assert "aic" not in found.table and "90 new rows" in str(found)
    with pytest.raises(bg.BayesGLMError, match="different responses"):
        bg.compare([mle(), mle("size ~ x")], NEW)


def test_a_fit_saved_without_its_rows_needs_new_ones(fits, tmp_path):
    fits["posterior"].save(tmp_path / "fit.nc", rows=False)
    pair = {"saved": bg.load(tmp_path / "fit.nc"), "kept": fits["posterior"]}
    with pytest.raises(bg.BayesGLMError, match="'saved' were not saved"):
        bg.compare(pair)
    np.testing.assert_allclose(bg.compare(pair, NEW).table["mse"], fits["posterior"].score(NEW)["mse"])


def test_users_text_stays_text(fits, tmp_path):
    found = bg.compare({"<script>": fits["posterior"], "_$\\bad$": fits["small"]})
    assert "<script>" not in found._repr_html_() and "&lt;script&gt;" in found._repr_html_()
    figure = found.plot()
    figure.savefig(tmp_path / "comparison.png", dpi=30)
    assert len(figure.legends[0].texts) == len(figure.axes) == 2


def test_the_plot_shows_the_coefficients_asked_for(fits):
    found = bg.compare(fits, scores=False)
    assert [tick.get_text() for tick in found.plot().axes[0].get_yticklabels()] == ["x", "z", "g[T.b]", "g[T.c]"]
    np.testing.assert_allclose(found.plot("x").axes[0].lines[0].get_xdata(), fits["MLE"].coef["x"])
    with pytest.raises(bg.BayesGLMError, match="No fit has a coefficient"):
        found.plot("height")


def test_bad_arguments(fits):
    for given in (fits["MLE"], [], {"a": 1}):
        with pytest.raises(bg.BayesGLMError, match="compare takes"):
            bg.compare(given)
    with pytest.raises(bg.BayesGLMError, match="compare takes"):
        bg.compare(fits["MLE"], fits["lasso"])
    with pytest.raises(bg.BayesGLMError, match="new="):
        bg.compare(fits, weights="w")


CASES = DATA.sort_values("hit")


def logit(formula, data):
    return mle(formula, data=data, family="bernoulli")


def test_rows_that_differ_are_not_paired_because_their_responses_agree():
    shuffled = CASES.sample(frac=1, random_state=0).sort_values("hit")
    gappy = CASES.assign(
        x=CASES["x"].mask(CASES.index == CASES.index[0]), z=CASES["z"].mask(CASES.index == CASES.index[5])
    )
    for sign, pair in [
        ("'x'", [logit("hit ~ x", CASES.reset_index()), logit("hit ~ x + z", shuffled.reset_index())]),
        ("labels", [logit("hit ~ x", CASES), logit("hit ~ z", shuffled)]),
        ("labels", [logit("hit ~ x", gappy), logit("hit ~ z", gappy)]),
    ]:
        with pytest.raises(bg.BayesGLMError, match=f"different rows.*{sign}"):
            bg.compare(pair)
        assert "aic" not in bg.compare(pair, NEW).table


def test_the_same_rows_are_paired_under_other_labels_units_and_codes():
    recoded = CASES.assign(x=np.exp(-CASES["x"]), g=CASES["g"].map({"a": "z", "b": "y", "c": "y"}))
    for formula, data in [("hit ~ z", CASES.reset_index()), ("hit ~ x + g", recoded)]:
        assert "aic" in bg.compare([logit("hit ~ x + g", CASES), logit(formula, data)]).table
    assert "aic" in bg.compare([mle("real ~ x"), mle("real ~ x", data=DATA.assign(x=DATA["z"]))]).table
