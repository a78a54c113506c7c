"""Whatever the family, terms, prior and method, a fit's predictions ignore how its table happens to be written."""

import os
from functools import cache

import numpy as np
import pytest
from simulation import MODELS, fit_family, simulate

import bayesglm as bg

pytestmark = pytest.mark.filterwarnings("ignore:The default prior")

ROWS = 160
DATA = simulate(ROWS, group_sd=0.5).assign(dose=np.arange(ROWS) % 4, t=np.arange(ROWS))
TERMS = ["x + z + g", "x * g", "x + g + (1|clinic)", "g + (x|clinic) + x", "g + s(x, k=5)", "x + g + mo(dose)"]
SERIES = "x + g + ar1(t, by=g)"
FORMULAS = {
    **dict.fromkeys(["gaussian", "student_t", "lognormal"], "sigma"),
    **{name: "zi" for name in MODELS if name.startswith("zero_inflated")},
    **{name: "hu" for name in MODELS if name.startswith("hurdle")},
    "gamma": "shape",
    "weibull": "shape",
    "beta": "phi",
}
PRIORS = {"default": None, "ridge": bg.Ridge(0.05, standardize=True), "lasso": bg.Lasso(0.01, standardize=True)}
ROUNDS = int(os.environ.get("INVARIANCE_ROUNDS", "1"))
"""For each family. Raise it to search further."""


def combinations():
    for turn in range(ROUNDS):
        rng = np.random.default_rng(turn)
        for family in MODELS:
            terms = str(rng.choice(TERMS + [SERIES] * 2 * (family in ("gaussian", "student_t", "poisson", "binomial"))))
            if family in FORMULAS and rng.random() < 0.4:
                terms += f"; {FORMULAS[family]} ~ z"
            method = str(rng.choice(["mle", "map", "mcmc"]))
            prior = "default" if method == "mle" else str(rng.choice(list(PRIORS), p=[0.6, 0.2, 0.2]))
            yield family, terms, method, prior


def rescaled(data):
    return data.assign(x=30 * data["x"], z=data["z"] / 1e6, t=1990 + data["t"] / 12, dose=10 * data["dose"])


def in_other_units(data):
    return rescaled(data).assign(x=2000 + 30 * data["x"])


def renamed(data):
    """The reference level changes too."""
    return data.assign(g=data["g"].map({"a": "zulu", "b": "x ray", "c": "alfa"}), clinic=data["clinic"].str[::-1])


@cache
def fitted(case, change=lambda data: data, frequency=None):
    family, terms, method, prior = case
    return fit_family(family, change(DATA), terms, method=method, prior=PRIORS[prior], frequency=frequency)


def test_a_softmax_lasso_with_groups_has_the_standard_errors_of_its_mle():
    lasso, mle = (fitted(("multinomial", "x + g + (1|clinic)", *how)) for how in [("map", "lasso"), ("mle", "default")])
    np.testing.assert_allclose(lasso.se, mle.se, rtol=0.1)


def assert_same_predictions(first, second, change=lambda data: data):
    """In units of their own uncertainty, since MCMC has its Monte Carlo error."""
    new = DATA.head(12)
    draws = first.predictive(new).mean_draws()
    spread = np.subtract(*np.nanquantile(draws, [0.84, 0.16], axis=0)) / 2
    gap = np.abs(first.predictive(new).mean().to_numpy() - second.predictive(change(new)).mean().to_numpy()) / spread
    assert gap.max() < (0.25 if first.method == "mcmc" else 0.01)


@pytest.mark.parametrize("case", list(dict.fromkeys(combinations())), ids=" ".join)
def test_predictions_ignore_how_the_table_is_written(case, tmp_path):
    fit, (_, terms, _, prior) = fitted(case), case
    assert_same_predictions(fit, fitted(case, lambda data: data.sample(frac=1, random_state=0)))
    # A penalty is on the coefficients as they are coded, so it may tell one origin or reference from another.
    # So may a prior on group slopes, which applies where x is zero.
    change = rescaled if "(x|" in terms or (prior != "default" and "*" in terms) else in_other_units
    assert_same_predictions(fit, fitted(case, change), change)
    if prior == "default":
        assert_same_predictions(fit, fitted(case, renamed), renamed)
    if "ar1" not in terms:
        repeated = fitted(case, lambda data: data.loc[data.index.repeat(data["w"])])
        assert_same_predictions(repeated, fitted(case, frequency="w"))
    fit.save(tmp_path / "fit.nc")
    np.testing.assert_allclose(bg.load(tmp_path / "fit.nc").predict(DATA), fit.predict(DATA), rtol=1e-9)
