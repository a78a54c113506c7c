"""Split Hamiltonian Monte Carlo (Shahbaba, Lan, Johnson and Neal, 2014), with all chains in one matrix product.

The standard normal part of the density is integrated exactly, as a rotation, and only the remainder kicks. A
quarter turn would be an independent draw if the remainder were zero.
"""

from collections.abc import Callable

import numpy as np

from bayesglm.inference.chains import Screen, Settings, Trace, overdispersed
from bayesglm.inference.leaps import Leaps
from bayesglm.inference.walls import Walls, rotate
from bayesglm.inference.whitening import Target, Whitening
from bayesglm.model.model import Parameters
from bayesglm.numerics import Array, squared_norms
from bayesglm.runtime import Progress

QUARTER_TURN = np.pi / 2
ACCEPTANCE = 0.75
MOST_STEPS = 128
WALKERS = 32
ROUNDS = (4, 6, 10, 16, 8, 8, 5)
"""Transitions in each round of warm-up. After each, the step count is revised; after some, the whitening."""
ROUNDS_THAT_REWHITEN = (1, 2, 3)
STEPS_FOR_LEAPS = 8
STRIDE = 4
SHORT_SHARE = 0.08


def trajectory(
    z: Array,
    momentum: Array,
    force: Array,
    kick: Callable[[Array, int], Array],
    angles: Array,
    steps: int,
    walls: Walls | None = None,
) -> tuple[Array, Array, Array]:
    """The end point, its force and its momentum. `kick` gives the remainder's force at a step, `force` that at z."""
    size, drift = angles[:, None] / steps, rotate if walls is None else walls.rotate
    momentum = momentum + size / 2 * force
    for step in range(steps):
        z, momentum = drift(z, momentum, size[:, 0])
        force = kick(z, step + 1)
        momentum += (size if step < steps - 1 else size / 2) * force
    return z, force, momentum


def sometimes_short(rng: np.random.Generator, count: int, share: float) -> Array:
    """Factors for the size of steps, so that a chain can enter and leave a stiff region."""
    return np.where(rng.random(count) < share, 10 ** rng.uniform(-1.3, -0.2, count), 1)


def random_angles(rng: np.random.Generator, count: int, short_share: float = SHORT_SHARE) -> Array:
    return QUARTER_TURN * rng.uniform(0.85, 1.25, count) * sometimes_short(rng, count, short_share)


def revised_steps(steps: int, acceptance: float) -> int:
    """The share rejected falls with the square of the step's size."""
    factor = np.clip(np.sqrt((1 - acceptance) / (1 - ACCEPTANCE)), 0.7, 2) if acceptance > 0.3 else 2
    return int(np.clip(np.ceil(steps * factor - 0.15), 1, MOST_STEPS))


class SplitHMC:
    objection = None
    thin = 1
    patience = 3

    def __init__(
        self,
        target: Target,
        rough: Target,
        whitening: Whitening,
        settings: Settings,
        parameters: Callable[[Array], Parameters],
        screen: Screen | None = None,
        name: str = "split HMC",
        walls: Walls | None = None,
        make_stand_in: Callable[[Array], Target] | None = None,
    ) -> None:
        """`rough` and any stand-in steer the trajectories, and `target` alone decides whether they are accepted."""
        self._make_stand_in, self._quick = make_stand_in, rough
        self.target, self.rough, self.whitening, self.parameters = target, rough, whitening, parameters
        self.rng, self.screen, self.name, self.steps = settings.rng, screen, name, 2
        self.walls = walls and walls.whitened(whitening)
        self._laplace = whitening
        self._leaps: Leaps | None = None
        self._warm_up(max(WALKERS, settings.chains))
        self._place(self.z[: settings.chains])
        self.run(10, 1)

    def _kick(self, z: Array, step: int = 0) -> Array:
        """What a stand-in leaves out is smooth, so it kicks only every few steps, and that much harder."""
        force = self.whitening.gradient(self._quick, z, False)[1]
        if self._quick is not self.rough and not step % STRIDE:
            force += STRIDE * (self.whitening.gradient(self.rough, z, False)[1] - force)
        return force + z

    def _place(self, z: Array) -> None:
        self.z, self.value, self.force = z, self.target.value(self.whitening.outward(z)), self._kick(z)

    def _transition(self, angles: Array, screen: Screen | None) -> Array:
        """Returns each chain's chance of acceptance."""
        if self._leaps:
            self._leap(self._leaps)
        start = self.rng.standard_normal(self.z.shape)
        z, force, end = trajectory(self.z, start, self.force, self._kick, angles, self.steps, self.walls)
        value = self.target.value(self.whitening.outward(z))
        gain = np.nan_to_num(value - self.value + (squared_norms(start) - squared_norms(end)) / 2, nan=-np.inf)
        moved = gain + self.rng.standard_exponential(len(z)) > 0
        if screen and moved.any():
            moved[moved] = ~screen.vetoes(self.whitening.outward(self.z[moved]), self.whitening.outward(z[moved]))
        self.z, self.force = np.where(moved[:, None], z, self.z), np.where(moved[:, None], force, self.force)
        self.value = np.where(moved, value, self.value)
        return np.exp(np.minimum(gain, 0))

    def _warm_up(self, walkers: int) -> None:
        """Many walkers cost little more than a few, and learn the posterior's shape in a few dozen transitions."""
        self._place(overdispersed(self.rng, walkers, len(self.whitening)))
        # The mode may lie on a wall, so walkers that start outside are drawn to a point just inside.
        home = self.walls.inside / max(np.linalg.norm(self.walls.inside), 1) if self.walls else 0.0
        for _ in range(30):
            if not (far := ~(self.value > self.value.max() - 5 * len(self.whitening) - 50)).any():
                break
            self._place(np.where(far[:, None], (self.z + home) / 2, self.z))
        caution = np.ones(walkers)
        with Progress("Warming up", sum(ROUNDS)) as progress:
            for number, length in enumerate(ROUNDS):
                draws, gradients, chances = [], [], []
                for _ in range(length):
                    chance = self._transition(random_angles(self.rng, walkers) * caution, None)
                    chances.append(np.where(caution == 1, chance, chance * caution))
                    # A walker that starts against a wall gets away by taking smaller steps.
                    caution = (
                        np.where(chance < 1e-3, caution / 2, 1.0)
                        if number < ROUNDS_THAT_REWHITEN[-1]
                        else np.ones(walkers)
                    )
                    draws.append(self.z)
                    gradients.append(self.force - self.z)
                    progress.advance()
                self.steps = revised_steps(self.steps, float(np.mean(chances)))
                if number in ROUNDS_THAT_REWHITEN:
                    self._rewhiten(np.vstack(draws[1:]), np.vstack(gradients[1:]))
                elif number and not self.screen and self.steps >= STEPS_FOR_LEAPS:
                    self._adapt_to_stiffness(self.whitening.outward(np.vstack(draws)))
                if self._quick is not self.rough:
                    self.steps = STRIDE * -(-self.steps // STRIDE)  # or the trajectory could not be reversed

    def _adapt_to_stiffness(self, draws: Array) -> None:
        self._leaps = Leaps.aimed(draws, self.whitening, self._laplace)
        if self._make_stand_in:
            self._quick = self._make_stand_in(draws)
            self._place(self.z)

    def _leap(self, leaps: Leaps) -> None:
        """On the quickest density, with one test of where they end, which corrects it to the target."""
        x, rise = leaps.walk(self._quick, self.whitening.outward(self.z), self.rng)
        value = self.target.value(x)
        kept = value - self.value - rise + self.rng.standard_exponential(len(x)) > 0
        self.z = np.where(kept[:, None], self.whitening.inward(x), self.z)
        self.value, self.force = np.where(kept, value, self.value), self._kick(self.z)

    def _rewhiten(self, draws: Array, gradients: Array) -> None:
        """The covariance becomes the geometric mean of the draws' and of the inverse of the gradients'.

        For a Gaussian that is exact with hardly more draws than dimensions, and it is cautious near a wall.
        """
        usable = np.isfinite(gradients).all(axis=1)
        if usable.sum() < 2:
            return
        draws, gradients, size = draws[usable], gradients[usable], draws.shape[1]
        gradients = gradients / np.maximum(np.abs(gradients).max(axis=1, keepdims=True) / 30, 1)
        prior = min(0.05 + size / len(draws) / 2, 1.0) * np.eye(size)
        spread, stiffness = (np.atleast_2d(np.cov(values.T)) + prior for values in (draws, gradients))
        factor = np.linalg.cholesky(spread)
        sizes, directions = np.linalg.eigh(factor.T @ stiffness @ factor)
        half = factor @ directions * sizes**-0.25
        x = self.whitening.outward(self.z)
        change = Whitening.standard(size).moved(draws.mean(axis=0), half @ half.T)
        self.whitening, self.walls = self.whitening.then(change), self.walls and self.walls.whitened(change)
        self._place(self.whitening.inward(x))

    def run(self, draws: int, thin: int) -> Trace:
        chains, size = self.z.shape
        kept, chances = np.empty((chains, draws, size)), np.zeros((chains, draws))
        angles = random_angles(self.rng, draws * thin * chains).reshape(draws, thin, chains)
        with Progress("Sampling", draws) as progress:
            for draw in range(draws):
                for some in angles[draw]:
                    chances[:, draw] += self._transition(some, self.screen) / thin
                kept[:, draw] = self.z
                progress.advance()
        x = self.whitening.outward(kept.reshape(-1, size)).reshape(kept.shape)
        return {"x": x, "acceptance_rate": chances, "n_steps": np.full((chains, draws), self.steps * thin)}
