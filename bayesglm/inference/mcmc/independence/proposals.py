"""The distributions that independence Metropolis proposes from, and how they are fitted to a posterior."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from scipy import special

from bayesglm.inference.mcmc.independence.warping import FEW_COORDINATES, NO_WARP, Warp, fitted_warp
from bayesglm.inference.mcmc.whitening import Density, Target, Whitening
from bayesglm.model.density import possible
from bayesglm.numerics import Array, squared_norms

HEAVY_SHARE = 0.04
"""Of proposals that come from a Student t, which keeps the weights bounded in the tails."""
LATER_HEAVY_SHARES = (0.3, 0.7)
HEAVY_DOF = 3.0
MAX_MATCHED = 60
"""Dimensions, up to which a pilot can learn a covariance."""
MAX_CORRELATION_TIME = 30
GRADIENT_PAIRS = 64


@dataclass(frozen=True)
class Base:
    """A standard normal, mixed with a share of Student t."""

    share: float = HEAVY_SHARE

    def log_density(self, z: Array) -> Array:
        size, squares = z.shape[1], squared_norms(z)
        heavy = (
            special.gammaln((HEAVY_DOF + size) / 2) - special.gammaln(HEAVY_DOF / 2) - size / 2 * np.log(HEAVY_DOF / 2)
        )
        heavy += np.log(self.share / (1 - self.share)) - (HEAVY_DOF + size) / 2 * np.log1p(squares / HEAVY_DOF)
        return np.logaddexp(-squares / 2, heavy)

    def draw(self, rng: np.random.Generator, count: int, size: int) -> Array:
        z, heavy = rng.standard_normal((count, size)), np.flatnonzero(rng.random(count) < self.share)
        z[heavy] *= np.sqrt(HEAVY_DOF / rng.chisquare(HEAVY_DOF, (len(heavy), 1)))
        return z


def _steps_for_each_draw(log_weights: Array) -> float:
    """The chain's autocorrelation time, from how long it would stay at each of a sample of proposals."""
    if not np.isfinite(log_weights.max()):
        return np.inf
    weights = np.sort(np.exp(log_weights - log_weights.max()))
    weights, count = weights[weights > 1e-200], len(weights)
    leaving = (np.cumsum(weights) / weights + np.arange(len(weights))[::-1]) / count
    return float(weights @ (2 / leaving - 1) / weights.sum())


@dataclass(frozen=True)
class Proposal:
    whitening: Whitening
    correlation_time: float
    step_cost: float
    """In nanoseconds."""
    warp: Warp = NO_WARP
    base: Base = field(default_factory=Base)

    def points(self, v: Array) -> tuple[Array, Array]:
        """From draws of `base`: the points proposed, and their log density."""
        z, log_jacobian = self.warp(v)
        return self.whitening.outward(z), self.base.log_density(v) - log_jacobian

    def weighed(self, target: Density, v: Array) -> tuple[Array, Array]:
        """`points`, with their log importance weights."""
        x, log_density = self.points(v)
        return x, possible(target.value(x) - log_density)

    @property
    def cost(self) -> float:
        """Of one effective draw."""
        return self.step_cost * self.correlation_time

    def thinning(self, overhead: float) -> int:
        """What gives the most effective draws a second, and at least one for every three draws kept."""
        if not self.correlation_time < 1e3:
            return 1
        steps = np.arange(1, 4 * self.correlation_time + 2)
        efficiency = np.tanh(steps * np.arctanh(min(1 / self.correlation_time, 0.999)))
        return int(steps[np.argmax((efficiency > 0.35) * efficiency / (overhead + steps * self.step_cost))])


def centred_by_gradients(target: Target, whitening: Whitening, rng: np.random.Generator) -> Proposal:
    """The mean of a skewed posterior is off its mode by about the average gradient. Opposite pairs cancel the rest."""
    z = rng.standard_normal((GRADIENT_PAIRS, len(whitening)))
    z = np.vstack([z, -z])
    values, gradients = whitening.gradient(target, z)
    valid = np.isfinite(values) & np.isfinite(gradients).all(axis=1)
    paired = valid & np.roll(valid, GRADIENT_PAIRS)
    if not paired.any():
        return Proposal(whitening, np.inf, _step_cost(target, whitening))
    # A steep fall on one side would throw a plain average far past the mean.
    shift = np.clip(gradients[paired] + z[paired], -4, 4).mean(axis=0)
    time = _steps_for_each_draw(np.where(valid, values + squared_norms(z) / 2 - z @ shift, -np.inf))
    return Proposal(whitening.moved(shift), time / (1 - HEAVY_SHARE), _step_cost(target, whitening))


def fitted_proposal(target: Target, whitening: Whitening, rng: np.random.Generator, budget: float) -> Proposal:
    """With a pilot run, where that may pay."""
    proposal, size = centred_by_gradients(target, whitening, rng), len(whitening)
    inexpensive = proposal.step_cost < 2000 and size <= FEW_COORDINATES
    if (
        proposal.correlation_time < (1.5 if inexpensive else 2.5)
        or 4 * proposal.step_cost > budget
        or size > MAX_MATCHED
    ):
        return proposal
    return matched_by_weights(target, proposal.whitening, rng, max(1000, 40 * size), rounds=5)


def _step_cost(target: Density, whitening: Whitening) -> float:
    return target.cost + 200 + len(whitening) * (20 + 0.15 * len(whitening))


def matched_by_weights(
    target: Density, whitening: Whitening, rng: np.random.Generator, count: int, rounds: int, share: float = HEAVY_SHARE
) -> Proposal:
    """Moves the proposal towards the importance-weighted moments of its own draws, for as long as that helps."""
    size, best = len(whitening), Proposal(whitening, np.inf, _step_cost(target, whitening), NO_WARP, Base(share))
    for _ in range(rounds):
        x, log_weights = best.weighed(target, best.base.draw(rng, count, size))
        time = _steps_for_each_draw(log_weights)
        if not np.isfinite(time):
            break
        settled = time < 1.5 or (time < 8 and time > 0.85 * best.correlation_time)
        weights = np.minimum(special.softmax(log_weights), count**-0.5)
        x, weights = x[weights > 1e-12], weights[weights > 1e-12] / weights.sum()
        z = whitening.inward(x)
        mean, effective = weights @ z, 1 / (weights @ weights)
        trust, change = effective / (effective + 2 * size), ((z - mean).T * weights) @ (z - mean) - np.eye(size)
        # In many dimensions the correlations are mostly noise, of a size that the weights tell.
        across = change - np.diag(np.diag(change))
        noise = min(size * (size - 1) / effective / max((across**2).sum(), 1e-300), 1)
        covariance = np.eye(size) + trust * (change - noise * across)
        # Too narrow a proposal costs far more than too wide a one.
        whitening = whitening.moved(trust * mean, covariance * (1 + min(time - 1, 1) * 0.4 / np.sqrt(size)))
        warp = fitted_warp(whitening.inward(x), weights) if effective > 50 else NO_WARP
        best = Proposal(whitening, time, best.step_cost, warp, best.base)
        if settled:
            break
    return best


def ever_more_cautious(target: Density, first: Proposal, rng: np.random.Generator, budget: float) -> Iterator[Proposal]:
    """A proposal that has failed is refitted, for as long as its cost is within the budget."""
    proposal, size = first, len(first.whitening)
    for share in (None, *LATER_HEAVY_SHARES):
        if share:
            proposal = matched_by_weights(target, proposal.whitening, rng, max(3000, 80 * size), 3, share)
        if not (proposal.cost <= budget and proposal.correlation_time <= MAX_CORRELATION_TIME):
            return
        yield proposal
