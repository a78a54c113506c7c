"""Messages suggest only misspellings, speak in the user's terms, and give advice that works."""

import copy
import inspect
import pickle

import numpy as np
import pytest
from tables import mle, refused, sample_table

import bayesglm as bg
from bayesglm.errors import suggestion
from bayesglm.sklearn import BayesGLMRegressor

DATA = sample_table()


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("poison", "poisson"), ("Gamma", "gamma"), ("guassian", "gaussian"), ("bernouli", "bernoulli"),
     ("binomail", "binomial"), ("catagoricle", None), ("multinomail", "multinomial"), ("cauchy", None),
     ("exgaussian", None), ("bimodal", None), ("truncated_poisson", None)],
)  # fmt: skip
def test_only_a_misspelling_gets_a_suggestion(typed, meant):
    assert suggestion(typed, bg.families.BUILT_IN).startswith(f"Did you mean '{meant}'" if meant else "The choices")


@pytest.mark.parametrize(("typed", "known"), [("z", "x"), ("wave3", "wave2"), ("log_income", "income")])
def test_another_name_is_no_misspelling(typed, known):
    assert suggestion(typed, [known]) == f"The choices are '{known}'."


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("quasipoisson", "negative_binomial"),
        ("quasibinomial", "covariance='HC3'"),
        ("lnorm", "lognormal"),
        ("nbinom2", "negative_binomial"),
        ("nbinomial", "negative_binomial"),
        ("negbinomial", "negative_binomial"),
        ("cumulative", "ordinal"),
        ("inverse.gaussian", "inverse_gaussian"),
        ("binomial(link='probit')", "link="),
        ("zip", "zero_inflated_poisson"),
    ],
)
def test_other_packages_families_are_pointed_to_ours(name, advice, tmp_path):
    (tmp_path / "model.toml").write_text(f'formula = "count ~ x"\nfamily = "{name}"')
    for call in (lambda: mle("count ~ x", DATA, family=name), lambda: bg.run(tmp_path / "model.toml", DATA)):
        with refused(advice) as caught:
            call()
        assert "Did you mean" not in str(caught.value)


@pytest.mark.parametrize(
    ("call", "phrases"),
    [
        (lambda: bg.Normal(0, sd=1), ["Normal()", "'sd'", "'sigma'"]),
        (lambda: bg.Normal(0, 1, 2), ["Normal()", "'mu', 'sigma'"]),
        (lambda: bg.Ridge(alpha=1), ["Ridge()", "'lam'"]),
        (lambda: bg.Flat(1), ["Flat()", "no arguments"]),
        (lambda: bg.families.Poisson(link="log"), ["Poisson()", "fit()"]),
        (lambda: bg.families.Tweedie(var_power=1.5), ["Tweedie()", "'power'"]),
        (lambda: BayesGLMRegressor(alpha=1), ["BayesGLMRegressor()", "'prior'"]),
        (lambda: mle("y ~ C(g, Treatment('wets'))", DATA), ["Did you mean 'west'"]),
        (lambda: bg.Clustered(), ["Clustered('school')"]),
        (lambda: bg.Clustered("a", "b"), ["Clustered()", "'column'"]),
        (lambda: mle("y ~ x", DATA, family=bg.families.Gamma), ["Gamma()"]),
        (lambda: mle("y ~ x", DATA, exposure="z"), ["offset(log("]),
        (lambda: mle("y ~ x", DATA, wieghts="z"), ["Did you mean 'weights'"]),
        (lambda: bg.path("y ~ x", DATA, random_state=1), ["seed="]),
        (lambda: mle("y ~ bs(x, k=4)", DATA), ["bs()", "'df'"]),
        (lambda: mle("y ~ poly(x, z, degree=2)", DATA), ["one column"]),
        (lambda: mle("y ~ center(x, 1, 2, 3, 4)", DATA), ["center()"]),
        (lambda: mle("y ~ log(z, 2, 3)", DATA), ["log()", "'base'"]),
        (lambda: mle("y ~ I(x, z)", DATA), ["I()"]),
        (lambda: mle("y ~ ifelse(x > 0, 1)", DATA), ["ifelse()"]),
        (lambda: mle("y ~ C(g, ref='west')", DATA), ["C()", "'contrasts'"]),
        (lambda: mle("y ~ C(g, Sum(1))", DATA), ["sum()"]),
        (lambda: mle("y ~ C(g, Treatment(ref='west'))", DATA), ["Treatment()", "'reference'"]),
    ],
)
def test_wrong_arguments_are_explained_in_the_users_terms(call, phrases):
    with refused(*phrases) as caught:
        call()
    assert not any(word in str(caught.value) for word in ("__init__", "<lambda>", " _", "self", "chosen_link"))


def test_checked_classes_keep_their_signature_and_can_be_copied():
    assert list(inspect.signature(bg.Normal).parameters) == ["mu", "sigma", "lower", "upper"]
    for value in (bg.Normal(1, 2), bg.families.Tweedie(1.2)):
        assert pickle.loads(pickle.dumps(value)) == copy.deepcopy(value) == value


@pytest.mark.parametrize(
    ("terms", "advice"),
    [
        ("ns(x, 3)", "cr(x, df=4)"),
        ("ti(x, z)", "te(x, z)"),
        ("relevel(g, 'b')", "C(g, Treatment('b'))"),
        ("ordered(g)", "C(g, levels=['low', 'mid', 'high'])"),
        ("x^2", "I(x**2)"),
        ("I(x - mean(x))", "center(x)"),
    ],
)
def test_advice_on_a_term_works(terms, advice):
    data = DATA.assign(g=np.resize(["low", "mid", "high"] if "low" in advice else ["a", "b"], len(DATA)))
    with refused(advice):
        mle(f"y ~ {terms}", data)
    mle(f"y ~ {advice}", data)


def test_advice_to_declare_a_factor_works_for_any_term():
    data = DATA.assign(**{"post code": np.resize(["01", "02", "03"], len(DATA))})
    for term in ("`post code`", "I(`post code`)"):
        with refused(f"C({term})"):
            mle(f"y ~ {term}", data)
        assert len(mle(f"y ~ C({term})", data).coef) == 3
