"""Adds saved fits for a new format: `python tests/saved/make.py`. Files that exist are never written again.

Beside each fit goes what it answered when it was saved. All the data is simulated.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import bayesglm as bg
from bayesglm.storage.container import FORMAT

SHORT = {"draws": 60, "chains": 2, "seed": 1}


def fits():
    """By name: the fit, its table, and whether its rows are saved."""
    houses, pupils = bg.datasets.house_prices().head(60), bg.datasets.schools()
    houses = houses.assign(
        sold=pd.date_range("2020-01-01", periods=60, freq="9D"), age=houses["age"].mask(houses.index == 7)
    )
    houses.index = [f"house {k}" for k in houses.index]
    curves = "price ~ poly(area, 2) + cr(age, df=3) + bs(door_number, df=4) + scale(sold) + C(district, Sum)"
    yield (
        "gamma_mle",
        bg.fit(
            curves,
            houses,
            "gamma",
            link="log",
            method="mle",
            weights="bedrooms",
            covariance=bg.Clustered("door_number"),
        ),
        houses,
        True,
    )

    policies = bg.datasets.insurance().head(200)
    rates, by_term = "claims ~ age + area + offset(log(exposure))", {"age": bg.StudentT(4, 0, 0.1)}
    yield "poisson_mcmc", bg.fit(rates, policies, "poisson", prior=by_term, **SHORT), policies, True
    tweedie = bg.families.Tweedie(1.4)
    yield "tweedie_map", bg.fit("cost ~ age", policies, tweedie, method="map"), policies, False

    trips = bg.datasets.commutes().head(80)
    yield "softmax_lasso", bg.fit("mode ~ .", trips, "categorical", prior=bg.Lasso(0.1), method="map"), trips, False
    yield (
        "ordinal_mle",
        bg.fit("C(mode, levels=['bike', 'bus', 'car']) ~ distance", trips, "ordinal", link="probit", method="mle"),
        trips,
        True,
    )

    trays = bg.datasets.germination()
    counts = "cbind(sprouted, sown - sprouted) ~ temperature + soil"
    yield "binomial_horseshoe", bg.fit(counts, trays, "binomial", prior=bg.Horseshoe(), **SHORT), trays, True

    pupils = pupils[pupils["school"] < "S06"]
    yield "groups_mcmc", bg.fit("score ~ homework + (homework | school)", pupils, **SHORT), pupils, True
    yield "groups_reml", bg.fit("score ~ homework + (homework | school)", pupils, method="reml"), pupils, True

    spread = "price ~ area + age; sigma ~ log(area)"
    bounded = {"area": bg.Normal(0, 5, lower=0)}
    yield "student_t_map", bg.fit(spread, houses, "student_t", prior=bounded, method="map"), houses, True
    yield "imputed_mle", bg.fit("price ~ area + age", houses, missing="impute", method="mle", seed=1), houses, False

    visits = bg.datasets.park_visits().head(120)
    yield "hurdle_mcmc", bg.fit("spent ~ children; hu ~ hours", visits, "hurdle_gamma", **SHORT), visits, True
    patients = bg.datasets.relapses().head(120)
    yield "cox_mle", bg.fit("Surv(months, relapsed) ~ treatment + age", patients, "cox", method="mle"), patients, True

    curves = "log(price) ~ s(area, by=district, k=4) + te(age, door_number, k=3) + mo(bedrooms)"
    yield "smooths_reml", bg.fit(curves, houses, method="reml"), houses, True
    gas = bg.datasets.gas_use().head(60).assign(season=np.arange(60) % 12)
    yield "series_mcmc", bg.fit("use ~ s(temperature) + s(season, bs='cc') + ar1(month)", gas, **SHORT), gas, True
    yield "latent_series_mle", bg.fit("round(use / 10) ~ ar1(month)", gas, "poisson", method="mle"), gas, False


def answers(fit, new, has_rows):
    """Only what follows from the file by exact arithmetic, so that better algorithms need not change it."""
    found = {
        "params": fit.params,
        "se": fit.se,
        "lower": fit.summary()["lower"],
        "predictions": fit.predict(new),
        "fit": [fit.nobs, fit.deviance],
    }
    return {
        name: np.asarray(values).tolist()
        for name, values in (found | ({"fitted": fit.predict().head(9)} if has_rows else {})).items()
    }


if __name__ == "__main__":
    for name, fit, table, rows in fits():
        path = Path(__file__).with_name(f"format{FORMAT}_{name}.nc")
        if not path.exists():
            fit.save(path, rows=rows)
            new = table.tail(3).astype(dict.fromkeys(table.select_dtypes("datetime"), str)).to_dict("list")
            expected = {"names": list(fit.params.index), "new": new, "answers": answers(fit, new, rows)}
            path.with_suffix(".json").write_text(json.dumps(expected) + "\n")
