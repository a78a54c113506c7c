"""What a fit says of its smooths and monotone effects: their degrees of freedom, and their curves."""

import ast
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from bayesglm.data.table import Frame
from bayesglm.design.design import design_of_frame
from bayesglm.design.layout import Curve
from bayesglm.errors import BayesGLMError
from bayesglm.formula.expression import Evaluator
from bayesglm.formula.special import centred
from bayesglm.model.model import Model, Parameters
from bayesglm.numerics import Array
from bayesglm.results.result import Result

FULL = 0.9
"""The share of its basis that a smooth may use before k limits it."""
MAX_CHECKED_ROWS, MAX_TESTED_ROWS = 20_000, 2_000
BINS_FOR_A_FUNCTION = 4
MISFIT_ALPHA, MIN_MISFIT = 1e-3, 0.15
"""A p-value, and a share of the residuals' sd."""


def smooth_table(result: Result) -> pd.DataFrame:
    if not (curves := result.model.curves):
        raise BayesGLMError("This model has no smooth or monotone terms, such as s(x) or mo(x).")
    rows = {curve.name: (_freedom(result, curve), len(curve.columns) + len(curve.lines)) for curve in curves}
    return pd.DataFrame(rows.values(), list(rows), ["edf", "max_edf"])


def _freedom(result: Result, curve: Curve) -> float:
    """Each weight uses the share of its prior variance that the data remove, given the sds."""
    parameters, known = result.estimate.parameters, result.estimate.freedom
    if known is not None:
        return float(np.clip(known[curve.columns], 0, 1).sum()) + len(curve.lines)
    if curve.term.monotone or len(parameters) < 100:
        return np.nan
    sds = np.column_stack([parameters.hyper[name] for name in curve.sd_names])
    z = parameters.coef.reshape(len(sds), -1)[:, curve.columns] * np.sqrt(sds**-2 @ curve.penalties)
    ranks = np.argsort(np.argsort(sds, axis=0), axis=0) / len(sds) * 2 - 1
    given = np.hstack([np.polynomial.legendre.legvander(each, 5) for each in ranks.T])
    variances = (z - given @ np.linalg.lstsq(given, z)[0]).var(axis=0, ddof=given.shape[1] - 1)
    return max(float((1 - variances).sum()), 0.0) + len(curve.lines)


def flatness_tests(result: Result) -> dict[str, tuple[int, float]]:
    """Each curve's df and χ², over as many leading directions of its covariance as it has freedom (Wood, 2013)."""
    model, point, root, found = result.model, result.estimate.parameters, result.estimate.root, {}
    for curve in model.own_curves:
        assert root is not None
        if curve.term.monotone:
            at, rank = np.arange(len(curve.columns) + 1)[None], len(curve.columns)
        else:
            if (frame := result.training("anova").frame) is None:
                raise BayesGLMError("anova() of a smooth needs the rows in memory, and this fit's are in a Dask frame.")
            evaluator = model.schema.evaluator(thinned(frame, MAX_TESTED_ROWS))
            at = arguments(curve, evaluator)[:, multiplier(model, curve, evaluator) != 0]
            rank = int(np.clip(np.ceil(_freedom(result, curve) - 0.05), 1, max(at.shape[1], 1)))
        errors = curve_draws(model, replace(point, coef=root[: point.coef.size].T), curve, at)
        _, sizes, directions = np.linalg.svd(errors, full_matrices=False)
        kept = np.flatnonzero(sizes[:rank])
        z = directions[kept] @ curve_draws(model, point, curve, at)[0] / sizes[kept]
        found[curve.name] = rank, float(z @ z)
    return found


def smooth_notes(result: Result, table: pd.DataFrame) -> list[str]:
    model, notes = result.model, dict[str, str]()
    misfits = _misfits(result)
    for curve, (edf, most) in zip(model.curves, table.to_numpy(), strict=True):
        if curve.term.monotone:
            continue
        call, state = curve.term.basis, model.schema.states[curve.term.basis.name]
        for own in state.get("margins", [state]):
            if "period" in own and "period=" not in call.name:
                notes[f"{call.name} period"] = (
                    f"'{curve.term.name}' repeats every {own['period']:.6g}, which is its column's range and one step "
                    "more. If the cycle has another length, give period=."
                )
        full = edf > FULL * most
        if (full or curve.name in misfits) and not any(
            own["k"] >= own["distinct"] for own in state.get("margins", [state])
        ):
            sign = (
                f"uses {edf:.1f} of its {most:.0f} degrees of freedom" if full else "leaves a pattern in the residuals"
            )
            notes.setdefault(
                call.name, f"'{curve.name}' {sign}, so k may be too small. Try k={larger_k(model, curve)}."
            )
    return list(notes.values())


def larger_k(model: Model, curve: Curve) -> int:
    """About twice the functions that it has, within what its distinct values allow."""
    state = model.schema.states[curve.term.basis.name]
    margins = state.get("margins", [state])
    return min(min(round(own["k"] * 2 ** (1 / len(margins))), own["distinct"]) for own in margins)


def _misfits(result: Result) -> set[str]:
    """The smooths of one column whose scores differ between narrow bins. A basis far too small looks straight."""
    model, design, found = result.model, result.design, set()
    curves = [curve for curve in model.curves if len(curve.term.arguments) == len(curve.penalties) == 1]
    if design is None or design.frame is None or not curves or model.schema.timeline:
        return set()
    frame, point = thinned(design.frame, MAX_CHECKED_ROWS), result.estimate.parameters.average()
    rows, evaluator = (
        design_of_frame(model.schema, model.family, frame, result.tally).rows,
        model.schema.evaluator(frame),
    )
    block = rows.whole()
    eta = block.predictor(rows.basis.from_coef(point.coef[0]), [each[0] for each in point.effects])
    scores = np.atleast_2d(model.family.weighted_score(block.observed, eta, point.aux[0]))
    repeats = np.ones(len(block)) if frame.frequency is None else frame.frequency
    for curve in curves:
        weights = multiplier(model, curve, evaluator)
        x, score = arguments(curve, evaluator)[0, weights != 0], (scores[curve.predictor] * weights)[weights != 0]
        if not len(x):
            continue
        edges = np.quantile(x, np.linspace(0, 1, BINS_FOR_A_FUNCTION * (len(curve.columns) + 2) + 1)[1:-1])
        bins, counts = np.searchsorted(edges, x), repeats[weights != 0]
        sums, squares = np.bincount(bins, score), np.bincount(bins, score**2 / counts)
        statistic, freedom = np.sum(sums[squares > 0] ** 2 / squares[squares > 0]), np.count_nonzero(squares)
        if special.chdtrc(freedom, statistic) < MISFIT_ALPHA and statistic - freedom > MIN_MISFIT**2 * counts.sum():
            found.add(curve.name)
    return found


def thinned(frame: Frame, most: int) -> Frame:
    if len(frame) <= most:
        return frame
    return frame.take(np.sort(np.random.default_rng(0).choice(len(frame), most, replace=False)))


def arguments(curve: Curve, evaluator: Evaluator) -> Array:
    """(arguments, rows) of a smooth."""
    return evaluator.transform_input(curve.term.call).values[0]


def multiplier(model: Model, curve: Curve, evaluator: Evaluator) -> Array:
    """What each row multiplies the curve by."""
    if curve.term.by is None:
        return np.ones(evaluator.rows)
    values = model.schema.values_of(curve.term.by, evaluator)
    return values if curve.level is None else (values == curve.level).astype(float)


def curve_draws(model: Model, parameters: Parameters, curve: Curve, at: Array) -> Array:
    """(draws, points), at (arguments, points); or at a monotone effect's levels, by their positions."""
    schema, term, count = model.schema, curve.term, at.shape[-1]
    values: dict[str, Array] = {
        name: np.zeros(count, np.int32) if factor.levels else np.zeros((factor.width, count))
        for name, factor in schema.factors.items()
    }
    if term.monotone:
        values[term.basis.name] = at[0].astype(np.int32)
    else:
        smooth = Evaluator({}, 0, schema.constants, schema.functions, schema.states).transform(term.call)
        values[term.basis.name] = smooth.apply(at, schema.states[term.basis.name]).values  # type: ignore[union-attr]
        for argument, x in zip(term.arguments, at, strict=True):
            line = centred(argument)
            values[argument.name] = x
            values[line.name] = x - schema.states.get(ast.unparse(line.node), {}).get("center", 0)  # type: ignore[arg-type]
    if term.by:
        values[term.by.name] = np.ones(count) if curve.level is None else np.full(count, curve.level)
    formula = 0 if model.family.predictor_names else curve.predictor
    layout = (schema.layout, *schema.layout.others)[formula]
    start = curve.predictor * len(layout.names) if not formula else schema.layout.plain_basis.spans[formula].start
    places, basis = np.append(curve.lines, curve.columns), layout.plain_basis
    columns = layout.matrix(values, slice(None), count, basis).to_dense()[np.argsort(basis.order)]
    return parameters.coef.reshape(len(parameters), -1)[:, places] @ columns[places - start]
