"""Independence Metropolis. No proposal depends on the chain, so all their densities are one matrix product."""

from collections.abc import Callable

import numpy as np

from bayesglm.inference.chains import Screen, Settings, Trace, overdispersed
from bayesglm.inference.proposals import Proposal
from bayesglm.inference.whitening import Target
from bayesglm.model.model import Parameters
from bayesglm.numerics import Array
from bayesglm.runtime import Progress

WARM_UP = 20
MOST_PARETO_K = 0.7
CELLS_AT_ONCE = 2**22
SPECULATION = 24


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
        v = self.proposal.base.draw(self.rng, count, size).reshape(self.chains, -1, size)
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
