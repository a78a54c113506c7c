"""Cross-validation by refitting: of the rows that importance sampling cannot leave out, and of whole folds."""

from collections.abc import Callable
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayesglm.checks.bridge import bridge
from bayesglm.checks.loo import LeftOut, log_likelihood
from bayesglm.data.columns import Labels, as_labels, read_column
from bayesglm.data.table import Frame, aligned, is_single
from bayesglm.design.design import design_of_frame
from bayesglm.design.rows import FormulaRows
from bayesglm.design.schema import group_labels
from bayesglm.errors import BayesGLMError, suggestion, warn
from bayesglm.inference.estimate import Estimate
from bayesglm.inference.mcmc.chains import DRAWS_TO_JUDGE, Settings
from bayesglm.inference.mcmc.choice import sample_posterior
from bayesglm.inference.methods import problem_on
from bayesglm.model.density import possible
from bayesglm.model.model import Parameters
from bayesglm.numerics import Array, scaled
from bayesglm.results.cases import subset
from bayesglm.results.predictors import Predictors
from bayesglm.results.result import Result
from bayesglm.results.series import in_series, with_history
from bayesglm.runtime import Progress

MAX_FOLDS = 1000
SECONDS_FOR_A_FIT, SECONDS_FOR_A_STEP, SECONDS_FOR_A_CELL, SECONDS_FOR_NUTS = 0.03, 2e-6, 5e-10, 15.0
CELLS_FOR_A_ROW = 20
"""A row's density costs about as much as this many of its columns."""


def refit_seconds(result: Result) -> float:
    """From the size of the problem and the steps that its sampler took, so the same on every machine and every run."""
    estimate, point, rows = result.estimate, result.estimate.parameters, result.tally.used
    steps, draws = estimate.sample_stats.get("n_steps"), max(len(point), DRAWS_TO_JUDGE)
    evaluations = draws * (3 if steps is None else 2 * float(steps.mean()))
    columns, effects = point.coef[0].size, sum(group.effects[0].size for group in point.groups)
    cells = rows * (columns + CELLS_FOR_A_ROW)
    each = (columns**2 if result.family.quadratic else cells) + 100 * (effects + columns)
    seconds = evaluations * (each * SECONDS_FOR_A_CELL + SECONDS_FOR_A_STEP) + 200 * cells * SECONDS_FOR_A_CELL
    return seconds + SECONDS_FOR_A_FIT * (1 + 2 * bool(effects)) + SECONDS_FOR_NUTS * ("NUTS" in estimate.algorithm)


def with_refits(result: Result, found: LeftOut, budget: float, rng: np.random.Generator) -> LeftOut:
    """The worst rows first, as many as `budget` seconds of estimated work allow."""
    if not isinstance(budget, Real) or isinstance(budget, bool) or not budget >= 0:
        raise BayesGLMError(f"budget must be a number of seconds, 0 or more, not {budget!r}.")
    frame, unreliable = result.training("loo").frame, np.flatnonzero(found.pareto_k > found.good_k)
    timeline = result.model.schema.timeline  # under t errors, a row's past alone does not give the refit's ratio
    if frame is None or not len(unreliable) or (timeline and not timeline.normal):
        return found
    seconds, order = refit_seconds(result), unreliable[np.argsort(-found.pareto_k[unreliable], kind="stable")]
    affordable = int(min(budget / seconds, len(order)))
    elpd, pareto_k, refitted = found.elpd.copy(), found.pareto_k.copy(), 0
    with Progress("Refitting", affordable) as progress:
        for row in order[:affordable]:
            if (exact := _left_out_exactly(result, frame, row, rng)) is not None:
                elpd[row], pareto_k[row], refitted = exact, 0.0, refitted + 1
            progress.advance()
    return replace(
        found,
        elpd=elpd,
        pareto_k=pareto_k,
        parameters=found.parameters + found.elpd - elpd,
        refitted=refitted,
        budget_needed=seconds * len(order) if affordable < len(order) else 0.0,
    )


def _left_out_exactly(result: Result, frame: Frame, row: int, rng: np.random.Generator) -> float | None:
    """None if the other rows have no proper posterior, or if it is too far from the whole one to give the answer."""
    counts = _counts(frame)
    counts[row] -= 1
    try:
        estimate = _refit(result, frame, counts, rng)
    except BayesGLMError:
        return None
    # The row's predictive density is the ratio of the two posteriors' integrals. An average over the refit alone
    # would rest on its few draws that suit an outlier.
    rows = _rows(result, frame, np.array([row]))
    densities = [
        _collect(result, each.parameters, rows, lambda values: values).reshape(each.chains, -1)
        for each in (result.estimate, estimate)
    ]
    ratio, error, _ = bridge(*densities)
    return ratio if error < 1 and not estimate.cautions else None


def cross_validated(result: Result, folds: Any, rng: np.random.Generator) -> LeftOut:
    frame = result.training("kfold").frame
    if frame is None:
        raise BayesGLMError("kfold needs the rows in memory, and this fit's are in a Dask frame. Use loo().")
    counts, (names, places, held) = _counts(frame), _folds(result, frame, folds, rng)
    elpd, failed = [], 0
    with Progress("Refitting", len(names)) as progress:
        for name, rows, out in zip(names, places, held, strict=True):
            try:
                estimate = _refit(result, frame, counts - np.bincount(rows, out, len(counts)), rng)
            except BayesGLMError as error:
                raise BayesGLMError(f"The model cannot be fitted without the fold '{name}'. {error}") from error
            failed += bool(estimate.cautions)
            elpd.append(_collect(result, estimate.parameters, _rows(result, frame, rows), _log_mean))
            progress.advance()
    if failed:
        warn(f"MCMC did not converge in {failed} of the {len(names)} folds, so this estimate is unreliable.")
    order = np.argsort(np.concatenate(places), kind="stable")
    rows, values, frequency = (np.concatenate(each)[order] for each in (places, elpd, held))
    every = in_series(result.model.schema, result.training("kfold").rows, both_sides=True)
    within = _collect(result, result.estimate.parameters, every, _log_mean)[rows]
    return LeftOut(
        values, np.zeros(len(rows)), within - values, frequency, len(result.estimate.parameters), folds=len(names)
    )


def _folds(
    result: Result, frame: Frame, folds: Any, rng: np.random.Generator
) -> tuple[list[Any], list[Array], list[Array]]:
    """For each fold: its name, its rows, and how many occurrences of each it holds out."""
    counts = _counts(frame)
    if isinstance(folds, Integral) and not isinstance(folds, bool):
        if not 2 <= int(folds) <= min(counts.sum(), MAX_FOLDS):
            raise BayesGLMError(f"folds must lie between 2 and {min(counts.sum(), MAX_FOLDS):,.0f}, not {folds}.")
        # Occurrences are dealt in turn from shuffled rows, which keeps the folds equal.
        count, order, ends = int(folds), rng.permutation(len(counts)), np.empty(len(counts))
        ends[order] = np.cumsum(counts[order])
        shares = ((ends + fold) // count - (ends - counts + fold) // count for fold in range(count))
        places, held = zip(*((np.flatnonzero(each), each[each > 0]) for each in shares), strict=True)
        return list(range(1, count + 1)), list(places), list(held)
    labels = _fold_labels(result, frame, folds)
    if not 2 <= len(used := np.unique(labels.codes)) <= MAX_FOLDS:
        raise BayesGLMError(
            f"Each level of folds= is held out in turn, and there must be 2 to {MAX_FOLDS:,} of them, not "
            f"{len(used):,}. To join levels into fewer folds, pass a fold for each row, as in data['id'] % 10."
        )
    rows = [np.flatnonzero(labels.codes == code) for code in used]
    return [labels.levels[code] for code in used], rows, [counts[each] for each in rows]


def _fold_labels(result: Result, frame: Frame, folds: Any) -> Labels:
    schema = result.model.schema
    if isinstance(folds, str):
        if group := next((group for group in schema.groups if group.name == folds and not group.serial), None):
            return group_labels(group.by, schema.evaluator(frame), group.levels)
        if folds not in frame.columns:
            raise BayesGLMError(
                f"folds names '{folds}', which is not a column that the model uses. {suggestion(folds, frame.columns)} "
                f"For another column, pass its values, as in kfold(data['{folds}'])."
            )
        return as_labels(frame.columns[folds])
    if is_single(folds):
        raise BayesGLMError(f"folds must be a whole number, a column's name or a fold for each row, not {folds!r}.")
    if isinstance(folds, pd.Series) and not folds.index.equals(frame.index):
        series = aligned("folds", folds, frame.kept_index)
    else:
        series = aligned("folds", folds, frame.index).iloc[slice(None) if frame.kept is None else frame.kept]
    column, missing = read_column("folds", series)
    if missing is not None:
        raise BayesGLMError(f"folds is missing in {missing.sum():,} of the rows used. Give every row a fold.")
    return as_labels(column)


def _counts(frame: Frame) -> Array:
    return np.array(scaled(np.ones(len(frame)), frame.frequency))


def _refit(result: Result, frame: Frame, counts: Array, rng: np.random.Generator) -> Estimate:
    """To so many occurrences of each row."""
    kept = (frame if frame.frequency is None else replace(frame, frequency=counts)).take(np.flatnonzero(counts))
    settings = Settings(max(len(result.estimate.parameters), DRAWS_TO_JUDGE) // 4, 4, rng)
    return sample_posterior(problem_on(result.model, kept, result.tally), settings)


def _rows(result: Result, frame: Frame, held_out: Array) -> FormulaRows:
    """Correlated errors are given those of the other rows."""
    schema = result.model.schema
    rows: Any = design_of_frame(schema, result.family, frame.take(held_out), result.tally).rows
    if not schema.timeline or schema.timeline.latent:
        return rows
    known: Any = result.training("Refitting").rows
    return with_history(schema, rows, subset(known, np.setdiff1d(range(len(frame)), held_out)))


def _collect(result: Result, parameters: Parameters, rows: FormulaRows, reduce: Callable[[Array], Array]) -> Array:
    """A draw that gives a held-out row no valid mean gives it no density."""
    density = log_likelihood(result.family, parameters.aux)
    return Predictors(parameters, rows).collect(lambda tile, eta: reduce(possible(density(tile, eta))))


def _log_mean(values: Array) -> Array:
    return special.logsumexp(values, axis=0) - np.log(len(values))
