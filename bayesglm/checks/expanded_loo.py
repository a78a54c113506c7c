"""Leave-one-out for many rows, from each one's log likelihood as a polynomial in its draws of (η, aux).

Importance sampling needs only the means of the likelihood and of its reciprocal, and the least few likelihoods.
"""

import numpy as np

from bayesglm.checks.psis import smoothed_elpd
from bayesglm.design.rows import Block, FormulaRows
from bayesglm.families import Family
from bayesglm.model.model import Parameters
from bayesglm.numerics import Array, scaled
from bayesglm.results.expansion import Expansion, OfBlock, Shortcut, completed


def loo_shortcut(family: Family, parameters: Parameters, rows: FormulaRows, tail: int) -> Shortcut | None:
    """For the three values of `psis.leave_one_out`, and each row's frequency."""
    if (expansion := Expansion.of(family, parameters, rows, parameters.aux)) is None:
        return None

    def of_block(exactly: OfBlock, block: Block) -> Array:
        mean, sd, directions = expansion.spread(block)
        logs = family.log_density(block.observed, *expansion.points(mean, sd))
        level = logs.mean(axis=0)
        likelihoods = np.exp(logs - level)
        coefficients, suited = expansion.fitted(np.stack([logs - level, likelihoods, 1 / likelihoods]))
        served = suited.all(axis=0)

        def values() -> Array:
            elpd, shape, effective = _leave_one_out(expansion, directions[served], coefficients[..., served], tail)
            frequency = scaled(np.ones(len(block)), block.observed.frequency)
            return np.stack([elpd + level[served], shape, effective, frequency[served]])

        return completed(block, served, values, exactly)

    return of_block


def _leave_one_out(expansion: Expansion, directions: Array, coefficients: Array, tail: int) -> tuple[Array, ...]:
    """`coefficients` are those of the log likelihood, the likelihood and its reciprocal."""
    draws, at_draws = len(expansion.aux), expansion.departures(coefficients[0])
    lowest, moments = np.empty((len(directions), tail + 1), np.float32), np.empty(coefficients.shape[1:])
    for part, standard in expansion.standardised(directions):
        moments[:, part], logs = expansion.grid.moments(standard), at_draws(part, standard)
        logs.partition(tail)
        lowest[part] = logs[:, : tail + 1]
    lowest.sort()
    (likelihood, reciprocal), least = (coefficients[1:] * moments).sum(axis=1), lowest[:, 0].astype(float)
    ratios = np.exp(least[:, None] - lowest)
    least += coefficients[0, 0]
    elpd, shape = smoothed_elpd(ratios, draws * reciprocal * np.exp(least) - ratios[:, :tail].sum(axis=1), draws)
    return elpd + least, shape, np.log(likelihood) - elpd - least
