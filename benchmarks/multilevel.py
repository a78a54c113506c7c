"""Multilevel models: posteriors beside Bambi and rstanarm, and the marginal MLE beside lme4 and glmmTMB."""

from dataclasses import replace

import pandas as pd

from benchmarks.workloads import BINARY_GROUPS, CORRELATED_GROUPS, INSTEVAL, MORE_GROUPS, WORKLOADS, RTable, Workload


def _grouped(name: str, table: str, formula: str, family: str = "gaussian", factors: str = "", **more: str) -> Workload:
    response, right = formula.split(" ~ ")
    predictors, groups = right.split(" + (", 1)
    load = RTable(*table.split("::"), factors=tuple(factors.split()))
    return Workload(name, load, response, predictors, family, groups=f"({groups}", **more)


def popular_films() -> pd.DataFrame:
    data = RTable("dslabs", "movielens")()
    data = data[data.movieId.isin(data.movieId.value_counts().index[:40])].reset_index(drop=True)
    return data[["rating", "timestamp", "userId", "movieId"]].astype({"userId": "category", "movieId": "category"})


def numbered_pupils() -> pd.DataFrame:
    data = RTable("MASS", "quine")()
    return data.assign(pupil=data.index.astype("category"))


def soup() -> pd.DataFrame:
    data = RTable("ordinal", "soup", factors=("RESP", "SURENESS"))()
    return data.assign(SURENESS=data.SURENESS.cat.as_ordered())


_ticks = WORKLOADS["grouseticks"]
TUNED = [
    _grouped(
        "guimmun",
        "mlmRev::guImmun",
        "immun ~ kid2p + mom25p + rural + pcInd81 + (1|mom) + (1|comm)",
        "bernoulli",
        "mom comm",
    ),
    replace(
        _ticks,
        name="grouseticks-rows",
        load=RTable("lme4", "grouseticks", factors=("YEAR", "BROOD", "LOCATION", "INDEX")),
        groups=f"{_ticks.groups} + (1|INDEX)",
    ),
    _ticks,
    WORKLOADS["ohio"],
    WORKLOADS["verbagg"],
]
"""Among the tables that the sampler was developed on."""

FRESH = [
    _grouped("oats", "nlme::Oats", "yield_ ~ nitro + Variety + (1|Block) + (1|Block:Variety)"),
    _grouped("mmmec", "mlmRev::Mmmec", "deaths ~ uvb + (1|nation) + (1|region)", "poisson", "region"),
    _grouped(
        "scotssec", "mlmRev::ScotsSec", "attain ~ verbal + sex + (1|primary) + (1|second)", factors="primary second"
    ),
    Workload("movielens", popular_films, "rating", "timestamp", groups="(1|userId) + (1|movieId)"),
    _grouped("prussian", "pscl::prussian", "y ~ year + (1|corp)", "poisson"),
    _grouped("oxboys", "nlme::Oxboys", "height ~ age + (age|Subject)", factors="Subject"),
    _grouped("orthodont", "nlme::Orthodont", "distance ~ age + Sex + (age|Subject)"),
    _grouped("respiratory", "geepack::respiratory", "outcome ~ treat + age + visit + (visit|id)", "bernoulli", "id"),
    Workload("quine-rows", numbered_pupils, "Days", "Eth + Sex + Age + Lrn", "poisson", groups="(1|pupil)"),
    _grouped("npk", "datasets::npk", "yield_ ~ N + P + K + (1|block)", factors="block"),
    _grouped(
        "schizophrenia", "HSAUR::schizophrenia2", "disorder ~ onset + month + (1|subject)", "bernoulli", "subject"
    ),
    _grouped("psid-union", "AER::PSID7682", "union ~ experience + education + (1|id)", "bernoulli", "id"),
    Workload("soup-ordinal", soup, "SURENESS", "PROD + GENDER", "ordinal", groups="(1|RESP)"),
    _grouped("catsup-softmax", "Ecdat::Catsup", "choice ~ price_heinz32 + price_hunts32 + (1|id)", "categorical", "id"),
    _grouped("fatalities", "AER::Fatalities", "fatal ~ beertax + unemp + (1|state)", "negative_binomial"),
    _grouped("chickweight", "datasets::ChickWeight", "weight ~ Time + (1|Chick)", "gamma", "Chick", link="log"),
]
"""Chosen once the sampler was finished."""

MARGINAL = [CORRELATED_GROUPS, INSTEVAL, BINARY_GROUPS[0], _ticks]
BY_QUADRATURE = MORE_GROUPS[1]
WORKLOADS |= {workload.name: workload for workload in (*TUNED, *FRESH)}
