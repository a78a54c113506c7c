"""Bambi, glum, statsmodels and scikit-learn, each imported only in the process that races it."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import measure
from benchmarks.measure import CHAINS, CORES, Figures, settings, table, timed
from benchmarks.workloads import Workload

WARM_UP_DRAWS = 10
BAMBI_FAMILIES = {
    "negative_binomial": "negativebinomial",
    "ordinal": "cumulative",
    "student_t": "t",
    "zero_inflated_negative_binomial": "zero_inflated_negativebinomial",
    "hurdle_negative_binomial": "hurdle_negativebinomial",
}


def standardised(workload: Workload) -> tuple[Workload, pd.DataFrame]:
    """The same model on standardised numeric columns, prepared outside the peer's time."""
    data = table(workload)
    x = pd.get_dummies(data[workload.terms(data)], drop_first=True, dtype=float)
    x = x.loc[:, x.std() > 0]
    x = ((x - x.mean()) / x.std(ddof=0)).set_axis([f"z{j}" for j in range(x.shape[1])], axis=1)
    # Group slopes keep their own units: centring them would change a model with independent effects.
    kept = data.filter([workload.response, workload.trials, workload.event, *re.findall(r"\w+", workload.groups)])
    if workload.family == "bernoulli":
        kept[workload.response] = pd.factorize(kept[workload.response], sort=True)[0]
    return replace(workload, predictors=" + ".join(x)), pd.concat([kept, x], axis=1)


def _bambi_fit(workload: Workload, data: pd.DataFrame, adaptation: str, draws: int) -> tuple[Any, Any]:
    import bambi

    # Bambi's group effects are always independent, and it writes them with one bar.
    right = workload.formula.partition("~")[2].replace("||", "|")
    left = f"p({workload.response}, {workload.trials})" if workload.trials else workload.response
    if workload.event:
        left, data = f"censored({left}, side)", data.assign(side=data[workload.event].map({0: "right", 1: "none"}))
    family = BAMBI_FAMILIES.get(workload.family, workload.family)
    model = bambi.Model(bambi.Formula(*f"{left} ~{right}".split("; ")), data, family=family, link=workload.link)
    return model, model.fit(
        draws=draws,
        tune=min(draws, 400),  # nutpie's own default; Bambi's 1,000 would only slow it
        chains=CHAINS,
        cores=CORES,
        inference_method="nutpie",
        nuts={"adaptation": adaptation},
        random_seed=1,
        progressbar=False,
    )


def bambi_posterior(workload: Workload, adaptation: str) -> Figures:
    fit = partial(_bambi_fit, *standardised(workload), adaptation)
    seconds, (_, idata) = timed(partial(fit, settings.draws), warm_up=partial(fit, WARM_UP_DRAWS))
    return measure.sampling_rate(seconds, idata["posterior"].data_vars.values())


def bambi_workflow(workload: Workload, step: str) -> Figures:
    import arviz

    workload, data = standardised(workload)
    model, idata = _bambi_fit(workload, data, "diag", settings.draws)

    def call(draws: Any) -> object:
        if step == "loo":
            return arviz.loo(model.compute_log_likelihood(draws, inplace=False))
        predicted = model.predict(draws, kind="response", data=data, inplace=False)
        mean, outcome = predicted["posterior"]["mu"], predicted["posterior_predictive"][workload.response]
        return mean.mean(("chain", "draw")), arviz.eti(mean, prob=0.9), arviz.eti(outcome, prob=0.9)

    few_draws = idata.isel(draw=slice(30), missing_dims="ignore")
    return {"seconds": timed(partial(call, idata), warm_up=partial(call, few_draws))[0]}


def _glum_fit(workload: Workload, data: pd.DataFrame, covariance: bool = False) -> Callable[[], object]:
    from glum import GeneralizedLinearRegressor

    x, y = data[workload.terms(data)], data[workload.response].to_numpy(float)
    # glum is quickest with factors as categorical columns, and with a bare array where there are none.
    if x.select_dtypes("category").empty:
        x = x.to_numpy()
    return lambda: GeneralizedLinearRegressor(
        family=workload.family.replace("bernoulli", "binomial"),
        link=workload.link or "auto",
        alpha=0,
        drop_first=True,
        robust=False,
        expected_information=True,
    ).fit(x, y, store_covariance_matrix=covariance)


def glum_mle(workload: Workload, covariance: bool) -> Figures:
    call = _glum_fit(workload, table(workload), covariance)
    return {"seconds": timed(call, warm_up=call)[0]}


def glum_extra_memory(workload: Workload) -> Figures:
    data = table(workload)
    return measure.extra_memory(_glum_fit(workload, data), data)


def statsmodels_mle(workload: Workload) -> Figures:
    import statsmodels.formula.api as smf
    from statsmodels.genmod import families

    data = table(workload)
    formula = f"{workload.response} ~ {' + '.join(workload.terms(data))}"
    model = {
        "gaussian": smf.ols,
        "bernoulli": smf.logit,
        "poisson": smf.poisson,
        "gamma": partial(smf.glm, family=families.Gamma(families.links.Log())),
    }[workload.family]

    def call(rows: pd.DataFrame) -> pd.Series:
        return model(formula, rows).fit().bse

    return {"seconds": timed(partial(call, data), warm_up=partial(call, data.iloc[:: 1 + len(data) // 50_000]))[0]}


def lasso_cv(workload: Workload) -> Figures:
    from sklearn.linear_model import LassoCV
    from sklearn.preprocessing import scale

    data = table(workload)
    alphas = np.asarray(workload.path(data, folds=None).lams) / 2
    x, y = np.asfortranarray(scale(data[workload.terms(data)])), data[workload.response].to_numpy()

    def call(grid: np.ndarray) -> object:
        return LassoCV(alphas=grid, cv=10, n_jobs=-1).fit(x, y)

    return {"seconds": timed(partial(call, alphas), warm_up=partial(call, alphas[:2]))[0]}
