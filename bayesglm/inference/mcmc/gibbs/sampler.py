"""Gibbs sweeps for a Gaussian response under a learned scale.

The sweeps take the intercept's prior as flat and σ's as exponential. A Metropolis test corrects each batch of them to
the true priors.
"""

from dataclasses import astuple, replace
from functools import cached_property

import numpy as np
from scipy import linalg

from bayesglm.inference.convergence import measure
from bayesglm.inference.mcmc.chains import Settings, Trace
from bayesglm.inference.mcmc.gibbs.sweeps import KINDS, Regression, sweep
from bayesglm.inference.problem import Problem
from bayesglm.model.model import Parameters
from bayesglm.numerics import Array, squared_norms
from bayesglm.priors.resolved import Shrinkage
from bayesglm.runtime import Progress, in_threads

WARM_UP = PILOT = 150
MAX_THINNING = 64
NANOSECONDS_FOR_A_CALL = 4e4
"""Of sweeps, so that Python's share is small."""
NANOSECONDS_FOR_THREADS = 3e5


class ShrinkageGibbs:
    """Works on θ: the intercept at the predictors' means, then the standardised weights.

    The likelihood is the regression t ~ Normal(B·θ, σ²), in which only B's `first` rows involve the intercept.
    """

    objection = None
    modes = 1
    patience = 5
    name = "Gibbs sampling of the learned scales"

    def __init__(self, problem: Problem, prior: Shrinkage, settings: Settings) -> None:
        self.problem, self.prior, self.rng, self.streams = (
            problem,
            prior,
            settings.rng,
            settings.rng.spawn(settings.chains),
        )
        maps, baseline, chains = problem.posterior.prior.coordinates, problem.baseline, settings.chains
        self.free_aux, self.first = problem.likelihood.free_aux, len(maps.intercepts)
        self.to_x = np.linalg.inv(to_theta := maps.standardised(prior.spread))
        self.theta, self.local = np.tile(to_theta @ problem.start, (chains, 1)), np.ones((chains, len(prior.spread)))
        tau = baseline.unit / np.sqrt(len(to_theta)) * np.exp(self.rng.normal(-1, 0.7, chains))
        self.scales = np.column_stack([tau, np.full(chains, np.sqrt(problem.model.dispersion or baseline.dispersion))])
        height, slope, information = problem.kernel.curvature(problem.start, np.zeros(1))
        self.B = _factor(self.to_x.T @ information @ self.to_x, self.first)
        step = slope @ self.to_x @ np.linalg.pinv(self.B)
        self.t, self.columns = self.B @ self.theta[0] + step, np.ascontiguousarray(self.B[self.first :, self.first :].T)
        (weights, rows), self.lengths = self.columns.shape, squared_norms(self.columns)
        self.sweep_cost = weights * (120 + 0.25 * rows)
        self.regression = Regression(
            kind=KINDS[prior.name],
            slab=prior.slab,
            tau_scale=float(astuple(prior.hyperprior)[0] * prior.unit * (1 if self.free_aux else self.scales[0, 1])),
            sigma_scale=float(baseline.root_dispersion * self.free_aux),
            rows=float(baseline.total - self.first),
            residual=float(max(-2 * height - step @ step, 0.0)),
            block_share=min(self.sweep_cost / (3 * rows**2 * (0.03 * weights + 0.05 * rows + 3)) / 2, 0.5),
        )
        self.run(WARM_UP, 2)

    @cached_property
    def thin(self) -> int:
        """About one effective draw for every four kept."""
        pilot = self.run(PILOT, 1)["x"][..., : len(self.to_x) + 2]
        least = measure(pilot if self.free_aux else pilot[..., :-1])[1].min()
        return int(np.clip(np.round(pilot[..., 0].size / max(least, 1) / 4), 1, MAX_THINNING))

    def _x(self, theta: Array, sigma: Array) -> Array:
        return np.column_stack([theta @ self.to_x.T, *[2 * np.log(sigma)] * self.free_aux])

    def _unswept(self, theta: Array, sigma: Array) -> Array:
        """What the sweeps leave out of the log density."""
        swept = np.log(sigma) - sigma / self.regression.sigma_scale if self.free_aux else 0
        return self.problem.posterior.prior.value(self._x(theta, sigma)) - swept

    def _transition(self, repeats: int) -> Array:
        """Returns the chances of acceptance."""
        first, (theta, local, scales) = self.first, (each.copy() for each in (self.theta, self.local, self.scales))
        count = repeats * int(np.clip(NANOSECONDS_FOR_A_CALL / self.sweep_cost, 2, 10))

        def advance(chain: int) -> None:
            state = theta[chain, first:], local[chain], scales[chain]
            sweep(self.regression, self.columns, self.lengths, self.t[first:], *state, count, self.streams[chain])

        list((in_threads if count * self.sweep_cost > NANOSECONDS_FOR_THREADS else map)(advance, range(len(theta))))
        level = self.t[:first] + scales[:, 1:] * self.rng.standard_normal((len(theta), first))
        theta[:, :first] = (level - theta[:, first:] @ self.B[:first, first:].T) / self.B.diagonal()[:first]
        gain = np.nan_to_num(
            self._unswept(theta, scales[:, 1]) - self._unswept(self.theta, self.scales[:, 1]), nan=-np.inf
        )
        accepted = gain + self.rng.standard_exponential(len(gain)) > 0
        for old, new in ((self.theta, theta), (self.local, local), (self.scales, scales)):
            old[accepted] = new[accepted]
        return np.exp(np.minimum(gain, 0))

    def run(self, draws: int, thin: int) -> Trace:
        states, rates = [], np.zeros((len(self.theta), draws))
        with Progress("Sampling", draws) as progress:
            for draw in range(draws):
                rates[:, draw] = self._transition(thin)
                states.append(np.hstack([self.theta, self.scales, self.local]))
                progress.advance()
        return {"x": np.stack(states, axis=1), "acceptance_rate": rates}

    def parameters(self, x: Array) -> Parameters:
        theta, scales, local = np.hsplit(x, len(self.to_x) + np.array([0, 2]))
        hyper = {"shrinkage": scales[:, 0] / (self.prior.unit * scales[:, 1])}
        hyper |= {"local": local} if self.prior.name == "horseshoe" else {}
        return replace(self.problem.parameters(self._x(theta, scales[:, 1])), hyper=hyper)


def _factor(information: Array, first: int) -> Array:
    """B, with BᵀB the information, and no more rows than its rank."""
    top = information[:first] / np.sqrt(information.diagonal()[:first, None])
    left = (information - top.T @ top)[first:, first:]
    triangle, order, rank, _ = linalg.lapack.dpstrf(left, tol=1e-12 * np.diag(information).max())
    rest = np.triu(triangle[: max(rank, 1)])[:, np.argsort(order)] * bool(rank)
    return np.vstack([top, np.hstack([np.zeros((len(rest), first)), rest])])
