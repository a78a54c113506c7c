import numpy as np
import pandas as pd
import pytest
from family_cases import FAMILIES, case_for
from scipy import special

import bayesglm as bg
from bayesglm.design.matrix import Matrix
from bayesglm.design.rows import Block, StoredRows
from bayesglm.families import Observations
from bayesglm.inference.mcmc import choice as mcmc
from bayesglm.inference.mcmc import subsampling
from bayesglm.model.kernel import RowKernel, row_expansions, shaped
from bayesglm.runtime import numerical_work
from benchmarks.calibration.agreement import agreement
from benchmarks.calibration.ranks import LIMIT

ROWS = 20_000


def awkward(kind):
    rng = np.random.default_rng(7)
    x, z, g = rng.normal(size=ROWS), rng.normal(size=ROWS), rng.choice(["a", "b"], ROWS)
    if kind == "skewed":
        x = rng.lognormal(0, 1, ROWS) / 8
    if kind == "rare level":
        g[:25] = "c"
    eta = 0.5 * x - 0.3 * z + (-4 if kind == "rare events" else 0.2) + 0.4 * z**2 * (kind == "misspecified")
    if kind == "outliers":
        z[:5] = 25
    mu = np.exp(np.minimum(eta, 4))
    responses = {"hit": rng.binomial(1, special.expit(eta)), "count": rng.poisson(mu), "size": rng.gamma(2, mu / 2)}
    responses["burst"] = rng.poisson(responses["size"])
    responses["grade"] = pd.Categorical(np.digitize(eta + rng.logistic(size=ROWS), [-1, 0, 1.5]), ordered=True)
    return pd.DataFrame({"x": x, "z": z, "g": g} | responses)


def both_ways(formula, data, monkeypatch, **options):
    subsampled = bg.fit(formula, data, seed=1, draws=2000, **options)
    assert "exact subsampling" in subsampled.algorithm
    monkeypatch.setattr(mcmc, "subsampling_if_it_pays", lambda *_: None)
    return subsampled, bg.fit(formula, data, seed=2, draws=1500, **options)


@pytest.mark.parametrize(
    ("kind", "response", "family", "link"),
    [
        *((kind, "hit", "bernoulli", None) for kind in ("skewed", "rare level", "rare events", "outliers")),
        ("misspecified", "hit", "bernoulli", "probit"),
        ("skewed", "hit", "bernoulli", "cloglog"),
        ("misspecified", "count", "poisson", None),
        ("skewed", "count", "poisson", None),
        ("rare level", "size", "gamma", "log"),
        ("skewed", "burst", "negative_binomial", None),
        ("misspecified", "grade", "ordinal", None),
        ("outliers", "grade", "categorical", None),
    ],
)
def test_the_posterior_is_that_of_all_the_rows(kind, response, family, link, monkeypatch):
    fits = both_ways(f"{response} ~ x + z + g", awkward(kind), monkeypatch, family=family, link=link)
    assert agreement(*fits).worst < LIMIT


def test_the_vetoes_correct_a_surrogate_that_is_visibly_wrong(monkeypatch):
    """With every row left to the rejects, the surrogate is Gaussian, and a posterior from eight events is not."""

    def every_row_sampled(posterior, laplace, settings):
        centre, aux = posterior.likelihood.split(laplace.mode.x)
        expansion = subsampling.Expansion(posterior.likelihood.family, centre, aux, laplace.coefficient_root)
        return subsampling.Subsampling(posterior, laplace, expansion, np.inf, 2e4, settings.rng)

    rng = np.random.default_rng(0)
    data = {"x": rng.normal(size=40), "y": np.arange(40) % 5 == 0}
    options = {"family": "bernoulli", "draws": 2000, "seed": 1}
    exact = bg.fit("y ~ x", data, **options)
    monkeypatch.setattr(mcmc, "subsampling_if_it_pays", every_row_sampled)
    rejected = bg.fit("y ~ x", data, **options)
    assert "exact subsampling" in rejected.algorithm
    assert agreement(rejected, exact).worst < LIMIT
    monkeypatch.setattr(subsampling.Subsampling, "rejects", lambda self, before, after: np.zeros(len(before), bool))
    assert agreement(bg.fit("y ~ x", data, **options), exact).worst > 2 * LIMIT


JOINTLY_BOUNDED = [FAMILIES[name] for name in ("negative_binomial", "categorical", "multinomial", "ordinal")]


@pytest.mark.parametrize("family", JOINTLY_BOUNDED, ids=repr)
@numerical_work()
def test_a_step_in_several_predictors_and_aux_stays_within_its_bound(family):
    rng, case, count = np.random.default_rng(0), case_for(family, 400), family.predictor_count
    y = case.observed.y
    for scale in np.geomspace(0.01, 1, 100):
        eta, aux = case.eta + rng.normal(0, 3, case.eta.shape), case.aux + rng.normal(0, 2, case.aux.shape)
        step = scale * rng.standard_t(3, (count + len(aux), 400))
        step[count:] = step[count:, :1]
        bound = family.cubic_bound(y, eta, aux, np.abs(family.bounded_contrasts @ step) / 3, 3) * 3**3 / 6
        change = family.kernel(y, eta + family.unstacked(step[:count]), aux + step[count:, 0])
        change -= family.kernel(y, eta, aux) + row_expansions(family, y, eta, aux, step[:count], step[count:])
        assert (np.abs(change) <= bound + 1e-9).all()


@pytest.mark.parametrize("family", JOINTLY_BOUNDED, ids=repr)
@numerical_work()
def test_the_rows_expansions_add_up_to_the_surrogate(family):
    rng, case, count = np.random.default_rng(0), case_for(family, 50), family.predictor_count
    block, y, aux = Block(Matrix(rng.normal(size=(2, 50))), Observations(case.observed.y)), case.observed.y, case.aux
    coef, step, aux_step = rng.normal(size=2 * count), rng.normal(size=2 * count), rng.normal(size=len(aux))
    surrogate = RowKernel(family, StoredRows(block), 2).expanded_but_for(block.take(slice(0)), coef, aux)
    eta, shift = block.predictor(shaped(family, coef)), block.predictor(step.reshape(count, 2))
    rows = family.kernel(y, eta, aux) + row_expansions(family, y, eta, aux, shift, np.outer(aux_step, np.ones(50)))
    assert surrogate.value((coef + step)[None], (aux + aux_step)[None])[0] == pytest.approx(rows.sum(), rel=1e-9)


def test_a_pool_that_runs_out_is_refilled(monkeypatch):
    monkeypatch.setattr(subsampling, "_max_draws", lambda *_: 3)
    fits = both_ways("hit ~ x + z", awkward("plain"), monkeypatch, family="bernoulli")
    assert agreement(*fits).worst < LIMIT


def test_a_bound_that_does_not_hold_is_noticed(monkeypatch):
    true_bounds = subsampling.Expansion.bounds
    monkeypatch.setattr(subsampling.Expansion, "bounds", lambda *given: true_bounds(*given) / 50)
    with pytest.raises(bg.BayesGLMError, match="bound on its third derivative does not hold"):
        bg.fit("hit ~ x + z", awkward("plain"), "bernoulli", seed=1)


def test_a_link_without_a_proven_bound_uses_every_row():
    fit = bg.fit("size ~ g + z", awkward("plain"), "gamma", link="inverse", seed=1)
    assert "subsampling" not in fit.algorithm
