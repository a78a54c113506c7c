"""What samplers have in common: their settings, and running one for longer until ArviZ is satisfied."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from bayesglm.errors import BayesGLMError, require_count
from bayesglm.inference.convergence import MIN_ESS, Convergence, measure
from bayesglm.inference.estimate import Estimate
from bayesglm.model.model import Model, Parameters
from bayesglm.numerics import Array

DRAWS_TO_JUDGE = 4000
"""Fewer draws would fail the checks by chance, so a shorter request is a thinned run of this length."""
MAX_VALUES = 10**9

type Trace = dict[str, Array]
"""Arrays shaped (chains, draws, ...): the state under "x", and statistics under ArviZ's names."""


@dataclass(frozen=True)
class Settings:
    draws: int
    chains: int
    rng: np.random.Generator

    def __post_init__(self) -> None:
        require_count("draws", self.draws)
        require_count("chains", self.chains)

    @property
    def length(self) -> int:
        """The draws in each chain that is judged."""
        return max(self.draws, -(-DRAWS_TO_JUDGE // self.chains), 100)

    def require_room(self, parameters: int) -> None:
        if self.length * self.chains * parameters > MAX_VALUES:
            raise BayesGLMError(
                f"{self.chains:,} chains of {self.length:,} draws of {parameters:,} parameters are more than the "
                f"limit of {MAX_VALUES:,} numbers. Ask for fewer draws or chains."
            )


class Sampler(Protocol):
    """Its tuning is frozen, and its chains have warmed up."""

    name: str
    modes: int
    """How many it moves among."""
    patience: int
    """How many times it is worth doubling its run, before trying the next sampler."""

    @property
    def thin(self) -> int:
        """How many transitions it advises for each draw."""

    @property
    def objection(self) -> str | None:
        """A fault that it has found in its own draws."""

    def run(self, draws: int, thin: int) -> Trace:
        """Continues the chains."""

    def parameters(self, x: Array) -> Parameters: ...


def first_converged(model: Model, samplers: Iterable[Sampler], settings: Settings) -> Estimate:
    """Each sampler starts afresh. If none converges, the draws of the best are returned, with a caution."""
    best: Estimate | None = None
    for sampler in samplers:
        estimate = _run_until_converged(model, sampler, settings)
        if best is None or _merit(estimate) > _merit(best):
            best = estimate
        if _merit(best)[0]:
            break
    assert best is not None and best.convergence is not None
    converged, best = best.convergence.ok, _shortened(model, best, settings)
    assert best.convergence is not None
    if best.convergence.ok and converged:
        return best
    advice = "Ask for more draws."
    if not converged:
        link = f"link='{model.family.free_link}', " * model.family.constrained
        advice = f"Try {link}a more informative prior, fewer terms or more draws."
    problems = "; ".join(best.convergence.problems) or "the longer run that these draws come from failed its checks"
    return replace(best, cautions=(f"MCMC has NOT converged, so do not trust these draws: {problems}. {advice}",))


def _merit(estimate: Estimate) -> tuple[bool, float]:
    assert estimate.convergence is not None
    return estimate.convergence.ok, float(
        np.minimum(estimate.convergence.ess_bulk, estimate.convergence.ess_tail).min()
    )


def _run_until_converged(model: Model, sampler: Sampler, settings: Settings) -> Estimate:
    """Each further round doubles the chains' length and their thinning."""
    length, thin = settings.length, sampler.thin
    trace = sampler.run(length, thin)
    for left in range(sampler.patience, -1, -1):
        statistics = {name: values for name, values in trace.items() if name != "x"}
        parameters = sampler.parameters(trace["x"].reshape(settings.chains * length, -1))
        convergence = assess(model, parameters, settings.chains, statistics, sampler.objection)
        estimate = Estimate(
            "mcmc", sampler.name, parameters, settings.chains, sample_stats=statistics, convergence=convergence
        )
        hopeless = _merit(estimate)[1] * 2 ** (left + 1) < MIN_ESS
        if convergence.ok or convergence.objection or convergence.divergences or hopeless or not left:
            break
        thin *= 2
        more = sampler.run(length - length // 2, thin)
        trace = {
            name: np.concatenate([values[:, 1 + length % 2 :: 2], more[name]], axis=1) for name, values in trace.items()
        }
    return estimate


def assess(model: Model, parameters: Parameters, chains: int, statistics: Trace, objection: str | None) -> Convergence:
    """Of every reported scalar, and of every smooth's coefficients and level's effects."""
    names, values, _ = model.scalars(parameters)
    if len(hidden := np.setdiff1d(range(model.family.absorbs_intercept, len(model.coef_names)), model.reported)):
        names += [model.coef_names[place] for place in hidden]
        values = np.hstack([values, parameters.coef.reshape(len(values), -1)[:, hidden]])
    found = [measure(values.reshape(chains, len(values) // chains, -1))]
    if parameters.groups:
        from bayesglm.inference.mcmc.level_checks import measure_many

        found += [measure_many(group.effects.reshape(chains, len(values) // chains, -1)) for group in parameters.groups]
    for group in model.schema.groups:
        names += [f"{effect}|{group.name}[{level}]" for level in group.levels for effect in model.effect_names(group)]
    r_hat, bulk, tail = np.hstack(found)
    divergences = int(statistics["diverging"].sum()) if "diverging" in statistics else 0
    return Convergence(names, r_hat, bulk, tail, divergences, objection)


def _shortened(model: Model, estimate: Estimate, settings: Settings) -> Estimate:
    if settings.draws == settings.length:
        return estimate
    assert estimate.convergence is not None
    short, objection = estimate.thinned(settings.draws), estimate.convergence.objection
    return replace(short, convergence=assess(model, short.parameters, short.chains, estimate.sample_stats, objection))


def overdispersed(rng: np.random.Generator, count: int, size: int) -> Array:
    """Starting points in whitened coordinates, further out than typical draws."""
    return rng.standard_normal((count, size)) * (1 + 1 / np.sqrt(size))


class Screen(Protocol):
    """A second test on moves that were accepted under a surrogate density, which makes the chain exact."""

    def rejects(self, before: Array, after: Array) -> Array:
        """Which of a batch of moves are refused. Each verdict is random, and independent of all others."""
