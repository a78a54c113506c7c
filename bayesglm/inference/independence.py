"""Independence Metropolis. No proposal depends on the chain, so all their densities are one matrix product."""

from collections.abc import Callable
from itertools import compress, pairwise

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


def _walk(weights: list[float], hurdles: list[float], steps: range, vetoed: set[tuple[int, int]]) -> list[int]:
    """The proposals that one chain visits, from the first."""
    path, level = [steps[0]], weights[steps[0]]
    for step in steps[1:]:
        if hurdles[step] > level and not (vetoed and (path[-1], step) in vetoed):
            level = weights[step]
            path.append(step)
    return path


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
        places = self._places(x, log_weights, hurdles)
        moved = (places == np.arange(places.shape[1]))[:, 1 + skipped :]
        chains = np.arange(self.chains)
        self._state = v[chains, places[:, -1]]
        kept = x[chains[:, None], places[:, skipped + thin :: thin]]
        return {"x": kept, "acceptance_rate": moved.reshape(self.chains, draws, thin).mean(axis=2)}

    def _places(self, x: Array, log_weights: Array, hurdles: Array) -> Array:
        """Which proposal each chain is at after each step.

        A screen judges all the moves at once. A veto changes the path for a few steps, so the chains are walked again,
        and the new moves judged, until none is left. Each move is judged once, so this is the chain that judging them
        one by one would give.
        """
        length, states = x.shape[1], x.reshape(-1, x.shape[2])
        weights, clears = log_weights.ravel().tolist(), hurdles.ravel().tolist()
        judged: set[tuple[int, int]] = set()
        vetoed: set[tuple[int, int]] = set()
        while True:
            paths = [
                _walk(weights, clears, range(start, start + length), vetoed) for start in range(0, len(states), length)
            ]
            new = [move for path in paths for move in pairwise(path) if move not in judged] if self.screen else []
            if not (self.screen and new):
                break
            judged.update(new)
            vetoed.update(compress(new, self.screen.vetoes(*states[np.array(new).T])))
        places, visited = np.zeros(len(states), np.intp), np.concatenate(paths)
        places[visited] = visited % length
        return np.maximum.accumulate(places.reshape(-1, length), axis=1)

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
