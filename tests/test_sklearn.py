import numpy as np
import pandas as pd
import polars as pl
import pytest
from simulation import simulate
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import bayesglm as bg
from bayesglm.sklearn import BayesGLMClassifier, BayesGLMRegressor

DATA = simulate(150, group_sd=0.5)
X = DATA[["x", "z"]]


@parametrize_with_checks([BayesGLMRegressor(), BayesGLMClassifier()])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("weights", [None, DATA["w"], DATA["size"]], ids=["none", "whole", "fractional"])
def test_penalised_fits_equal_scikit_learns(weights):
    lam, total, exact = 0.05, len(X) if weights is None else weights.sum(), {"tol": 1e-12, "solver": "newton-cg"}
    pairs = [
        (BayesGLMRegressor(), Ridge(alpha=total * lam), "real"),
        (BayesGLMRegressor("poisson"), PoissonRegressor(alpha=lam, tol=1e-12, solver="newton-cholesky"), "count"),
        (BayesGLMClassifier(), LogisticRegression(alpha=total * lam, **exact), "hit"),
        (BayesGLMClassifier(), LogisticRegression(alpha=total * lam, **exact), "choice"),
    ]
    for ours, theirs, response in pairs:
        for estimator in (ours.set_params(prior=bg.Ridge(lam)), theirs):
            estimator.fit(X, DATA[response], sample_weight=weights)
        answer = "predict_proba" if hasattr(ours, "predict_proba") else "predict"
        np.testing.assert_allclose(getattr(ours, answer)(X), getattr(theirs, answer)(X), atol=1e-5)
        for name in ("coef_", "intercept_"):
            expected = getattr(theirs, name)
            np.testing.assert_allclose(
                getattr(ours, name), expected - (response == "choice" and expected[0]), atol=1e-4
            )


def test_a_search_over_a_pipeline_with_one_hot_columns():
    encode = make_column_transformer((OneHotEncoder(sparse_output=False), ["g"]), (StandardScaler(), ["x", "z"]))
    grid = {"bayesglmclassifier__prior": ["weak", bg.Lasso(5.0)], "bayesglmclassifier__link": ["logit", "probit"]}
    search = GridSearchCV(
        make_pipeline(encode, BayesGLMClassifier()), grid, scoring="neg_log_loss", error_score="raise"
    )
    search.fit(DATA, np.where(DATA["real"] > 0.3, "high", "low"))
    assert search.best_params_["bayesglmclassifier__prior"] == "weak" and set(search.predict(DATA)) == {"high", "low"}


def test_terms_and_the_posterior_are_those_of_fit():
    terms = "x + g + (1|clinic)"
    ours = BayesGLMRegressor(terms=terms, method="mcmc", prior=None, random_state=3).fit(DATA, DATA["real"])
    direct = bg.fit(f"real ~ {terms}", DATA, seed=3)
    np.testing.assert_allclose(ours.predict(DATA[:5]), direct.predict(DATA[:5]))
    np.testing.assert_allclose(ours.predict_interval(DATA[:5], 0.8), direct.predictive(DATA[:5]).interval(0.8))
    with pytest.raises(ValueError, match=r"missing values.*'g'"):
        ours.predict(DATA.assign(g=None))


def test_rows_pair_by_position_and_a_feature_may_be_called_y():
    table = pd.DataFrame({"y": DATA["x"], "odd name": DATA["z"]}).set_axis(DATA.index[::-1])
    for terms in (None, "y + `odd name`"):
        ours = BayesGLMRegressor(terms=terms, method="mle").fit(table, DATA["real"])
        np.testing.assert_allclose(ours.coef_, bg.fit("real ~ x + z", DATA, method="mle").coef.iloc[1:])


def test_ordinal_classes_go_in_sorted_order():
    ours = BayesGLMClassifier("ordinal", method="mle").fit(X, 4 * DATA["grade"])
    np.testing.assert_allclose(ours.predict_proba(X), bg.fit("grade ~ x + z", DATA, "ordinal", method="mle").predict())
    assert ours.coef_.shape == (1, 2)


def test_ordinal_labels_keep_their_own_order_and_need_one():
    numbered = BayesGLMClassifier("ordinal").fit(X, DATA["grade"])
    names = ["poor", "fair", "good", "best", "superb"][: len(numbered.classes_)]
    y = pd.Series(pd.Categorical.from_codes(np.searchsorted(numbered.classes_, DATA["grade"]), names, ordered=True))
    ours = BayesGLMClassifier("ordinal").fit(X, y)
    chances = pd.DataFrame(ours.predict_proba(X), columns=ours.classes_)
    np.testing.assert_allclose(chances[names], numbered.predict_proba(X))
    with pytest.raises(bg.BayesGLMError, match="alphabet"):
        ours.fit(X, y.astype(str))


def test_a_family_for_the_other_estimator_is_refused():
    for estimator in (BayesGLMRegressor("bernoulli"), BayesGLMClassifier("poisson")):
        with pytest.raises(bg.BayesGLMError, match="Use BayesGLM"):
            estimator.fit(X, DATA["hit"])


@pytest.mark.parametrize(("family", "response"), [("gaussian", "real"), ("gamma", "size"), ("poisson", "count")])
def test_the_scale_of_fractional_weights_changes_nothing(family, response):
    def interval(weights):
        model = BayesGLMRegressor(family, link=None if family == "gaussian" else "log")
        return model.fit(X, DATA[response], sample_weight=weights).predict_interval(X[:5])

    np.testing.assert_allclose(interval(np.full(len(X), 1 / len(X))), interval(None), rtol=1e-6)
    np.testing.assert_allclose(interval(DATA["wait"] / 1000), interval(DATA["wait"] * 1000), rtol=1e-6)


def test_coefficients_follow_the_columns_of_x():
    table = DATA[["x", "wait", "g", "z"]]
    plain = BayesGLMRegressor(terms="z + x").fit(table, DATA["real"])
    np.testing.assert_array_equal(plain.coef_, [plain.fit_.coef["x"], 0, 0, plain.fit_.coef["z"]])
    rich = BayesGLMClassifier(terms="z * x + g + log(wait)").fit(table, DATA["choice"])
    assert list(rich.coef_names_) == ["x", "log(wait)", "g[T.b]", "g[T.c]", "z", "z:x"]
    np.testing.assert_array_equal(rich.coef_[2], rich.fit_.coef[[f"train|{name}" for name in rich.coef_names_]])


def test_a_group_term_takes_the_default_prior():
    ours = BayesGLMRegressor(terms="x + (1|clinic)", method="mcmc", random_state=3).fit(DATA, DATA["real"])
    pd.testing.assert_series_equal(ours.fit_.coef, bg.fit("real ~ x + (1|clinic)", DATA, seed=3).coef)


def test_an_ordinals_order_survives_cross_validation_and_other_containers():
    names = ["poor", "fair", "good", "best"]
    y, places = np.array(names)[DATA["grade"]], np.argsort(names)
    expected = cross_val_predict(BayesGLMClassifier("ordinal"), X, DATA["grade"], method="predict_proba")
    found = cross_val_predict(BayesGLMClassifier("ordinal", order=names), X, y, method="predict_proba")
    np.testing.assert_allclose(found, expected[:, places])
    slopes, ordered = BayesGLMClassifier("ordinal").fit(X, DATA["grade"]).coef_, pd.Categorical(y, names, ordered=True)
    for labels in (pl.Series(y, dtype=pl.Enum(names)), ordered):
        np.testing.assert_allclose(BayesGLMClassifier("ordinal").fit(X, labels).coef_, slopes)
    falling = pd.Series(pd.Categorical(DATA["grade"], [3, 2, 1, 0], ordered=True))
    np.testing.assert_allclose(BayesGLMClassifier("ordinal").fit(X, falling).coef_, -slopes, rtol=1e-5)
    with pytest.raises(bg.BayesGLMError, match="'best'"):
        BayesGLMClassifier("ordinal", order=names[:3]).fit(X, y)


@pytest.mark.parametrize("method", ["map", "mcmc"])
def test_coefficients_leave_out_a_smooths_basis(method):
    table = DATA[["x", "z", "w"]]
    model = BayesGLMRegressor(terms="s(x) + z + mo(w)", method=method, random_state=0).fit(table, DATA["real"])
    coef = model.fit_.coef
    assert list(model.coef_names_) == ["x", *coef.index[1:]] and coef.index[1] == "z" and len(coef) > 3
    np.testing.assert_allclose([model.intercept_, *model.coef_], [coef.iloc[0], 0, *coef.iloc[1:]])
