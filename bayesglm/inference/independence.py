"""Independence Metropolis. No proposal depends on the chain, so all their densities are one matrix product."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from bayesglm.inference.chains import Screen, Settings, Trace, overdispersed
from bayesglm.inference.warping import NO_WARP, Warp, fitted_warp
from bayesglm.inference.whitening import Target, Whitening
from bayesglm.model.density import possible
from bayesglm.model.model import Parameters
from bayesglm.numerics import Array, squared_norms
from bayesglm.runtime import Progress

HEAVY_SHARE = 0.04
"""Of proposals that come from a Student t, which keeps the weights bounded in the tails."""
LATER_HEAVY_SHARES = (0.3, 0.7)
HEAVY_DOF = 3.0
WARM_UP = 20
MOST_CORRELATION_TIME = 30
MOST_PARETO_K = 0.7
GRADIENT_PAIRS = 64
CELLS_AT_ONCE = 2**22
SPECULATION = 24


def _log_proposal(z: Array, share: float) -> Array:
    size, squares = z.shape[1], squared_norms(z)
    heavy = special.gammaln((HEAVY_DOF + size) / 2) - special.gammaln(HEAVY_DOF / 2) - size / 2 * np.log(HEAVY_DOF / 2)
    heavy += np.log(share / (1 - share)) - (HEAVY_DOF + size) / 2 * np.log1p(squares / HEAVY_DOF)
    return np.logaddexp(-squares / 2, heavy)


def _propose(rng: np.random.Generator, count: int, size: int, share: float) -> Array:
    z, heavy = rng.standard_normal((count, size)), np.flatnonzero(rng.random(count) < share)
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
    heavy_share: float = HEAVY_SHARE

    def weighed(self, target: Target, v: Array) -> tuple[Array, Array]:
        """From draws of `_propose`: the points proposed, and their log importance weights."""
        z, log_jacobian = self.warp(v)
        x = self.whitening.outward(z)
        return x, possible(target.value(x) + log_jacobian - _log_proposal(v, self.heavy_share))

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
    # A steep wall on one side would throw a plain average far past the mean.
    shift = np.clip(gradients[paired] + z[paired], -4, 4).mean(axis=0)
    time = _steps_for_each_draw(np.where(valid, values + squared_norms(z) / 2 - z @ shift, -np.inf))
    return Proposal(whitening.moved(shift), time / (1 - HEAVY_SHARE), _step_cost(target, whitening))


def _step_cost(target: Target, whitening: Whitening) -> float:
    return target.cost + 200 + len(whitening) * (20 + 0.15 * len(whitening))


def matched_by_weights(
    target: Target, whitening: Whitening, rng: np.random.Generator, count: int, rounds: int, share: float = HEAVY_SHARE
) -> Proposal:
    """Moves the proposal towards the importance-weighted moments of its own draws, for as long as that helps."""
    size, best = len(whitening), Proposal(whitening, np.inf, _step_cost(target, whitening), NO_WARP, share)
    for _ in range(rounds):
        x, log_weights = best.weighed(target, _propose(rng, count, size, share))
        time = _steps_for_each_draw(log_weights)
        if not np.isfinite(time):
            break
        settled = time < 1.5 or (time < 8 and time > 0.85 * best.correlation_time)
        weights = np.minimum(special.softmax(log_weights), count**-0.5)
        x, weights = x[weights > 1e-12], weights[weights > 1e-12] / weights.sum()
        z = whitening.inward(x)
        mean, effective = weights @ z, 1 / (weights @ weights)
        trust = effective / (effective + 2 * size)
        covariance = trust * ((z - mean).T * weights) @ (z - mean) + (1 - trust) * np.eye(size)
        # Too narrow a proposal costs far more than too wide a one.
        whitening = whitening.moved(trust * mean, covariance * (1 + min(time - 1, 1) * 0.4 / np.sqrt(size)))
        warp = fitted_warp(whitening.inward(x), weights) if effective > 50 else NO_WARP
        best = Proposal(whitening, time, best.step_cost, warp, share)
        if settled:
            break
    return best


def ever_more_cautious(target: Target, first: Proposal, rng: np.random.Generator, budget: float) -> Iterator[Proposal]:
    """A proposal that has failed is refitted with heavier tails, for as long as its cost is within the budget."""
    proposal, size = first, len(first.whitening)
    for share in (None, *LATER_HEAVY_SHARES):
        if share:
            proposal = matched_by_weights(target, proposal.whitening, rng, max(3000, 80 * size), 3, share)
        if not (proposal.cost <= budget and proposal.correlation_time <= MOST_CORRELATION_TIME):
            return
        yield proposal


class IndependenceMetropolis:
    patience = 2

    def __init__(
        self,
        target: Target,
        proposal: Proposal,
        settings: Settings,
        parameters: Callable[[Array], Parameters],
        screen: Screen | None = None,
        name: str = "independence Metropolis",
    ) -> None:
        self.target, self.proposal, self.parameters, self.screen = target, proposal, parameters, screen
        self.rng, self.chains, self.name = settings.rng, settings.chains, name
        self.thin = proposal.thinning(overhead=(6e6 + 6e5 * len(proposal.whitening)) / 4000 + target.cost / 4)
        self._warm_up = WARM_UP * int(np.ceil(min(proposal.correlation_time, 100)))
        self._state: Array | None = None
        self._weights: list[Array] = []

    def run(self, draws: int, thin: int) -> Trace:
        most = max(CELLS_AT_ONCE // (self.chains * thin * len(self.proposal.whitening)), 1)
        with Progress("Sampling", draws) as progress:
            parts = []
            for start in range(0, draws, most):
                parts.append(self._advance(min(most, draws - start), thin))
                progress.advance(min(most, draws - start))
        return {name: np.concatenate([part[name] for part in parts], axis=1) for name in parts[0]}

    def _advance(self, draws: int, thin: int) -> Trace:
        size, skipped = len(self.proposal.whitening), self._warm_up if self._state is None else 0
        count = self.chains * (1 + skipped + draws * thin)
        v = _propose(self.rng, count, size, self.proposal.heavy_share).reshape(self.chains, -1, size)
        v[:, 0] = overdispersed(self.rng, self.chains, size) if self._state is None else self._state
        x, log_weights = self.proposal.weighed(self.target, v.reshape(-1, size))
        x, log_weights = x.reshape(v.shape), log_weights.reshape(self.chains, -1)
        self._weights = [*self._weights[-8:], log_weights[:, 1:].ravel()]
        hurdles = log_weights + self.rng.standard_exponential(log_weights.shape)
        places = np.array([self._walk(*chain) for chain in zip(x, log_weights, hurdles, strict=True)])
        moved = (places == np.arange(places.shape[1]))[:, 1 + skipped :]
        chains = np.arange(self.chains)
        self._state = v[chains, places[:, -1]]
        kept = x[chains[:, None], places[:, skipped + thin :: thin]]
        return {"x": kept, "acceptance_rate": moved.reshape(self.chains, draws, thin).mean(axis=2)}

    def _walk(self, x: Array, log_weights: Array, hurdles: Array) -> Array:
        """Which proposal one chain is at after each step. A screen sees several moves at once, and a veto rewinds."""
        weights, clears = log_weights.tolist(), hurdles.tolist()
        window = SPECULATION if self.screen else len(x)
        places, step, visited = np.zeros(len(x), np.intp), 1, [0]
        while step < len(x):
            level, end, visited = weights[visited[-1]], min(step + window, len(x)), visited[-1:]
            for k in range(step, end):
                if clears[k] > level:
                    level = weights[k]
                    visited.append(k)
            veto = self.screen.first_veto(x[visited]) if self.screen and len(visited) > 1 else None
            step, visited = (end, visited) if veto is None else (visited[veto + 1] + 1, visited[: veto + 1])
            places[visited] = visited
        return np.maximum.accumulate(places)

    @property
    def objection(self) -> str | None:
        """R-hat cannot see a tail that no proposal reached, but the largest weights can."""
        from arviz_stats.base import array_stats

        log_weights = np.concatenate(self._weights)
        weights = np.exp(log_weights - log_weights.max())
        # Weights this even can do no harm, whatever the shape of their tail.
        if not weights.mean() < 1 / max(8, len(weights) / 1000):
            return None
        k = float(
            array_stats.pareto_khat(weights[None], chain_axis=0, draw_axis=1, r_eff=1.0, tail="right", log_weights=True)
        )
        return None if k <= MOST_PARETO_K else f"the proposal misses a tail of the posterior (Pareto k is {k:.2f})"
