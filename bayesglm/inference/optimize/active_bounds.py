"""The MAP under priors with bounds, which may lie on some of them: an active set around any other optimiser."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesglm.errors import BayesGLMError
from bayesglm.inference.estimate import Estimate
from bayesglm.inference.problem import Problem
from bayesglm.numerics import Array

type Optimiser = Callable[[Problem], tuple[Problem, Estimate]]


def maximise_within_bounds(problem: Problem, optimiser: Optimiser) -> tuple[Problem, Estimate]:
    """A coefficient that crosses a bound is held there by a stiff spring, and let go if it then pulls inwards."""
    terms = problem.posterior.prior.bounded
    for prior in (term.prior for term in terms if not term.prior.has_mode):
        raise BayesGLMError(f"{prior} has no mode: its density is infinite at a bound. Use method='mcmc'.")
    rows = np.vstack([term.rows for term in terms])[:, : len(problem.start)]
    low, high = np.repeat([term.prior.support for term in terms], [len(term.rows) for term in terms], axis=0).T
    pins, seen, singly = np.full(len(rows), np.nan), set[bytes](), False
    for _ in range(10 * len(rows) + 10):
        solved, estimate = optimiser(problem.with_pins(pins))
        values = rows @ problem.design.rows.basis.from_coef(estimate.parameters.coef).ravel()
        wanted = np.where(values <= low, low, np.where(values >= high, high, np.nan))
        changed = np.flatnonzero(np.isnan(wanted) != np.isnan(pins))
        if not len(changed):
            return solved, _on_the_bounds(solved, estimate, rows[np.isfinite(pins)], pins[np.isfinite(pins)])
        # Changing them all at once is quick, but can go in circles. Changing the first alone cannot (Murty, 1974).
        singly |= pins.tobytes() in seen
        seen.add(pins.tobytes())
        pins = pins.copy()
        pins[changed[: 1 if singly else None]] = wanted[changed[: 1 if singly else None]]
    raise BayesGLMError("The search for the MAP did not settle on which bounds hold. Use method='mcmc'.")


def _on_the_bounds(problem: Problem, estimate: Estimate, rows: Array, bounds: Array) -> Estimate:
    """Exactly, and with no standard error there."""
    point, root = estimate.parameters, estimate.root
    coef, root = point.coef.copy(), None if root is None else root.copy()
    steps = problem.design.rows.basis.from_coef(np.eye(coef.size).reshape(-1, *coef.shape[1:])).reshape(coef.size, -1)
    held = []
    for row, bound in zip(rows @ steps.T, bounds, strict=True):
        # A slope's row is that of the identity, and an intercept's has the predictors' means after its own 1.
        place = int(np.argmax(np.abs(row - 1) < 1e-6))
        row = np.where((np.abs(row) > 1e-9) & (np.arange(len(row)) > place), row, 0.0)
        coef.flat[place] = bound - row @ coef.ravel()
        held.append(problem.model.coef_names[place])
        if root is not None:
            root[place] = -row @ root[: coef.size]
    return replace(estimate, parameters=replace(point, coef=coef), root=root, on_bounds=tuple(held))
