"""Which of several fits predicts best: scores on the same rows, and LOO."""

from collections.abc import Mapping
from functools import reduce
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.checks.evidence import evidence
from bayesglm.checks.loo import total_and_error
from bayesglm.checks.pairing import mismatch
from bayesglm.checks.reports import left_out
from bayesglm.data.table import Frame
from bayesglm.design.rows import EncodedRows
from bayesglm.errors import BayesGLMError, listing
from bayesglm.families import Family
from bayesglm.inference.statistics import comparable_aic
from bayesglm.numerics import Array, scaled
from bayesglm.results.cases import kept, subset, with_observed
from bayesglm.results.forecast import mixture_in_series
from bayesglm.results.result import Result
from bayesglm.results.scores import scores
from bayesglm.results.series import in_series

type Fits = Mapping[str, Result]


def training_rows(fits: Fits) -> dict[str, EncodedRows]:
    """Of the fits that hold theirs in memory."""
    return {
        name: fit.design.rows for name, fit in fits.items() if fit.design and isinstance(fit.design.rows, EncodedRows)
    }


def common_rows(fits: Fits, new: Any, weights: Any, frequency: Any) -> dict[str, EncodedRows]:
    """The rows of `new` that are complete for every fit."""
    read = {
        name: fit.rows_in_series(new, response=True, weights=weights, frequency=frequency) for name, fit in fits.items()
    }
    places = {name: kept(rows, np.arange(len(rows.frame.index))) for name, rows in read.items()}
    shared = reduce(np.intersect1d, places.values())
    return {name: subset(rows.rows, np.searchsorted(places[name], shared)) for name, rows in read.items()}


def difference(fits: Fits, rows: Mapping[str, EncodedRows]) -> str | None:
    """Why the fits' scores on these rows could not be set against each other, if they could not."""
    for (first, own), (name, theirs) in combinations(rows.items(), 2):
        pair, responses = f"'{first}' and '{name}'", [fits[key].model.schema.response for key in (first, name)]
        if own.count != theirs.count:
            return f"{pair} use different rows ({own.count:,} and {theirs.count:,}), perhaps through missing values."
        if not np.array_equal(_responses(fits[first].family, own), _responses(fits[name].family, theirs)):
            if responses[0] != responses[1]:
                return f"{pair} have different responses ({listing(responses)})."
            return f"{pair} use different rows, or the same rows in another order."
        for role in ("trials", "weights", "frequency"):
            one, other = (scaled(np.ones(own.count), getattr(each.encoded.observed, role)) for each in (own, theirs))
            if not np.array_equal(one, other):
                return f"{pair} differ in their rows' {role}."
        for role in ("censoring", "truncation"):
            if not np.array_equal(*(getattr(each.encoded.observed, role) for each in (own, theirs))):
                return f"{pair} differ in their rows' {role}."
        frames = _training_frame(fits[first], own), _training_frame(fits[name], theirs)
        if frames[0] and frames[1] and (sign := mismatch(frames[0], frames[1], own.encoded.observed.y)):
            return f"{pair} use different rows, or the same rows in another order: {sign} differ."
    return None


def _training_frame(fit: Result, rows: EncodedRows) -> Frame | None:
    """None for new rows, which come from one table."""
    return fit.design.frame if fit.design and fit.design.rows is rows else None


def _responses(family: Family, rows: EncodedRows) -> Array:
    """In a form that does not depend on the family."""
    observed = rows.encoded.observed
    if not family.levels:
        return observed.y
    if observed.trials is not None:
        return observed.y[0] if observed.y.ndim == 2 and len(observed.y) == 2 else observed.y
    return np.array(family.levels)[family.as_observed(observed)]


def score_table(fits: Fits, rows: Mapping[str, EncodedRows]) -> pd.DataFrame:
    rows = {
        name: in_series(fits[name].model.schema, each) if _training_frame(fits[name], each) else each
        for name, each in rows.items()
    }
    table = pd.DataFrame(
        [scores(fits[name].family, fits[name].estimate.parameters, each) for name, each in rows.items()], list(rows)
    )
    # Each family, and each value of a parameter inside its deviance, measures deviance in its own units.
    units = {(fit.family.name, str(fit.family.settings)) for fit in fits.values()}
    own_units = any(fit.family.deviance_is_relative and not fit.family.levels for fit in fits.values())
    return table.drop(columns=["rmse", *["deviance"] * (len(units) > 1 or own_units)], errors="ignore")


def log_loss(fit: Result, rows: EncodedRows) -> float:
    """Minus the average log predictive density, which judges the spread of P(t|x) as well as its mean."""
    observed = rows.encoded.observed
    if np.isnan(fit.estimate.parameters.aux).any():
        return np.nan
    once = with_observed(rows, fit.family.once(observed))
    densities = mixture_in_series(fit.model, fit.estimate, once)[0].logpdf(observed.y[None])[0]
    return -float(np.average(densities, weights=fit.family.repeats(observed)))


def same_measure(fits: Fits) -> bool:
    """Whether their likelihoods are all probabilities or all densities, in which weights mean the same."""

    def measure(fit: Result) -> tuple[bool, ...]:
        weighted = fit.design is not None and fit.design.rows.sample(1).observed.weights is not None
        return fit.family.discrete, fit.family.support == "nonnegative", weighted and fit.family.weights_repeat

    return len({measure(fit) for fit in fits.values()}) < 2


def aics(fits: Fits) -> pd.Series:
    """Of the MLEs."""
    found = {
        name: comparable_aic(fit.training("AIC"), fit.model, fit.estimate.parameters, fit.statistics)
        for name, fit in fits.items()
        if fit.method == "mle" and not fit.estimate.restricted
    }
    return pd.Series(found, dtype=float)


def from_the_past_alone(fits: Fits) -> bool:
    """Knowing a row's successor is worth far more than the right tails. t errors cannot use it, so no rival may."""
    return any(fit.model.schema.timeline and not fit.model.schema.timeline.normal for fit in fits.values())


def loo_table(fits: Fits) -> tuple[pd.DataFrame, list[str]]:
    """Best first, with each fit's difference from the best and its paired standard error; and any cautions."""
    series = {name: timeline for name, fit in fits.items() if (timeline := fit.model.schema.timeline)}
    past_only = from_the_past_alone(fits)
    if past_only and (latent := [name for name, timeline in series.items() if timeline.latent]):
        return pd.DataFrame(), [
            f"There is no LOO: t errors predict a row from its past, but the latent series of {listing(latent)} "
            "knows its future too. Hold out the end of the series, and pass it as new=."
        ]
    found = {name: left_out(fit, both_sides=not (past_only and name in series)) for name, fit in fits.items()}
    best = max(found.values(), key=lambda each: each.elpd @ each.frequency)
    rows = {
        name: (
            *total_and_error(each.elpd, each.frequency),
            each.parameters @ each.frequency,
            *total_and_error(each.elpd - best.elpd, each.frequency),
        )
        for name, each in found.items()
    }
    table = pd.DataFrame(rows.values(), list(rows), ["elpd", "elpd_se", "p_loo", "elpd_diff", "diff_se"])
    cautions = [f"In '{name}', {each.caution}" for name, each in found.items() if each.caution]
    return table.sort_values("elpd", ascending=False), cautions


def evidence_table(fits: Fits) -> tuple[pd.DataFrame, list[str]]:
    """Best first, with each fit's Bayes factor against the best; and any cautions."""
    found = {}
    for name, fit in fits.items():
        try:
            found[name] = evidence(fit, np.random.default_rng(0))
        except BayesGLMError as error:
            raise BayesGLMError(f"'{name}' has no Bayes factor. {error}") from error
    table = pd.DataFrame([(each.estimate, each.se) for each in found.values()], list(found), ["log_evidence", "mc_se"])
    logs = table["log_evidence"] - table["log_evidence"].max()
    table = table.assign(log_bf=logs, bayes_factor=np.exp(logs), probability=np.exp(logs) / np.exp(logs).sum())
    cautions = [f"In '{name}': {text}" for name, each in found.items() for text in each.cautions]
    if defaults := [name for name, fit in fits.items() if fit.model.priors and fit.model.priors.has_default_slopes]:
        cautions.append(
            f"The slopes of {listing(defaults)} have the default prior, which is made wide for estimation and scaled "
            "by the data. A Bayes factor depends on that width, so give prior= the sizes of effect that you expect."
        )
    return table.sort_values("log_evidence", ascending=False), cautions


def require_comparable(fits: Fits, rows: Mapping[str, EncodedRows]) -> None:
    if reason := difference(fits, rows):
        advice = "Fit them to the same rows, score them on common ones with new=, or"
        raise BayesGLMError(
            f"The fits cannot be ranked: {reason} {advice if 'responses' not in reason else 'You can'} "
            "pass scores=False to compare the coefficients alone."
        )
