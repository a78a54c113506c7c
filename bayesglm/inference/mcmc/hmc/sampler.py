"""Runs the compiled chains on threads: their warm-up, their draws, and their jumps between modes."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy import special

from bayesglm.inference.mcmc.chains import Settings, Trace
from bayesglm.inference.mcmc.hmc.chart import Approximation, rewhitened, with_dilation
from bayesglm.inference.mcmc.hmc.density import Chart, log_density
from bayesglm.inference.mcmc.hmc.target import Compiled
from bayesglm.inference.mcmc.hmc.transition import (
    ADAPTED,
    GRADIENT,
    POINT,
    POSITION,
    STEP_SIZE,
    UNIFORMS,
    advance,
    dilate,
)
from bayesglm.model.model import Parameters
from bayesglm.numerics import Array
from bayesglm.runtime import Progress, in_threads

ROUNDS = (15, 30, 50, 100, 100, 200)
"""Transitions of each chain. After each round the chart is fitted again, until that changes little."""
MIN_ROUNDS = 3
LAST_ROUND = 40
SETTLED = 1.4
"""A change in any direction's sd."""
MIN_WARM_CHAINS = 4
BATCH_SECONDS = 0.2
BATCH_CELLS = 2**20
TRIAL_DILATIONS = (-0.3, 0.3)
MIN_DILATION_CHANCE = 0.25
FIRST_TUNING = (0.5, 1.8, 0.0)

type Rejects = Callable[[Array, Array], Array]
"""A second test, on a batch of moves between points."""
type Refit = Callable[[Chart, Array], tuple[Chart, float]]
"""Fits the effects' map to some points, and gives its constant log Jacobian."""


@dataclass(eq=False)
class Region:
    """A mode, with what its chains have learned."""

    approximation: Approximation
    chart: Chart
    log_jacobian: float
    tuning: Array = field(default_factory=lambda: np.array(FIRST_TUNING))

    @property
    def log_volume(self) -> float:
        matrices = self.chart.mixing, self.chart.root[:, : len(self.chart.root)]
        return self.log_jacobian + sum(float(np.linalg.slogdet(each)[1]) for each in matrices)


class Chain:
    def __init__(self, compiled: Compiled, region: Region, rng: np.random.Generator) -> None:
        size = region.chart.pull.shape[1] + len(region.chart.shift)
        self.region, self.tuning, self._states = region, np.array(FIRST_TUNING), np.zeros((3, 4, size))
        self.target, self.work = compiled.for_chain(size)
        # Two streams, so that the draws do not depend on how they are cut into batches.
        self._normals, self._uniforms = rng.spawn(2)
        self.state = self._states[0]
        self.z, self.point = self.state[POSITION], self.state[POINT]
        self.z[:] = self._normals.standard_normal(size)
        self.z[region.chart.pull.shape[1] :] *= 1.3

    def value(self, chart: Chart) -> float:
        return log_density(self.target, chart, self.work, self.z, self.state[GRADIENT], True)[0]

    def settle(self) -> None:
        """Draws z towards the chart's centre until it is plausible, as a start beyond a link's limit is not."""
        z, self.z[:] = self.z.copy(), 0
        least = self.value(self.region.chart) - 5 * len(z) - 50
        for share in (*0.5 ** np.arange(30), 0):
            self.z[:] = share * z
            if self.value(self.region.chart) > least:
                break
        self.point[:] = self.work.point

    def dilation_chance(self, chart: Chart) -> float:
        here, (room, moved, gradient, _), chances = self.value(chart), self._states[1], []
        for change in TRIAL_DILATIONS:
            gain = dilate(chart, self.z, change, room, moved) - here
            chances.append(np.exp(min(gain + log_density(self.target, chart, self.work, moved, gradient, True)[0], 0)))
        return float(np.mean(chances))

    def advance(self, points: Array, statistics: Array, thin: int, history: Array) -> None:
        count, chart, adapt = len(points) * thin, self.region.chart, len(history) > 0
        noise = self._normals.standard_normal((count, len(self.z))), self._uniforms.random((count, UNIFORMS))
        tuning = self.tuning if adapt else self.region.tuning
        advance(self.target, chart, self.work, self._states, tuning, adapt, *noise, points, history, statistics)


class HMC:
    objection = None
    thin = 1
    patience = 3

    def __init__(
        self,
        compiled: Compiled,
        regions: list[Region],
        settings: Settings,
        parameters: Callable[[Array], Parameters],
        refit: Refit | None = None,
        screen: Rejects | None = None,
    ) -> None:
        self.compiled, self.regions, self.parameters, self.rng = compiled, regions, parameters, settings.rng
        self.name = "HMC" + " with exact subsampling" * bool(screen)
        self.name += f" over {len(regions)} modes" * (len(regions) > 1)
        self.modes, self._refit, self._screen, self._batch = len(regions), refit, None, 2
        # A second test needs a move that is reversible as a whole, which a dilation before a trajectory is not.
        self._untested = not screen and len(regions) == 1
        with Progress("Warming up") as progress:
            warm = [self._warmed_up(region, max(settings.chains, MIN_WARM_CHAINS), progress) for region in regions]
        # Chains start in different modes, so that R-hat shows it if they cannot cross.
        self.chains, self._screen = [warm[k % len(warm)][k] for k in range(settings.chains)], screen
        self._volumes = np.array([region.log_volume for region in regions])
        masses = special.softmax([region.approximation.log_mass for region in regions])
        self._choices = (masses + 1 / len(masses)) / 2
        if screen or len(regions) > 1:
            self.run(LAST_ROUND, 1)

    def _warmed_up(self, region: Region, count: int, progress: Progress) -> list[Chain]:
        chains = [Chain(self.compiled, region, self.rng) for _ in range(count)]
        effects = region.chart.pull.shape[1]
        for number, length in enumerate(ROUNDS):
            for chain in chains:
                chain.settle()
            self._choose_dilation(region, chains)
            points, history, _ = self._draw(chains, length, 1, progress, adapt=True, jump=False)
            z, gradients = history[:, length // 4 :, :, effects:].reshape(-1, 2, len(region.chart.shift)).swapaxes(0, 1)
            region.chart, mean, root = rewhitened(region.chart, z, np.nan_to_num(gradients))
            if self._refit and number:
                region.chart, region.log_jacobian = self._refit(
                    region.chart, points[:, length // 4 :].reshape(len(z), -1)
                )
            step = np.median([chain.tuning[STEP_SIZE] for chain in chains])
            for chain in chains:
                chain.z[effects:] = np.linalg.solve(root, chain.z[effects:] - mean)
                chain.tuning[STEP_SIZE], chain.tuning[ADAPTED] = step, 3 * number
            changes = np.append(np.log(np.linalg.eigvalsh(root)), mean / 3)
            if number + 1 >= MIN_ROUNDS and np.abs(changes).max() < np.log(SETTLED):
                break
        for chain in chains:
            chain.settle()
        self._choose_dilation(region, chains)
        self._draw(chains, LAST_ROUND, 1, progress, adapt=True, jump=False)
        region.tuning = np.exp(np.log([chain.tuning for chain in chains]).mean(axis=0))
        return chains

    def _choose_dilation(self, region: Region, chains: list[Chain]) -> None:
        """It is kept where it moves, and trajectories are long enough for it to cost little."""
        region.chart = region.chart._replace(apex=np.zeros(0))
        if self._untested and chains[0].tuning[STEP_SIZE] < FIRST_TUNING[STEP_SIZE] and len(region.chart.centre):
            chart = with_dilation(region.chart)
            if np.mean([chain.dilation_chance(chart) for chain in chains]) > MIN_DILATION_CHANCE:
                region.chart = chart

    def _draw(
        self, chains: list[Chain], draws: int, thin: int, progress: Progress, *, adapt: bool, jump: bool
    ) -> tuple[Array, Array, Array]:
        size = len(chains[0].z)
        points, statistics = np.empty((len(chains), draws, size)), np.zeros((len(chains), draws, 2))
        history, done = np.empty((len(chains), draws * adapt, 2, size)), 0
        tested = self._screen or len(self.regions) > 1
        while done < draws:
            span, started = slice(done, min(done + (1 if tested else self._batch), draws)), time.monotonic()

            def run(k: int, span: slice = span) -> None:
                chains[k].advance(points[k, span], statistics[k, span], 1 if tested else thin, history[k, span])

            for _ in range(thin if tested else 0):
                before = np.array([chain.state for chain in chains])
                list(map(run, range(len(chains))))
                self._test(chains, before, jump)
                points[:, done] = [chain.point for chain in chains]
            if not tested:
                list(in_threads(run, range(len(chains))))
            self.compiled.raise_failures()
            # Python runs between batches, so they are kept short enough for Ctrl-C and the progress bar.
            rate = (span.stop - done) / max(time.monotonic() - started, 1e-6)
            self._batch = int(np.clip(min(rate * BATCH_SECONDS, BATCH_CELLS / (size * thin)), 1, 1000))
            progress.advance(span.stop - done)
            done = span.stop
        statistics[..., 0] /= thin if tested else 1
        return points, history, statistics

    def _shares(self, points: Array) -> Array:
        """(regions, points): how the posterior at each is shared among the regions, as logarithms."""
        first = self.regions[0].approximation
        x, h = (
            points[:, : len(first.root)],
            points[:, self.compiled.joint.effects + len(first.root) :][:, : len(first.h)],
        )
        distances = np.array([region.approximation.distances(x, h) for region in self.regions])
        return special.log_softmax(-(x.shape[1] + h.shape[1] + 3) / 2 * np.log1p(distances / 3), axis=0)

    def _test(self, chains: list[Chain], before: Array, jump: bool) -> None:
        """A move is reversible for the whole posterior, so a second test confines it to a region's share, or corrects
        a surrogate. A jump keeps z, and changes the chart."""
        after, count = np.array([chain.point for chain in chains]), np.arange(len(chains))
        refused, places = np.zeros(len(chains), bool), [self.regions.index(chain.region) for chain in chains]
        if self._screen and (moved := (after != before[:, POINT]).any(axis=1)).any():
            refused[moved] = self._screen(before[moved, POINT], after[moved])
        if len(self.regions) > 1:
            old, new = np.hsplit(self._shares(np.vstack([before[:, POINT], after]))[places], 2)
            refused |= (new - old).diagonal() + self.rng.standard_exponential(len(chains)) < 0
        for k in count[refused]:
            chains[k].state[:] = before[k]
        if not jump or len(self.regions) == 1:
            return
        others = self.rng.choice(len(self.regions), len(chains), p=self._choices)
        both, values, points = np.array([places, others]), np.zeros((2, len(chains))), np.zeros((2, *after.shape))
        for side, k in np.ndindex(both.shape):
            values[side, k], points[side, k] = chains[k].value(self.regions[both[side, k]].chart), chains[k].work.point
        shares = self._shares(points.reshape(both.size, -1))[both.ravel(), np.arange(both.size)].reshape(both.shape)
        old, new = values + shares + (self._volumes - np.log(self._choices))[both]
        for k in count[new - old + self.rng.standard_exponential(len(chains)) > 0]:
            chains[k].region, chains[k].point[:] = self.regions[others[k]], points[1, k]

    def run(self, draws: int, thin: int) -> Trace:
        with Progress("Sampling", draws) as progress:
            points, _, statistics = self._draw(self.chains, draws, thin, progress, adapt=False, jump=True)
        joint = self.compiled.joint
        for chain in points:
            joint.report(chain[:, joint.coefficients : joint.coefficients + joint.effects])
        return {"x": points, "acceptance_rate": statistics[..., 0], "n_steps": statistics[..., 1].astype(np.int64)}
