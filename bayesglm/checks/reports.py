"""The checks of a fit, from its record."""

import zlib
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesglm.checks.assumptions import Assumptions, check_assumptions
from bayesglm.checks.collinearity import column_vif, predictor_vif
from bayesglm.checks.diagnosis import Diagnosis, diagnose
from bayesglm.checks.evidence import evidence
from bayesglm.checks.explained import bayesian_r2, classical_r2
from bayesglm.checks.influence import Influence
from bayesglm.checks.loo import BUDGET, LeftOut
from bayesglm.checks.prior_influence import shrinks
from bayesglm.checks.refitting import cross_validated, with_refits
from bayesglm.checks.residuals import Fitted
from bayesglm.design.rows import EncodedRows
from bayesglm.errors import BayesGLMError, listing, suggestion, warn
from bayesglm.results.cases import subset
from bayesglm.results.description import describe
from bayesglm.results.estimates import summary
from bayesglm.results.page import Page
from bayesglm.results.predictors import posterior_mean
from bayesglm.results.result import Result
from bayesglm.results.series import in_series
from bayesglm.runtime import generator, numerical_work

if TYPE_CHECKING:
    import xarray
    from arviz_stats.utils import ELPDData


def page(result: Result) -> Page:
    """The printed fit."""
    plain = describe(result, summary(result, 0.95, False))
    # A penalty is there to pull against the data.
    warned = result.model.priors.contradicted if result.model.priors else ()
    if shrinks(result.model) or warned or not (names := diagnosis(result).contradicted):
        return plain
    note = (
        f"The data contradict the prior on {listing(names)}: they point beyond what it expects, and it holds the "
        "estimate back. See diagnose(), and compare a wider prior."
    )
    return replace(plain, notes=[*plain.notes, note])


def diagnosis(result: Result) -> Diagnosis:
    with numerical_work():
        return diagnose(result.model, result.estimate)


def assumptions(result: Result, alpha: float, seed: Any) -> Assumptions:
    fitted, design = _fitted(result, "check_assumptions"), result.training("check_assumptions")
    with numerical_work():
        if design.schema.timeline:
            fitted = replace(fitted, rows=subset(fitted.rows, np.argsort(design.moments)))
        return check_assumptions(result.model, result.estimate, design, fitted, alpha, _own_stream(seed, fitted))


def vif(result: Result, by_predictor: bool) -> pd.Series:
    with numerical_work():
        return (predictor_vif if by_predictor else column_vif)(
            result.training("vif"), result.estimate.parameters.average()
        )


def influence(result: Result) -> pd.DataFrame:
    found = Influence(result.model, result.estimate, _fitted(result, "influence"))
    with numerical_work():
        columns = {"leverage": found.leverage, "cooks_distance": found.cooks_distance()}
        return pd.DataFrame(columns | {"studentized": found.studentized()}, _row_labels(result))


def residuals(result: Result, kind: str, seed: Any) -> Any:
    fitted = _fitted(result, "residuals")
    rng = _own_stream(seed, fitted)
    influence, parameters = Influence(result.model, result.estimate, fitted), result.estimate.parameters
    kinds = {
        "deviance": fitted.deviance,
        "response": lambda: (
            result.family.shares(fitted.observed.y) - posterior_mean(result.family, parameters, fitted.rows)
        ),
        "pearson": fitted.pearson,
        "working": fitted.working,
        "standardized": influence.standardized,
        "studentized": influence.studentized,
        "quantile": lambda: fitted.quantile(rng),
    }
    if not isinstance(kind, str) or kind not in kinds:
        raise BayesGLMError(f"{kind!r} is not a kind of residual. {suggestion(kind, kinds)}")
    with numerical_work():
        values = kinds[kind]()
    if kind in ("response", "pearson"):  # a censored row has no error
        values = np.where(fitted.observed.exact, values, np.nan)
    if values.ndim == 2:
        return pd.DataFrame(values.T, _row_labels(result), list(result.family.levels))
    return pd.Series(values, _row_labels(result), name=kind)


def kfold(result: Result, folds: Any, seed: Any) -> "ELPDData":
    result.require_mcmc("kfold")
    result.require_observed("kfold")
    with numerical_work():
        return cross_validated(result, folds, generator(seed)).for_arviz()


def log_evidence(result: Result, seed: Any) -> pd.Series:
    with numerical_work():
        found = evidence(result, generator(seed))
    for caution in found.cautions:
        warn(caution)
    return pd.Series({"estimate": found.estimate, "se": found.se}, name="log_evidence")


def loo(result: Result, budget: float, seed: Any) -> "ELPDData":
    found = left_out(result, budget, seed)
    if found.caution:
        warn(found.caution)
    return found.for_arviz()


def r2(result: Result, prob: float) -> pd.Series:
    rows, parameters = result.training("r2").rows, result.estimate.parameters
    with numerical_work():
        if result.method == "mcmc":
            return bayesian_r2(result.family, parameters, rows, prob)
        if result.family.censored_rows:
            raise BayesGLMError("Censored rows have no errors to square. score() gives the concordance instead.")
        return classical_r2(result.family, parameters, rows)


def to_arviz(result: Result, draws: int | None, seed: Any) -> "xarray.DataTree":
    from bayesglm.checks.export import full_tree

    result.require_mcmc("to_arviz")
    rows, design = _fitted(result, "to_arviz").rows, result.training("to_arviz")
    with numerical_work():
        return full_tree(result.model, result.estimate, design, rows, draws, generator(seed))


def left_out(result: Result, budget: float = BUDGET, seed: Any = 0, *, both_sides: bool = True) -> LeftOut:
    result.require_mcmc("loo")
    result.require_observed("loo")
    with numerical_work():
        rows = in_series(result.model.schema, result.training("loo").rows, both_sides=both_sides)
        found = LeftOut.of(result.family, result.estimate, rows)
        return with_refits(result, found, budget, generator(seed)) if both_sides else found


def _fitted(result: Result, purpose: str) -> Fitted:
    rows = result.training(purpose).rows
    if not isinstance(rows, EncodedRows):
        raise BayesGLMError(
            f"{purpose} needs the rows in memory, and this fit's are in a Dask frame. "
            "Fit a sample of them, such as data.sample(frac=0.01).compute()."
        )
    family, rows = result.family.for_rows(rows.encoded.observed), in_series(result.model.schema, rows)
    return Fitted(family, rows, result.estimate.parameters.average())


def _row_labels(result: Result) -> pd.Index:
    assert result.design is not None and result.design.frame is not None
    return result.design.frame.kept_index


def _own_stream(seed: Any, fitted: Fitted) -> np.random.Generator:
    """One for each seed and set of responses.

    A stream shared by all data would bring the same accident, such as a run of high numbers, to every check of that
    many rows; and data simulated under the same seed would share its random numbers with the residuals.
    """
    responses = fitted.family.as_observed(fitted.observed)
    return np.random.default_rng([*generator(seed).integers(2**62, size=2), zlib.crc32(responses.tobytes())])
