"""Gibbs sweeps on a Gaussian regression, each batch of them accepted or refused on the true posterior.

For a Gaussian response that regression is the likelihood itself, and the test only corrects the priors of the
intercept and σ. Any other response gets made-up Gaussian data t, drawn around a gradient step from the current
coefficients (Titsias and Papaspiliopoulos, 2018), which makes the same sweeps a good proposal.
"""

from dataclasses import astuple, replace
from functools import cached_property

import numpy as np
from scipy import linalg

from bayesglm.inference.chains import Settings, Trace, advised_thinning
from bayesglm.inference.newton import maximise
from bayesglm.inference.problem import Problem
from bayesglm.inference.shrinkage.regression import Factor
from bayesglm.inference.shrinkage.sweeps import KINDS, Regression, sweep
from bayesglm.model.density import Adjusted, Reparameterised
from bayesglm.model.model import Parameters
from bayesglm.numerics import Array, squared_norms
from bayesglm.priors import HalfCauchy
from bayesglm.priors.resolved import Shrinkage
from bayesglm.runtime import Progress, in_threads

ROUNDS = (20, 20, 30, 30, 50)
PILOT = 150
ACCEPTANCE = 0.55
NANOSECONDS_FOR_THREADS = 3e5


class ShrinkageGibbs:
    """Works on θ: the intercepts at the predictors' means, then the standardised weights."""

    objection = None
    patience = 5
    name = "Gibbs sampling of the learned scales"

    def __init__(self, problem: Problem, prior: Shrinkage, settings: Settings) -> None:
        self.problem, self.prior, self.rng, self.posterior = problem, prior, settings.rng, problem.posterior
        maps, chains = self.posterior.prior.coordinates, settings.chains
        self.streams, self.gaussian = settings.rng.spawn(chains), problem.family.quadratic
        self.free_aux, self.intercepts = (
            problem.likelihood.free_aux,
            len(maps.intercepts) + len(problem.baseline.others),
        )
        size = self.intercepts + len(maps.weights)
        to_theta = maps.standardised(prior.spread)
        self.to_x = np.linalg.inv(to_theta)
        start = to_theta @ np.append(np.zeros(maps.extra), problem.start)
        aux = np.log([problem.baseline.dispersion]) if problem.family.dispersed else problem.baseline.aux
        self.theta, self.aux = np.tile(start, (chains, 1)), np.tile(aux[: self.free_aux], (chains, 1))
        self.sharpness, self.scale_step, self.aux_step = (1.0 if self.gaussian else 4.0), 0.2, 2.0
        self.local = np.ones((chains, len(prior.spread)))
        self.tau = problem.baseline.unit / np.sqrt(size) * np.exp(self.rng.normal(-1, 0.7, chains))
        if not self.gaussian:
            self._approach_mode()
        self._factorise()
        self.recent: list[Array] = []
        """θ during the last rounds of warm-up."""
        self._warm_up()

    @cached_property
    def thin(self) -> int:
        return advised_thinning(self.run(PILOT, 1)["x"][..., : len(self.to_x) + self.free_aux + 1], most=64)

    def _x(self, theta: Array, aux: Array) -> Array:
        return np.hstack([theta @ self.to_x.T, aux])

    def _root_phi(self, aux: Array) -> Array:
        return np.sqrt(self.problem.family.dispersion(self.problem.likelihood.split(aux)[1])[:, 0])

    def _approach_mode(self) -> None:
        """Small steps would take long to cross the distance that a large table's posterior lies from the start."""
        size, start = len(self.to_x), np.append(self.theta[0], self.aux[0])
        ridge = (
            np.where((np.arange(len(start)) >= self.intercepts) & (np.arange(len(start)) < size), size, 1)
            / self.problem.baseline.unit**2
        )
        ridge[size:] = 1
        objective = Reparameterised(self.posterior, linalg.block_diag(self.to_x, np.eye(self.free_aux)))
        mode = maximise(Adjusted(objective, start, np.zeros(len(start)), ridge), start, 1.0).x
        self.theta[:], self.aux[:] = mode[:size], mode[size:]

    def factor_at(self, theta: Array) -> tuple[Factor, float, Array]:
        """With the kernel's value there, and its slope in t's coordinates."""
        extra, size = self.posterior.prior.extra, len(self.problem.start)
        coef, aux = self.problem.likelihood.split(self._x(theta[None], self.aux.mean(axis=0)[None])[0, extra:])
        height, slope, information = self.problem.kernel.curvature(coef, aux, expected=True)
        factor = Factor.of(self.to_x[extra:].T @ information[:size, :size] @ self.to_x[extra:], self.intercepts)
        return factor, height, slope[:size] @ self.to_x[extra:] @ factor.pseudoinverse

    def _factorise(self) -> None:
        """At the chains' mean."""
        theta, aux = self.theta.mean(axis=0), self.aux.mean(axis=0)
        self.factor, height, step = self.factor_at(theta)
        self.t, self.residual = self.factor.B @ theta + step, max(-2 * height - step @ step, 0.0)
        self._model, self._evaluated = self.regression(self.factor), self._evaluate(self.theta, self.aux)
        if self.free_aux and not self.gaussian:
            x = self._x(theta[None], aux[None])[0, self.posterior.prior.extra :]
            self._aux_information = np.diag(self.problem.likelihood.curvature(x)[2])[-self.free_aux :]

    def regression(self, factor: Factor) -> Regression:
        """At φ = 1, unless the sweeps sample it."""
        prior, baseline, sampled = self.prior, self.problem.baseline, self.gaussian and self.free_aux > 0
        (width,), heavy_tailed = astuple(prior.hyperprior), isinstance(prior.hyperprior, HalfCauchy)
        return Regression(
            kind=KINDS[prior.name],
            slab=prior.slab,
            heavy_tailed=heavy_tailed,
            tau_scale=float((width if heavy_tailed else 1 / width) * prior.unit),
            sigma_scale=float(baseline.root_dispersion * sampled),
            rows=float(baseline.total - self.intercepts),
            residual=float(self.residual),
            block_share=float(factor.block_share),
        )

    def _evaluate(self, theta: Array, aux: Array) -> Array:
        """What the sweeps leave out of the log density, and beside it the gradient in t's coordinates."""
        if self.gaussian:
            swept = (
                aux[:, 0] / 2 - np.exp(aux[:, 0] / 2) / self.problem.baseline.root_dispersion if self.free_aux else 0
            )
            return (self.posterior.prior.value(self._x(theta, aux)) - swept)[:, None]
        value, gradient = self.posterior.gradient(self._x(theta, aux))
        return np.column_stack([value, gradient[:, : len(self.to_x)] @ self.to_x @ self.factor.pseudoinverse])

    def _transition(self, repeats: int) -> Array:
        """Returns the chances of acceptance."""
        first, root_phi, rng = self.intercepts, self._root_phi(self.aux), self.rng
        sigma = root_phi / np.sqrt(self.sharpness)
        t = np.tile(self.t, (len(sigma), 1))
        if not self.gaussian:
            t = self.theta @ self.factor.B.T + sigma[:, None] * (
                sigma[:, None] * self._evaluated[:, 1:] + rng.standard_normal(t.shape)
            )
        theta, local, scales = self.theta.copy(), self.local.copy(), np.column_stack([self.tau, sigma])
        factor, count, chains = self.factor, repeats * self.factor.sweeps_in_a_call, range(len(sigma))

        def advance(chain: int) -> None:
            model, state = self._model, (theta[chain, first:], local[chain], scales[chain])
            if not model.sigma_scale:
                model = model._replace(tau_scale=model.tau_scale * float(root_phi[chain]))
            sweep(model, factor.columns, factor.lengths, t[chain, first:], *state, count, self.streams[chain])

        list((in_threads if count * factor.sweep_cost > NANOSECONDS_FOR_THREADS else map)(advance, chains))
        theta[:, :first] = factor.intercepts(t, theta[:, first:], scales[:, 1:], rng)
        aux = 2 * np.log(scales[:, 1:]) if self.gaussian and self.free_aux else self.aux
        evaluated = self._evaluate(theta, aux)
        accepted, chance = self._decide(
            self._surplus(theta, evaluated, t, sigma) - self._surplus(self.theta, self._evaluated, t, sigma)
        )
        for old, new in (
            (self.theta, theta),
            (self.aux, aux),
            (self.local, local),
            (self.tau, scales[:, 0]),
            (self._evaluated, evaluated),
        ):
            old[accepted] = new[accepted]
        if self.gaussian:
            return np.array([chance] * 3)
        return np.array([chance, self._rescale(), self._move_aux() if self.free_aux else chance])

    def _surplus(self, theta: Array, evaluated: Array, t: Array, sigma: Array) -> Array:
        """The joint density of θ and t, less the regression's."""
        if self.gaussian:
            return evaluated[:, 0]
        slope, residuals = evaluated[:, 1:], t - theta @ self.factor.B.T
        return evaluated[:, 0] + (residuals * slope).sum(axis=1) - sigma**2 * squared_norms(slope) / 2

    def _decide(self, gain: Array) -> tuple[Array, Array]:
        gain = np.where(np.isnan(gain), -np.inf, gain)
        return gain + self.rng.standard_exponential(len(gain)) > 0, np.exp(np.minimum(gain, 0))

    def _scale_density(self, tau: Array, aux: Array) -> Array:
        shrinkage = tau / (self.prior.unit * self._root_phi(aux))
        return self.prior.hyperprior.log_density(shrinkage) + np.log(shrinkage)

    def _rescale(self) -> Array:
        """τ and all weights together. Where classes are nearly separated, the likelihood hardly minds."""
        first, theta = self.intercepts, self.theta.copy()
        tau = self.tau * np.exp(self.scale_step * self.rng.standard_normal(len(self.tau)))
        before, after = (((each[:, None] * self.local) ** -2 + self.prior.slab**-2) ** -0.5 for each in (self.tau, tau))
        theta[:, first:] *= after / before
        evaluated = self._evaluate(theta, self.aux)
        gain = self._scale_density(tau, self.aux) - self._scale_density(self.tau, self.aux)
        accepted, chance = self._decide(evaluated[:, 0] - self._evaluated[:, 0] + gain)
        self.theta[accepted], self.tau[accepted], self._evaluated[accepted] = (
            theta[accepted],
            tau[accepted],
            evaluated[accepted],
        )
        return chance

    def _move_aux(self) -> Array:
        width = self.aux_step / np.sqrt(self.free_aux * np.maximum(self._aux_information, 1))
        aux = self.aux + width * self.rng.standard_normal(self.aux.shape)
        evaluated = self._evaluate(self.theta, aux)
        accepted, chance = self._decide(
            evaluated[:, 0]
            + self._scale_density(self.tau, aux)
            - self._evaluated[:, 0]
            - self._scale_density(self.tau, self.aux)
        )
        self.aux[accepted], self._evaluated[accepted] = aux[accepted], evaluated[accepted]
        return chance

    def _warm_up(self) -> None:
        with Progress("Warming up", sum(ROUNDS)) as progress:
            for number, length in enumerate(ROUNDS):
                for _ in range(length):
                    of_theta, of_scale, of_aux = self._transition(2 if self.gaussian else 1).mean(axis=1)
                    if not self.gaussian:
                        self.sharpness = max(self.sharpness * np.exp((ACCEPTANCE - of_theta) / (1 + 2 * number)), 0.2)
                        self.scale_step *= np.exp((of_scale - 0.35) / (2 + 3 * number))
                        self.aux_step *= np.exp((of_aux - 0.35) / (2 + 3 * number))
                    self.recent += [self.theta.copy()] * (number >= 3)
                    progress.advance()
                if not self.gaussian and number < 3:
                    self._factorise()

    def run(self, draws: int, thin: int) -> Trace:
        states, rates = [], np.zeros((len(self.tau), draws))
        transitions, repeats = (1, thin) if self.gaussian else (thin, 1)
        with Progress("Sampling", draws) as progress:
            for draw in range(draws):
                for _ in range(transitions):
                    rates[:, draw] += self._transition(repeats)[0] / transitions
                shrinkage = self.tau / (self.prior.unit * self._root_phi(self.aux))
                states.append(np.column_stack([self.theta, self.aux, shrinkage, self.local]))
                progress.advance()
        return {"x": np.stack(states, axis=1), "acceptance_rate": rates}

    def parameters(self, x: Array) -> Parameters:
        theta, aux, shrinkage, local = np.hsplit(x, len(self.to_x) + np.array([0, self.free_aux, self.free_aux + 1]))
        found = self.problem.parameters(self._x(theta, aux))
        scales = {"shrinkage": shrinkage[:, 0]} | ({"local": local} if self.prior.name == "horseshoe" else {})
        return replace(found, hyper=found.hyper | scales)
