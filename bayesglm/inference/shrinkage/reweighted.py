"""An importance Markov chain (Andral and others, arXiv:2207.08271) for a likelihood that is nearly Gaussian.

The sweeps run on one fixed Gaussian regression, and never wait for the true likelihood. Each of their states is then
held for a time equal to its importance weight, and the draws are read off at even times. The share of time that such a
process spends anywhere is the true posterior's.
"""

import numpy as np

from bayesglm.inference.chains import Trace, advised_thinning
from bayesglm.inference.convergence import missed_tail
from bayesglm.inference.shrinkage.sampler import ShrinkageGibbs
from bayesglm.inference.shrinkage.sweeps import record
from bayesglm.model.model import Parameters
from bayesglm.numerics import Array, squared_norms
from bayesglm.runtime import Progress, in_threads

PILOT = 150
LEAST_EFFICIENCY = 0.1
"""Of the importance weights."""
WIDENING = 0.3
"""Of the regression's variance, over the root of its rank. Too narrow a one costs far more than too wide a one."""
STATES_AT_ONCE = 500


class Reweighted:
    name = "Gibbs sampling of the learned scales, reweighted"
    patience = 2

    def __init__(self, gibbs: ShrinkageGibbs) -> None:
        """It starts from the chains of `gibbs`, whose warm-up places the regression. The family must have no aux."""
        self.gibbs, theta = gibbs, np.vstack(gibbs.recent)
        self.factor, self._streams = gibbs.factor_at(theta.mean(axis=0))[0], gibbs.rng.spawn(len(gibbs.tau))
        slope = gibbs.posterior.gradient(theta @ gibbs.to_x.T, False)[1].mean(axis=0) @ gibbs.to_x
        self.sigma = float(np.sqrt(1 + WIDENING / np.sqrt(len(self.factor.B))))
        self.t = self.factor.B @ theta.mean(axis=0) + self.sigma**2 * slope @ self.factor.pseudoinverse
        self._weights, self._local = gibbs.theta[:, self.factor.first :].copy(), gibbs.local.copy()
        self._scales = np.column_stack([gibbs.tau, np.full(len(gibbs.tau), self.sigma)])
        self._sweeps = self.factor.sweeps_in_a_call
        states, log_weights = self._extend(PILOT)
        self._sweeps *= advised_thinning(states[..., : len(gibbs.to_x) + 1], most=64)
        weights = np.exp(log_weights - log_weights.max())
        self.efficiency = float(weights.mean() ** 2 / (weights**2).mean())
        self.thin = int(np.ceil(0.5 / self.efficiency)) if self.efficiency > LEAST_EFFICIENCY else 1
        self._level, self._seen = log_weights.max() + np.log(weights.mean()), [log_weights.ravel()]
        self._paths = [(chain[-1:], np.zeros(1)) for chain in states]
        """For each chain, its coming states, and how long from now it leaves each."""

    def _extend(self, length: int) -> tuple[Array, Array]:
        """Further states of every chain's sweeps, laid out as `ShrinkageGibbs` does, and their log weights."""
        gibbs, factor, size = self.gibbs, self.factor, self._weights.shape[1]
        model, t = gibbs.regression(factor), self.t[factor.first :]

        def advance(chain: int) -> Array:
            rng, state = self._streams[chain], (self._weights[chain], self._local[chain], self._scales[chain])
            found = record(model, factor.columns, factor.lengths, t, *state, self._sweeps, rng, length)
            found[:, size] /= gibbs.prior.unit
            return np.hstack([factor.intercepts(self.t, found[:, :size], self.sigma, rng), found])

        states = np.stack(list(in_threads(advance, range(len(self._streams)))))
        theta = states[..., : len(gibbs.to_x)].reshape(-1, len(gibbs.to_x))
        stand_in = -squared_norms(self.t - theta @ factor.B.T) / (2 * self.sigma**2)
        return states, (gibbs.posterior.value(theta @ gibbs.to_x.T) - stand_in).reshape(states.shape[:2])

    def run(self, draws: int, thin: int) -> Trace:
        kept: list[Array] = []
        with Progress("Sampling", draws) as progress:
            while progress.done < draws:
                while not (ready := min(ends[-1] for _, ends in self._paths) // thin):
                    self._lengthen(min(STATES_AT_ONCE, 20 + (draws - progress.done) * thin))
                kept.append(self._read(thin * np.arange(1, min(ready, draws - progress.done) + 1)))
                progress.advance(kept[-1].shape[1])
        return {"x": np.concatenate(kept, axis=1)}

    def _lengthen(self, length: int) -> None:
        more, log_weights = self._extend(length)
        self._seen.append(log_weights.ravel())
        spans = np.exp(np.minimum(log_weights - self._level, 700)).cumsum(axis=1)
        self._paths = [
            (np.vstack([states, new]), np.append(ends, ends[-1] + span))
            for (states, ends), new, span in zip(self._paths, more, spans, strict=True)
        ]

    def _read(self, times: Array) -> Array:
        """Each chain's state at these times, the last of which becomes the present."""
        found = []
        for chain, (states, ends) in enumerate(self._paths):
            places = np.searchsorted(ends, times)
            found.append(states[places])
            self._paths[chain] = states[places[-1] :], ends[places[-1] :] - times[-1]
        return np.stack(found)

    @property
    def objection(self) -> str | None:
        return missed_tail(np.concatenate(self._seen))

    def parameters(self, x: Array) -> Parameters:
        return self.gibbs.parameters(x)


def reweighted_if_it_pays(gibbs: ShrinkageGibbs) -> list[Reweighted]:
    if gibbs.gaussian or gibbs.problem.family.aux_size:
        return []
    return [sampler] if (sampler := Reweighted(gibbs)).efficiency > LEAST_EFFICIENCY else []
