"""Priors that depend on the data, or are flat, cannot be drawn from. Their posteriors are held to long NUTS runs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from arviz_stats.base import array_stats

import bayesglm as bg


@dataclass(frozen=True)
class Agreement:
    worst: float
    """The largest difference in any parameter's 5%, 25%, 50%, 75% or 95% point, in Monte Carlo standard errors."""
    width_ratios: np.ndarray
    """Of each parameter's central 90% interval."""


def agreement(first: bg.Fit, second: bg.Fit) -> Agreement:
    """Compares the shares of draws below common points, which are well behaved even where a variance is not."""
    runs = [_by_chain(fit) for fit in (first, second)]
    pooled = np.concatenate([run.reshape(len(run), -1) for run in runs], axis=1)
    points = np.quantile(pooled, [0.05, 0.25, 0.5, 0.75, 0.95], axis=1)[..., None, None]
    below: Any = [(run < points).astype(float) for run in runs]
    difference = below[0].mean(axis=(-2, -1)) - below[1].mean(axis=(-2, -1))
    error = np.hypot(*(array_stats.mcse(each, method="mean") for each in below))
    widths = [np.ptp(np.quantile(run, [0.05, 0.95], axis=(1, 2)), axis=0) for run in runs]
    return Agreement(float(np.abs(difference / error).max()), widths[0] / widths[1])


def _by_chain(fit: bg.Fit) -> np.ndarray:
    draws = fit.draws
    return draws.to_numpy().T.reshape(draws.shape[1], *draws.index.levshape)
