"""The summary table of a posterior, or of a point estimate."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayesglm.errors import BayesGLMError
from bayesglm.inference.estimate import Estimate
from bayesglm.model.model import GroupParameters, Model, Parameters
from bayesglm.numerics import Array

NUDGE = 1e-5


def tail_probabilities(prob: float) -> Array:
    """The two ends of an equal-tailed interval."""
    if not isinstance(prob, Real) or not 0 < prob < 1:
        raise BayesGLMError(f"prob must lie between 0 and 1, such as 0.95, not {prob!r}.")
    return np.array([1 - prob, 1 + prob]) / 2


def displaced(point: Parameters, steps: Array) -> Parameters:
    """A point estimate plus each row of `steps`, which are changes in what `Estimate.root` has a row for."""
    sds = point.other_variances
    parts = [point.coef, point.aux, *(group.cholesky for group in point.groups), *sds.values()]
    pieces = np.split(steps, np.cumsum([part.size for part in parts])[:-1], axis=1)
    coef, aux, *rest = (
        part + piece.reshape(len(steps), *part.shape[1:]) for part, piece in zip(parts, pieces, strict=True)
    )
    many = point.repeated(len(steps))
    groups = tuple(map(GroupParameters, rest, (group.effects for group in many.groups), strict=False))
    moved = {
        name: each if name == "serial" else np.abs(each) for name, each in zip(sds, rest[len(groups) :], strict=True)
    }
    return Parameters(coef, aux, groups, many.hyper | moved)


def serial_errors(model: Model, estimate: Estimate) -> Array:
    """The root's row for a serial correlation's h."""
    assert estimate.root is not None
    return estimate.root[-1 - len(model.smooth_sds)]


def correlation_at_limit(model: Model, estimate: Estimate) -> bool:
    """Whether a point estimate's serial correlation has run to the end of its range."""
    if not model.schema.timeline or estimate.root is None:
        return False
    return model.schema.timeline.at_limit(estimate.parameters.hyper["serial"], serial_errors(model, estimate))


def standard_errors(model: Model, estimate: Estimate) -> Array:
    """Of every scalar, the family's own by the delta method. One that is held at a boundary has none."""
    names, values, count = model.scalars(estimate.parameters)
    if estimate.root is None:
        return np.full(len(names), np.nan)
    errors = np.linalg.norm(estimate.root[model.reported], axis=1)
    if count < len(names):
        above, below = (
            model.scalars(displaced(estimate.parameters, step * estimate.root.T))[1][:, count:]
            for step in (NUDGE, -NUDGE)
        )
        errors = np.append(errors, np.linalg.norm(above - below, axis=0) / (2 * NUDGE))
    if correlation_at_limit(model, estimate):
        errors[names.index("rho", count)] = np.nan
    held = (np.arange(len(names)) >= len(names) - model.variance_scalars) | (estimate.method == "map")
    return np.where(held & ((errors == 0) | (np.abs(np.abs(values[0]) - 1) + errors < 1e-9)), np.nan, errors)


def degrees_of_freedom(model: Model, estimate: Estimate) -> float:
    """Of a point estimate's t distribution: infinite unless the MLE had to estimate φ."""
    estimated = estimate.method == "mle" and model.family.dispersed and model.dispersion is None
    return (
        estimate.statistics.residual_dof
        if estimated and estimate.statistics and not model.schema.formula.marginal
        else np.inf
    )


def wald_freedom(model: Model, estimate: Estimate, directions: Array | None = None) -> Any:
    """Of an estimate over its standard error. A clustered one rests on as many observations as there are clusters.

    `directions` are the derivatives of some estimates along `root`'s columns, for Satterthwaite's approximation.
    """
    if estimate.pooling is None or estimate.root is None:
        return _complete_freedom(model, estimate, directions)
    # Barnard and Rubin (1999). Without directions, it is that of the coefficient that has lost the most.
    along, within = (
        estimate.root[: estimate.parameters.coef.size].T if directions is None else directions,
        estimate.pooling.within,
    )
    lost = (along[within:] ** 2).sum(axis=0) / np.maximum((along**2).sum(axis=0), 1e-300)
    complete = _complete_freedom(model, estimate, along[:within])
    freedom = 1 / (lost**2 / (estimate.pooling.tables - 1) + (1 + 2 / (complete + 1)) / (complete * (1 - lost)))
    return freedom.min() if directions is None else freedom


def _complete_freedom(model: Model, estimate: Estimate, directions: Array | None) -> Any:
    if estimate.growth is not None and directions is not None:
        own = directions[: estimate.growth.shape[1]]
        changes = (estimate.growth @ own * own).sum(axis=1)
        freedom = 2 * (directions**2).sum(axis=0) ** 2 / (changes**2).sum(axis=0)
        return np.nan_to_num(freedom, nan=np.inf, posinf=np.inf).clip(1)
    return estimate.clusters - 1 if estimate.clusters else degrees_of_freedom(model, estimate)


def require_ratios(model: Model) -> None:
    if model.family.link.name not in ("log", "logit", "cloglog"):
        raise BayesGLMError(
            f"exp=True gives odds or rate ratios, and needs a log, logit or cloglog link, not {model.family.link.name}."
        )


def summary_table(model: Model, estimate: Estimate, prob: float, exp: bool) -> pd.DataFrame:
    ends, (names, values, count) = tail_probabilities(prob), model.scalars(estimate.parameters)
    if exp:
        require_ratios(model)
        names, values = names[:count], values[:, :count]
    lost = {"fmi": estimate.pooling.missing_information[: len(names)]} if estimate.pooling else {}
    if estimate.convergence is not None:
        values, checks = np.exp(values) if exp else values, estimate.convergence
        lower, median, upper = np.quantile(values, [ends[0], 0.5, ends[1]], axis=0)
        columns = {
            "mean": values.mean(axis=0),
            "sd": posterior_sd(values),
            "median": median,
            "lower": lower,
            "upper": upper,
        }
        columns |= {name: getattr(checks, name)[: len(names)] for name in ("r_hat", "ess_bulk", "ess_tail")}
        return pd.DataFrame(columns | lost, names)
    point, errors = values[0], standard_errors(model, estimate)[: len(names)]
    is_coefficient = np.arange(len(names)) < count
    dof = np.full(len(names), wald_freedom(model, estimate), float)
    if estimate.root is not None:
        dof[:count] = wald_freedom(model, estimate, estimate.root[model.reported].T)
    reach = special.stdtrit(dof, ends[:, None]) * errors
    # Each interval is symmetric on the scale where its parameter is unbounded.
    of_groups = np.arange(len(names)) >= (len(names) if exp else len(names) - model.variance_scalars)
    is_correlation = of_groups & np.char.startswith(names, "cor(")
    is_positive = of_groups | ~is_coefficient & ~np.char.startswith(names, "cutpoint[")
    scales = [np.tanh(np.arctanh(point) + reach / (1 - point**2)), point * np.exp(reach / point)]
    lower, upper = np.select([is_correlation, is_positive], scales, point + reach)
    for own in (own for own in model.family.parameters if own.name in names[count:]):
        place = names.index(own.name, count)
        lower[place], upper[place] = own.around(point[place], reach[:, place])
    if (
        (timeline := model.schema.timeline)
        and estimate.root is not None
        and not exp
        and not correlation_at_limit(model, estimate)
    ):
        place, error = names.index("rho", count), np.linalg.norm(serial_errors(model, estimate))
        h = estimate.parameters.hyper["serial"] + special.ndtri(ends) * error
        lower[place], upper[place] = timeline.rho(timeline.correlation(h))
    columns = {"estimate": point, "se": errors, "lower": lower, "upper": upper}
    if exp:
        columns = {
            "estimate": np.exp(point),
            "se": np.exp(point) * errors,
            "lower": np.exp(lower),
            "upper": np.exp(upper),
        }
    if estimate.method == "mle":
        ratio = np.where(is_coefficient, point / errors, np.nan)
        columns |= {"df": np.where(is_coefficient, dof, np.nan)} if estimate.growth is not None or lost else {}
        columns |= {"t" if np.isfinite(dof).any() else "z": ratio, "p_value": 2 * special.stdtr(dof, -np.abs(ratio))}
    return pd.DataFrame(columns | lost, names)


def posterior_sd(values: Array) -> Array:
    return values.std(axis=0, ddof=1) if len(values) > 1 else np.full(values.shape[1:], np.nan)
