"""Alternates two moves in each stage: Metropolis on h with z held, and a fresh or Hamiltonian draw of z given h."""

from dataclasses import dataclass, fields, is_dataclass
from typing import Any

import numpy as np

from bayesglm.inference.chains import Settings, Trace, advised_thinning
from bayesglm.inference.groups.approximation import Approximation
from bayesglm.inference.groups.conditional import Conditional, Stage, stages_of
from bayesglm.inference.groups.joint import Hyper
from bayesglm.inference.split_hmc import random_angles, revised_steps, sometimes_short, trajectory
from bayesglm.model.model import Parameters
from bayesglm.numerics import Array, squared_norms
from bayesglm.runtime import Progress

DOF = 5.0
WALKERS = 16
ROUNDS = (6, 8, 12, 20, 30)
PILOT = 100
ACCEPTANCE = 0.5
SHORT_SHARE = 0.2


@dataclass
class _Tuning:
    """Of one stage. Its proposals for h keep a Student t invariant, and forget a share `novelty` of the last one."""

    centre: Array
    root: Array
    novelty: float = 1.0
    steps: int = 2

    def propose(self, rng: np.random.Generator, h: Array) -> tuple[Array, Array]:
        """With the log of the Hastings correction."""
        (count, size), before = h.shape, np.linalg.solve(self.root, (h - self.centre).T).T
        room = DOF + squared_norms(before)
        novelty = np.minimum(self.novelty * np.exp(rng.normal(0.2, 0.5, (count, 1))), 1)
        novelty *= sometimes_short(rng, count, SHORT_SHARE)[:, None] ** 2
        noise = rng.standard_normal(h.shape) * np.sqrt(room / rng.chisquare(DOF + size, count))[:, None]
        after = np.sqrt(1 - novelty) * before + np.sqrt(novelty) * noise
        return self.centre + after @ self.root.T, (DOF + size) / 2 * np.log((DOF + squared_norms(after)) / room)

    def revise(self, draws: Array, of_h: float, of_z: float) -> None:
        trust = len(draws) / (len(draws) + 30 * len(self.centre))
        self.centre, spread = draws.mean(axis=0), np.atleast_2d(np.cov(draws.T))
        self.root = np.linalg.cholesky(trust * spread + (1 - trust) * self.root @ self.root.T)
        self.novelty = min(self.novelty * float(np.clip(of_h / ACCEPTANCE, 0.3, 2)) ** 1.5, 3.0)
        self.steps = revised_steps(self.steps, of_z)


@dataclass(frozen=True)
class _State:
    """Of all chains, within one stage."""

    h: Array
    u: Array
    z: Array
    hyper: Hyper
    conditional: Conditional
    value: Array
    """The joint density in h and u."""


def _chosen(accepted: Array, new: Any, old: Any) -> Any:
    """Chain by chain, through nested dataclasses and lists."""
    if new is old or accepted.all() or not accepted.any():
        return new if accepted[0] else old
    if is_dataclass(new) and not isinstance(new, type):
        return type(new)(*(_chosen(accepted, getattr(new, f.name), getattr(old, f.name)) for f in fields(new)))
    if isinstance(new, list):
        return [_chosen(accepted, *pair) for pair in zip(new, old, strict=True)]
    return np.where(accepted.reshape(-1, *[1] * (new.ndim - 1)), new, old)


class Alternating:
    objection = None
    patience = 3

    def __init__(self, approximation: Approximation, settings: Settings) -> None:
        self.stages, self.joint, self.rng = approximation.stages, approximation.stages[0].joint, settings.rng
        self.name = "collapsed Gibbs" if self.joint.exact else "split HMC within Gibbs"
        self.tunings = [
            _Tuning(approximation.h[stage.moved], root)
            for stage, root in zip(self.stages, approximation.roots, strict=True)
        ]
        self.h, self.u = approximation.draw(self.rng, max(WALKERS, settings.chains), 1.5)
        self._state: _State | None = None
        self._recent: tuple[Array, ...] = ()
        self._warm_up()
        self.h, self.u, self._state = self.h[: settings.chains], self.u[: settings.chains], None
        self.thin = advised_thinning(
            self.run(PILOT, 1)["x"][..., np.append(np.arange(self.h.shape[1]), self.h.shape[1] + self.joint.fixed)]
        )

    def _warm_up(self) -> None:
        with Progress("Warming up", sum(ROUNDS)) as progress:
            for number, length in enumerate(ROUNDS):
                draws, chances, caution = [], [], np.ones(len(self.h))
                for _ in range(length):
                    chances.append(self._sweep(caution))
                    caution = np.where((chances[-1][:, 1].min(axis=0) < 1e-3) & (number < 3), caution / 2, 1.0)
                    draws.append(self.h)
                    progress.advance()
                for stage, tuning, rates in zip(self.stages, self.tunings, np.mean(chances, axis=(0, 3)), strict=True):
                    tuning.revise(np.vstack(draws[length // 3 :])[:, stage.moved], *rates)
                if number in (1, 2, 3) and not self.joint.exact:
                    self.stages, self._state = stages_of(self.joint, np.vstack(self._recent), self.h.mean(axis=0)), None

    def _sweep(self, caution: Array | float = 1.0) -> Array:
        """Returns the chances of acceptance, shaped (stages, 2, chains)."""
        chances = np.ones((len(self.stages), 2, len(self.h)))
        for stage, tuning, chance in zip(self.stages, self.tunings, chances, strict=True):
            slope = stage.slope(self.u)
            state = self._state if self._state is not None and len(self.stages) == 1 else self._enter(stage, slope)
            for _ in range(min(1 + len(stage.moved) // 3, 4)):
                state, chance[0] = self._move_h(stage, tuning, state, slope)
            state, chance[1] = self._move_z(stage, tuning, state, caution)
            self.h, self.u, self._state = state.h, state.u, state
        self._recent = (*self._recent[-1:], self.u)
        return chances

    def _enter(self, stage: Stage, slope: Array) -> _State:
        hyper = self.joint.hyper(self.h) if self._state is None else self._state.hyper
        value = self.joint.value(self.u, hyper) if self._state is None else self._state.value
        conditional = stage.conditional(hyper, slope)
        return _State(self.h, self.u, conditional.inward(stage.taken(self.u)), hyper, conditional, value)

    def _at(self, stage: Stage, h: Array, z: Array, hyper: Hyper, conditional: Conditional) -> _State:
        u = stage.placed(self.u, conditional.outward(z))
        return _State(h, u, z, hyper, conditional, self.joint.value(u, hyper))

    def _decide(self, new: _State, old: _State, correction: Array) -> tuple[_State, Array]:
        gain = new.value - old.value + correction
        gain[np.isnan(gain)] = -np.inf
        return _chosen(gain + self.rng.standard_exponential(len(gain)) > 0, new, old), np.exp(np.minimum(gain, 0))

    def _move_h(self, stage: Stage, tuning: _Tuning, state: _State, slope: Array) -> tuple[_State, Array]:
        h = state.h.copy()
        h[:, stage.moved], correction = tuning.propose(self.rng, h[:, stage.moved])
        hyper = self.joint.hyper(h)
        new = self._at(stage, h, state.z, hyper, stage.conditional(hyper, slope))
        return self._decide(new, state, correction + new.conditional.log_jacobian - state.conditional.log_jacobian)

    def _move_z(self, stage: Stage, tuning: _Tuning, state: _State, caution: Array | float) -> tuple[_State, Array]:
        hyper, conditional, start = state.hyper, state.conditional, self.rng.standard_normal(state.z.shape)

        def kick(z: Array, step: int = 0) -> Array:
            gradient = self.joint.gradient(stage.placed(self.u, conditional.outward(z)), hyper)
            return conditional.pull(gradient[:, stage.places]) + z

        if self.joint.exact:
            return self._at(stage, state.h, start, hyper, conditional), np.ones(len(start))
        angles = random_angles(self.rng, len(start), SHORT_SHARE) * caution
        z, _, end = trajectory(state.z, start, kick(state.z), kick, angles, tuning.steps)
        return self._decide(
            self._at(stage, state.h, z, hyper, conditional), state, (squared_norms(start) - squared_norms(end)) / 2
        )

    def run(self, draws: int, thin: int) -> Trace:
        (chains, size), rates = self.h.shape, np.zeros((len(self.h), draws))
        x = np.empty((chains, draws, size + self.joint.size))
        with Progress("Sampling", draws) as progress:
            for draw in range(draws):
                for _ in range(thin):
                    rates[:, draw] += self._sweep()[:, 0].sum(axis=0) / (thin * len(self.stages))
                x[:, draw, :size], x[:, draw, size:] = self.h, self.u
                progress.advance()
        return {"x": x, "acceptance_rate": rates}

    def parameters(self, x: Array) -> Parameters:
        return self.joint.side_by_side(x)
