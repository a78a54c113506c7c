"""Whether hazard ratios change with time: the score test of Grambsch and Therneau (1994), on Schoenfeld residuals."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from bayesglm.checks.residuals import Fitted
from bayesglm.checks.statistics import Outcome, explained
from bayesglm.numerics import Array
from bayesglm.results.kaplan_meier import at_risk, empirical_survival, ends_of, is_right_censored

MAX_CELLS, MAX_COLUMNS = 20_000_000, 200
MIN_EVENTS_FOR_EACH_COLUMN = 3


@dataclass(frozen=True)
class Drift:
    outcome: Outcome
    """The size is the sd over time of a typical row's log hazard ratio."""
    column: str
    """The one whose ratio changes most clearly."""
    progress: Array
    """For each event, the share that has had one by then."""
    residuals: Array
    """Each event's value in that column, less the average among those at risk, in sds."""


def assumes_proportional_hazards(fitted: Fitted) -> bool:
    family = fitted.family
    return fitted.observed.censoring is not None and family.log_relative_hazard(fitted.eta, fitted.aux) is not None


def drift(fitted: Fitted) -> Drift | None:
    """For rows that each occur once. None without the order of the events, or with too few of them."""
    observed, rows, first = fitted.observed, fitted.rows, int(fitted.rows.layout.intercept)
    names, events = rows.layout.names[first:], np.flatnonzero(observed.exact)
    most = min(MAX_COLUMNS, MAX_CELLS / rows.count, len(events) / MIN_EVENTS_FOR_EACH_COLUMN)
    if not is_right_censored(observed) or not 0 < len(names) <= most:
        return None
    basis = rows.layout.plain_basis
    X = rows.rebased(basis).whole().X.to_dense()[np.argsort(basis.order)][first:]
    X = (X - X.mean(axis=1, keepdims=True)) / np.where(X.std(axis=1) > 0, X.std(axis=1), 1)[:, None]
    log_risk = np.asarray(fitted.family.log_relative_hazard(fitted.eta, fitted.aux))
    risk = np.exp(log_risk - log_risk.max())
    times, surviving = empirical_survival(observed, np.ones(rows.count))
    places = np.searchsorted(times, observed.y[events])
    counts, progress = np.bincount(places), 1 - np.append(1, surviving[:-1])
    trend, total = progress - np.average(progress, weights=counts), at_risk(observed, times, risk)
    means = at_risk(observed, times, X * risk) / total
    residuals = X[:, events] - means[:, places]

    def information(weights: Array) -> Array:
        """The columns' covariance among those at risk, summed over the times with these weights."""
        sums = np.append(0, (weights / total).cumsum())
        exposure = sums[np.searchsorted(times, ends_of(observed)[0], "right")]
        if observed.truncation is not None:
            exposure = exposure - sums[np.searchsorted(times, observed.truncation[0], "right")]
        return (X * (risk * exposure)) @ X.T - (means * weights) @ means.T

    level, cross, slope = (information(counts * trend**power) for power in range(3))
    score = np.append(residuals.sum(axis=1), residuals @ trend[places])
    whole, constant = np.block([[level, cross], [cross, slope]]), np.arange(len(names))
    if not np.isfinite(whole).all():
        return None
    (before, rank), (after, full_rank) = explained(score, whole, constant), explained(score, whole)
    if full_rank <= rank:
        return None
    statistic, added = max(after - before, 0.0), full_rank - rank
    shift = np.linalg.lstsq(level, cross)[0]
    variances = np.maximum(np.diag(slope - cross @ shift), 1e-12)
    worst = int(np.argmax((score[len(names) :] - score[constant] @ shift) ** 2 / variances))
    outcome = Outcome(statistic, special.chdtrc(added, statistic), np.sqrt(max(statistic - added, 0) / len(events)))
    return Drift(outcome, names[worst], progress[places], residuals[worst])
