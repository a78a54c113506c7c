"""Simulation-based calibration (Talts and others, 2018).

The truth is a draw from the posterior of the data that it made. So its rank among a right sampler's draws is uniform,
and the rank's normal quantile has mean 0 and mean square 1. An error of 10% in a posterior sd moves the latter by 0.2.
"""

import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from scipy import special

import bayesglm as bg
from bayesglm.inference.mcmc import chains
from bayesglm.inference.mcmc import choice as mcmc
from benchmarks.calibration.worlds import World

LIMIT = 4.0
"""In standard errors. A right sampler passes all of a full run's 700 or so tests about 19 times in 20."""
PLANTED = 0.9
"""What each draw's distance from the posterior mean is multiplied by, to plant an error."""


@contextmanager
def only_sampler(name: str) -> Iterator[None]:
    """Runs this sampler alone, of those that `sampler="auto"` would try; or, if it is not among them, the last."""

    def chosen(samplers: Iterable[Any]) -> Iterator[Any]:
        found = False
        for each in samplers:
            if each.name == name:
                found = True
                yield each
        if not found:
            yield each

    patches = {
        "first_converged": lambda model, samplers, settings: chains.first_converged(model, chosen(samplers), settings),
        "nuts_samplers": mcmc.nuts_samplers if name == "NUTS" else lambda *_, **__: [],
    }
    with mock.patch.multiple(mcmc, **patches) if name else nullcontext():
        yield


@contextmanager
def straight_after_warm_up() -> Iterator[None]:
    """Keeps a sampler's first draws, with no longer run where they fail the checks. That is quicker, and harder."""
    checked = chains._run_until_converged

    def once(model: Any, sampler: Any, settings: Any) -> Any:
        sampler.patience = 0
        return checked(model, sampler, settings)

    with (
        mock.patch.object(chains, "_run_until_converged", once),
        mock.patch.object(chains.Settings, "length", property(lambda settings: settings.draws)),
    ):
        yield


@dataclass(frozen=True)
class Ranks:
    scores: pd.DataFrame
    """The truth's rank as a normal quantile, for each replication and parameter."""
    planted: pd.DataFrame
    """The same, among draws that were made too narrow."""
    samplers: Counter[str]
    unconverged: int

    @property
    def worst(self) -> float:
        """The largest departure of any mean or mean square, in standard errors."""
        return float(max(_pooled_departure(self.scores), *(_departures(self.scores, power).max() for power in (1, 2))))

    @property
    def caught(self) -> pd.Series:
        """For each parameter, whether the planted error is found."""
        return _departures(self.planted, 2) > LIMIT

    @property
    def caught_together(self) -> bool:
        """Whether an error planted in every parameter is found."""
        return _pooled_departure(self.planted) > LIMIT

    @property
    def sd_ratio(self) -> float:
        """The draws' sd over the true posterior's, pooled over parameters."""
        return float((self.scores**2).mean(axis=None) ** -0.5)


def _departures(scores: pd.DataFrame, power: int) -> pd.Series:
    means, count = (scores**power).mean(), len(scores)
    return means.abs() * np.sqrt(count) if power == 1 else _cube_root_score(means, count)


def _pooled_departure(scores: pd.DataFrame) -> float:
    """Of the mean square over all parameters, whose variance follows from their correlations."""
    dof = scores.size * scores.shape[1] / (scores.corr() ** 2).sum(axis=None)
    return float(_cube_root_score((scores**2).mean(axis=None), dof))


def _cube_root_score(mean_square: Any, dof: float) -> Any:
    """The cube root of a mean square is very nearly normal (Wilson and Hilferty)."""
    return np.abs(mean_square ** (1 / 3) - 1 + 2 / (9 * dof)) / np.sqrt(2 / (9 * dof))


def calibrate(
    world: World, replications: int, only: str = "", short: bool = False, seed: int = 0, **options: Any
) -> Ranks:
    rng, found, samplers, unconverged = np.random.default_rng(seed), ([], []), Counter[str](), 0
    for _ in range(replications):
        truth, data = world.draw(rng)
        with only_sampler(only), straight_after_warm_up() if short else nullcontext(), warnings.catch_warnings():
            warnings.simplefilter("ignore", bg.BayesGLMWarning)
            fit = bg.fit(world.formula, data, **world.model, **world.priors, **options, seed=rng.integers(2**32))
        samplers[fit.algorithm] += 1
        unconverged += bool(fit._estimate.cautions)
        draws = world.draws(fit)
        names = [name for name in draws if not world.stacked or "x" in name]
        values, true = draws[names].to_numpy(), np.array([truth[name] for name in names])
        score = special.ndtri(((values < true).sum(axis=0) + rng.random(len(names))) / (len(values) + 1))
        narrowed = special.ndtri(
            ((values.mean(axis=0) + PLANTED * (values - values.mean(axis=0)) < true).sum(axis=0) + 0.5)
            / (len(values) + 1)
        )
        found[0].append(score)
        found[1].append(narrowed)
    tables = [
        pd.DataFrame({"slopes": np.ravel(each)}) if world.stacked else pd.DataFrame(each, columns=names)
        for each in found
    ]
    return Ranks(tables[0], tables[1], samplers, unconverged)
