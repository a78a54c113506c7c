"""The minimum of the penalised loss at many λ, and its cross-validation."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from bayesglm.design.design import Design
from bayesglm.design.rows import Block, Rows, StoredRows, tiles
from bayesglm.errors import BayesGLMError
from bayesglm.families import Family
from bayesglm.inference.optimize.penalised.folds import Folds
from bayesglm.inference.optimize.penalised.scaling import Scaling, Setting, counts_of
from bayesglm.inference.optimize.penalised.squares import CrossProducts, GramLoss, ResidualLoss, WideColumns
from bayesglm.inference.optimize.penalised.tasks import Task, held_rows, no_minimum
from bayesglm.inference.optimize.penalised.tracing import FINE, ROUGH
from bayesglm.model.baseline import fit_baseline
from bayesglm.model.model import Parameters
from bayesglm.model.resolution import PriorChoices, standard_deviations
from bayesglm.numerics import Array, weighted_sum
from bayesglm.priors import ElasticNet
from bayesglm.runtime import Progress, in_threads

DEFAULT_LAMS = 100
MAX_GRAM_COLUMNS = 3_000
MAX_EXTENSIONS = 2
"""How often the range of λ is stretched a hundredfold downward, while the held-out loss is still falling at its end."""


@dataclass(frozen=True)
class Validation:
    """The mean loss of held-out rows at each λ, and its standard error over the folds."""

    folds: int
    kind: str
    mean: Array
    se: Array

    @property
    def best(self) -> int:
        return int(self.mean.argmin())

    @property
    def best_1se(self) -> int:
        return int((self.mean <= self.mean[self.best] + self.se[self.best]).argmax())

    def still_falling(self, family: Family) -> bool:
        """By a hundredth over the last twentieth of the range."""
        earlier = self.mean[-2 - len(self.mean) // 20]
        # The deviance of separated classes falls for ever, so where it has a scale of its own, that counts too.
        least_gain = 0.01 * (earlier if family.dispersed else max(earlier, 1))
        return self.best == len(self.mean) - 1 and bool(earlier - self.mean[-1] > least_gain)


@dataclass(frozen=True)
class PathEstimate:
    lams: Array
    parameters: Parameters
    """With a draw for each λ. It has no dispersion."""
    deviations: Array
    """Of the formula's columns."""
    validation: Validation | None
    cautions: tuple[str, ...]


class _ByRows:
    """Makes the task of all the rows or of a fold's training rows, and scores the rows that a fold holds out."""

    def __init__(self, setting: Setting, rows: Rows) -> None:
        self.setting, self.rows = setting, rows

    def whole(self) -> Task:
        return Task.of_rows(self.setting, self.rows)

    def training(self, folds: Folds, fold: int) -> Task:
        return Task.of_rows(self.setting, folds.rows(self.rows, fold, held_out=False))

    def score(self, folds: Folds, fold: int, lams: Array) -> tuple[float, Array]:
        """How many rows the fold holds out, and their summed loss at each λ that has a minimum."""
        coef, aux = _solved(self.training(folds, fold), lams)
        if not len(coef):
            return 1.0, np.zeros(0)
        held_out = folds.rows(self.rows, fold, held_out=True)
        return held_out.sum(partial(_held_out_loss, self.setting.family, coef, aux))


class _ByResiduals(_ByRows):
    def __init__(self, setting: Setting, rows: StoredRows) -> None:
        super().__init__(setting, rows)
        self.shared = WideColumns(setting, rows.block)

    def _task(self, counts: Array) -> Task:
        scaling = self.shared.scaling(counts)
        return Task(ResidualLoss(scaling, self.shared, counts), scaling)

    def whole(self) -> Task:
        return self._task(counts_of(self.shared.block))

    def training(self, folds: Folds, fold: int) -> Task:
        return self._task(folds.kept(fold, self.shared.block))


class _ByCrossProducts(_ByRows):
    """A fold's cross-products are those of all the rows, less those of the rows that it holds out."""

    def __init__(self, setting: Setting, rows: Rows) -> None:
        super().__init__(setting, rows)
        self.products = CrossProducts.of(setting, rows)

    def _task(self, products: CrossProducts) -> Task:
        scaling = products.scaling(self.setting)
        return Task(GramLoss(scaling, products), scaling)

    def whole(self) -> Task:
        return self._task(self.products)

    def score(self, folds: Folds, fold: int, lams: Array) -> tuple[float, Array]:
        held_out = CrossProducts.of(self.setting, folds.rows(self.rows, fold, held_out=True))
        kept = self.products.without(held_out)
        kept = kept or CrossProducts.of(self.setting, folds.rows(self.rows, fold, held_out=False))
        return held_out.total, held_out.deviance(self.setting, _solved(self._task(kept), lams)[0])


def fit_path(design: Design, penalty: ElasticNet, lams: Array | int, folds: Folds | None) -> PathEstimate:
    """`lams` is a falling sequence, or how many values to choose."""
    PriorChoices(penalty).check(design)
    baseline, layout = fit_baseline(design), design.schema.layout
    if not baseline.unit or (design.family.dispersed and not baseline.root_dispersion):
        raise BayesGLMError(f"The response '{design.schema.response}' is constant in the rows used: it has no path.")
    setting = Setting(design.family, baseline, layout.intercept, penalty.l1_ratio, bool(penalty.standardize))
    source = _source(setting, held_rows(design), len(layout.names))
    whole = source.whole()
    whole.require_start(design)
    scaling = whole.scaling if whole.rotation is None else Scaling.of(setting, source.rows)
    grid = _grid(whole, scaling, lams) if isinstance(lams, int) else lams
    x, validation = _run(design, source, whole, grid, folds)
    for _ in range(MAX_EXTENSIONS if isinstance(lams, int) else 0):
        if validation is not None and len(x) == len(grid) and validation.still_falling(design.family):
            grid = np.geomspace(grid[0], grid[-1] / 100, len(grid))
            x, validation = _run(design, source, source.whole(), grid, folds)
    cautions = [f"The path stops at λ = {grid[len(x) - 1]:.4g}. {no_minimum(design)}"] if len(x) < len(grid) else []
    (coef, aux), basis = setting.with_others(*whole.split(x)), design.rows.basis
    parameters = Parameters(basis.to_coef(coef), aux)
    deviations = standard_deviations(scaling.total, scaling.sums, scaling.squares)[np.argsort(basis.order)]
    return PathEstimate(grid[: len(x)], parameters, deviations, validation, tuple(cautions))


def _run(
    design: Design, source: _ByRows, whole: Task, lams: Array, folds: Folds | None
) -> tuple[Array, Validation | None]:
    """The path of all the rows and those of the folds, side by side in threads."""

    def job(fold: int) -> tuple[float, Array]:
        if folds is None or fold < 0:
            return 0.0, whole.solve(lams, FINE, whole.require_start(design))
        return source.score(folds, fold, lams)

    jobs, results = range(-1, folds.count if folds else 0), []
    with Progress("Cross-validating" if folds else "Tracing the path", len(jobs)) as progress:
        for result in in_threads(job, jobs) if design.rows.in_memory else map(job, jobs):
            results.append(result)
            progress.advance()
    (_, x), *scores = results
    if not len(x):
        raise no_minimum(design)
    return x, None if folds is None else _validation(design, folds, scores, len(x))


def _source(setting: Setting, rows: Rows, columns: int) -> _ByRows:
    if setting.family.quadratic and columns <= min(rows.count + 1, MAX_GRAM_COLUMNS):
        return _ByCrossProducts(setting, rows)
    if setting.family.quadratic and setting.l1_ratio and isinstance(rows, StoredRows):
        return _ByResiduals(setting, rows) if 2 * len(rows.block.X.dense) > columns else _ByRows(setting, rows)
    return _ByRows(setting, rows)


def _grid(whole: Task, scaling: Scaling, count: int) -> Array:
    """From where the slopes are all zero, or nearly so, to where the penalty hardly matters."""
    l1, l2 = (rate[rate > 0] for rate in (scaling.rates.l1, scaling.rates.l2))
    if not len(l1) + len(l2):
        raise BayesGLMError("Every predictor is constant in the rows used, so there is nothing to penalise.")
    crowding = max(len(scaling.sums) / scaling.total, 1)
    # With more columns than rows, a weak penalty interpolates.
    depth = 1e-2 if crowding > 1 else 1e-4
    if not len(l1):
        return np.geomspace(1e3 * crowding / l2.min(), 0.1 * depth * crowding / l2.max(), count)
    pressure = max(whole.pressures.max(), 1e-12)
    least = min(depth * pressure / l1.max(), 10 * depth * crowding / l2.max() if len(l2) else np.inf)
    return np.geomspace(max(whole.largest_lam, pressure / l1.max()), least, count)


def _solved(task: Task, lams: Array) -> tuple[Array, Array]:
    return task.scaling.setting.with_others(*task.split(task.solve(lams, ROUGH, task.scaling.start)))


def _held_out_loss(family: Family, coef: Array, aux: Array, block: Block) -> tuple[float, Array]:
    """The deviance, or −2·loglik where the deviance depends on an estimated parameter."""
    observed, counts = block.observed, counts_of(block)

    def loss(part: slice) -> Array:
        eta = block.predictor(coef[part])
        if family.deviance_is_relative:
            return -2 * family.log_density(observed, eta, aux[part]) @ counts
        return weighted_sum(family.unit_deviance(observed.y, eta, aux[part]), observed.mass)

    losses = np.concatenate([loss(part) for part in tiles(len(coef), len(block))])
    return float(counts.sum()), losses if counts.any() else np.zeros(len(coef))


def _validation(design: Design, folds: Folds, scores: list[tuple[float, Array]], count: int) -> Validation:
    """A λ at which some fold has no minimum, or gives a held-out row an impossible mean, has an infinite loss."""
    scores = [score for score in scores if score[0]]
    sizes, means = np.array([size for size, _ in scores]), np.full((len(scores), count), np.inf)
    for row, (size, losses) in zip(means, scores, strict=True):
        row[: len(losses)] = np.where(np.isnan(losses), np.inf, losses / size)[:count]
    mean = sizes @ means / sizes.sum()
    if not np.isfinite(mean).any():
        raise no_minimum(design)
    se = np.sqrt(sizes @ (means - mean) ** 2 / sizes.sum() / (len(sizes) - 1))
    return Validation(len(sizes), folds.kind, mean, se)
