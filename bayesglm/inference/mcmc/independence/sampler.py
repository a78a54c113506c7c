"""Independence Metropolis. No proposal depends on the chain, so all their densities are one matrix product."""

from collections.abc import Callable

import numpy as np

from bayesglm.inference.convergence import missed_tail
from bayesglm.inference.mcmc.chains import Screen, Settings, Trace, overdispersed
from bayesglm.inference.mcmc.independence.proposals import Proposal
from bayesglm.inference.mcmc.independence.rounding import Rounded
from bayesglm.inference.mcmc.independence.walks import Walks
from bayesglm.inference.mcmc.whitening import Density
from bayesglm.model.density import possible
from bayesglm.model.model import Parameters
from bayesglm.numerics import Array
from bayesglm.runtime import Progress

WARM_UP = 20
CELLS_AT_ONCE = 2**22


class IndependenceMetropolis:
    modes = 1
    patience = 2

    def __init__(
        self,
        target: Density,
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
        self._state: list[Array] = []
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
        size, skipped = len(self.proposal.whitening), 0 if self._state else self._warm_up
        shape = (self.chains, 1 + skipped + draws * thin)
        v = self.proposal.base.draw(self.rng, shape[0] * shape[1], size)
        v[:: shape[1]] = overdispersed(self.rng, self.chains, size)
        x, log_proposal = self.proposal.points(v)
        values = self.target.value(x)
        x, values, log_proposal = batch = x.reshape(*shape, -1), values.reshape(shape), log_proposal.reshape(shape)
        for part, last in zip(batch, self._state, strict=False):
            part[:, 0] = last
        places, chains = self._places(x, values, log_proposal), np.arange(self.chains)
        self._state = [part[chains, places[:, -1]] for part in batch]
        self._weights = [*self._weights[-8:], possible(values - log_proposal)[:, 1:].ravel()]
        moved = (places == np.arange(shape[1]))[:, 1 + skipped :]
        kept = x[chains[:, None], places[:, skipped + thin :: thin]]
        return {"x": kept, "acceptance_rate": moved.reshape(self.chains, draws, thin).mean(axis=2)}

    def _places(self, x: Array, values: Array, log_proposal: Array) -> Array:
        """Which proposal each chain is at after each step. Close calls get new `values`, in double precision."""
        slack, walks, target = self.rng.standard_exponential(values.shape), Walks(x, self.screen), self.target
        log_weights, rounded = possible(values - log_proposal), np.ones(values.shape, bool)
        places = walks.places(log_weights, log_weights + slack)
        while isinstance(target, Rounded):
            gains = _gains(log_weights, slack, places)
            chains, steps = np.nonzero(np.abs(gains) < target.margin)
            close = np.zeros(values.shape, bool)
            close[chains, steps + 1] = close[chains, places[chains, steps]] = True
            if not (close := close & rounded).any():
                break
            exact = target.exact.value(x[close])
            if np.abs(exact - values[close]).max() > target.margin / 2:
                self.target = target = target.exact
                close, exact = np.ones(values.shape, bool), target.value(x.reshape(values.size, -1))
            values[close], rounded[close] = exact, False
            log_weights = possible(values - log_proposal)
            if ((_gains(log_weights, slack, places) > 0) != (gains > 0)).any():
                places = walks.places(log_weights, log_weights + slack)
        return places

    @property
    def objection(self) -> str | None:
        return missed_tail(np.concatenate(self._weights))


def _gains(log_weights: Array, slack: Array, places: Array) -> Array:
    """For each step along the chains' paths: above zero if its Metropolis test is passed."""
    return (log_weights + slack)[:, 1:] - np.take_along_axis(log_weights, places[:, :-1], axis=1)
