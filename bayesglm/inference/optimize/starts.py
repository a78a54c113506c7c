"""Where to start a search of a likelihood that is not concave: from the mean, and from a fit that ignores outliers."""

from dataclasses import replace

import numpy as np

from bayesglm.design.rows import Block, StoredRows
from bayesglm.inference.optimize.newton import Mode, inverse_root, maximise
from bayesglm.inference.problem import Problem
from bayesglm.model.density import Adjusted, Objective, Posterior
from bayesglm.model.kernel import RowKernel
from bayesglm.numerics import Array

MIN_ROWS, ROWS_FOR_EACH_COEFFICIENT = 4096, 100
TRIMMED_ROWS = 400
MAX_SUBSETS, MAX_WORK = 64, 2e7
CONCENTRATIONS = 4
MIN_SEPARATION = 2.0
"""In standard errors."""


def rough_maxima(problem: Problem) -> list[Array]:
    """The distinct ones of a sample of the rows, the highest first. A weak ridge keeps them finite."""
    geometry, size, main = problem.geometry, len(problem.start), len(problem.geometry.sums)
    block = problem.design.rows.sample(max(MIN_ROWS, ROWS_FOR_EACH_COEFFICIENT * size))
    likelihood = replace(problem.likelihood, kernel=RowKernel(problem.family, StoredRows(block), main))
    density: Objective = likelihood
    if problem.model.priors and problem.family.modelled:
        # Only the prior keeps a rare level's spread from running to zero, from where no search comes back.
        density = Posterior(likelihood, replace(problem.posterior.prior, at_kinks="smoothed"))
    x = np.append(problem.start, problem.baseline.aux)
    ridge = np.append(np.diag(geometry.whole_gram) / geometry.total / problem.units**2, np.ones(len(x) - size))
    ridge *= np.where(np.arange(len(x)) < main, 1e-4, 0.3)

    def climbed(x: Array, *turns: slice) -> Mode:
        objective = Adjusted(density, x, np.zeros(len(x)), ridge)
        for free in turns:
            x = maximise(objective, x, 1.0, free=free).x
        return maximise(objective, x, 0.1)

    # The mean first, at the response's whole spread: in the mean and the spread together it is far from concave.
    found = [climbed(x, slice(main), slice(main, None))]
    if problem.family.without_formulas.heavy_tailed and main:
        trimmed = _least_trimmed_squares(problem, block, found[0].x[:main])
        other = climbed(np.append(trimmed, found[0].x[main:]), slice(main, None))
        step = (other.x - found[0].x)[:main]
        distance = max(step @ mode.information[:main, :main] @ step for mode in (other, found[0]))
        if other.outcome == "converged" and distance > MIN_SEPARATION**2:
            found.append(other)
    points = np.array([mode.x for mode in found])
    return list(points[np.argsort(-density.value(points))])


def _least_trimmed_squares(problem: Problem, block: Block, coef: Array) -> Array:
    """The fit to the half of the rows that agree best, by concentration steps (Rousseeuw and Van Driessen, 2006)."""
    block = block.take(slice(None, None, -(-len(block) // max(TRIMMED_ROWS, 8 * len(coef)))))
    X, rows = block.X.to_dense(), len(block)
    errors = problem.family.link(block.observed.y) - block.offsets[0] - coef @ X
    errors = np.where(np.isfinite(errors), errors, 0.0)
    subsets = int(np.clip(MAX_WORK / (X.size * len(X)), 1, MAX_SUBSETS))
    chosen = np.random.default_rng(0).random((subsets, rows)).argsort(axis=1) < len(X)
    chosen[0] = True
    ridge, half = 1e-8 * np.diag(np.diag(problem.geometry.gram) / problem.geometry.total + 1e-300), (rows + len(X)) // 2
    for _ in range(CONCENTRATIONS):
        kept = X * chosen[:, None]
        steps = np.linalg.solve(kept @ X.T + ridge, (kept @ errors)[..., None])[..., 0]
        squares = (errors - steps @ X) ** 2
        chosen = squares <= np.sort(squares, axis=1)[:, min(half, rows - 1), None]
    return coef + steps[(squares * chosen).sum(axis=1).argmin()]


def near_the_prior(problem: Problem, x: Array) -> Array:
    """The prior's own mode in the coefficients. They stay at x in any direction that it leaves flat."""
    prior, size = problem.posterior.prior, len(x)
    at = np.append(x, np.zeros(prior.free_aux))
    precision = prior.information(at)[:size, :size]
    rows = np.kron(np.eye(size // len(problem.geometry.whole_gram)), problem.geometry.whole_gram)
    root = inverse_root(precision + 1e-9 * np.trace(np.linalg.lstsq(rows, precision)[0]) * rows)
    return x + root @ (prior.gradient(at[None])[0, :size] @ root)
