"""The tests behind `check_assumptions`, each with a measure of size that does not grow with the rows.

statsmodels' RESET and Breusch-Pagan take a dense least-squares design. Here they are score tests summed over blocks
of rows, which suit any family and sparse factors. For least squares, tests hold them equal to statsmodels'.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple
from warnings import catch_warnings

import numpy as np
from scipy import sparse, special

from bayesglm.checks.residuals import Fitted
from bayesglm.design.matrix import Matrix
from bayesglm.design.rows import Block
from bayesglm.inference.leverage import expected_information
from bayesglm.numerics import Array, scaled
from bayesglm.results.cases import span

MOST_COLUMNS = 1_500
NEGLIGIBLE = 1e-11
"""Of the largest eigenvalue of cross-products that are scaled to a unit diagonal."""
SIMULATED_VALUES = 200_000


class Outcome(NamedTuple):
    statistic: float = np.nan
    p_value: float = np.nan
    size: float = np.nan


def whitener(information: Array) -> Array:
    """W, with a column for each independent direction, such that W·Wᵀ is a generalised inverse."""
    scale = np.where(np.diag(information) > 0, np.diag(information) ** -0.5, 0.0)
    sizes, directions = np.linalg.eigh(information * scale * scale[:, None])
    kept = sizes > NEGLIGIBLE * sizes.max(initial=0)
    return scale[:, None] * directions[:, kept] / np.sqrt(sizes[kept])


def explained(score: Array, information: Array, among: Array | slice = slice(None)) -> tuple[float, int]:
    """The sum of squares that a regression on some of the columns would explain, and their rank."""
    root = whitener(information[among][:, among])
    return float(((score[among] @ root) ** 2).sum()), root.shape[1]


def _standardised(values: Array) -> Array:
    centred = values - values.mean(axis=-1, keepdims=True)
    sd = centred.std(axis=-1, keepdims=True)
    return np.where(sd > 1e-12 * np.abs(values).max(axis=-1, keepdims=True), centred / sd, 0.0)


@dataclass(frozen=True)
class Evidence:
    """Rows that each occur once, and one residual for each."""

    fitted: Fitted
    residuals: Array
    """Standard normal under the model, or a multiple of that."""
    spent: float
    """The degrees of freedom that fitting took from the residuals."""
    least_squares: bool
    """Whether the residuals are an MLE's. Otherwise they hold some shrinkage, which is no fault of the errors."""

    @property
    def count(self) -> int:
        return len(self.residuals)

    @cached_property
    def predictor(self) -> Array:
        """(predictors, rows): η without its offset."""
        offset = self.fitted.rows.encoded.offset
        return np.atleast_2d(self.fitted.eta - (0 if offset is None else offset))

    @cached_property
    def _wide(self) -> bool:
        """Whether the columns are too many to regress on, so that η must stand for them."""
        columns, shrunk = self.fitted.point.coef.shape[-1], not self.least_squares
        return columns * len(self.predictor) > MOST_COLUMNS or (shrunk and 2 * columns > self.count)

    def _columns(self, block: Block, extra: Array) -> Matrix:
        """The given columns, a constant, and the model's own."""
        own = Matrix(np.zeros((0, len(block)))) if self._wide else block.X
        return Matrix(np.vstack([extra[:, span(block)], np.ones(len(block)), own.dense]), own.wide)

    @cached_property
    def _stand_ins(self) -> Array:
        return _standardised(self.predictor)[: len(self.predictor) * self._wide]

    @cached_property
    def _regression(self) -> Array:
        return whitener(self.fitted.rows.sum(lambda block: self._columns(block, self._stand_ins).gram()))

    def _projected(self, values: Array) -> Array:
        """The least-squares fit of some values on the columns."""
        rows, extra, root = self.fitted.rows, self._stand_ins, self._regression
        coef = root @ (rows.sum(lambda block: self._columns(block, extra).transpose_times(values[span(block)])) @ root)
        return rows.collect(lambda block: self._columns(block, extra).times(coef))

    @cached_property
    def _orthogonal(self) -> Array:
        return self.residuals - self._projected(self.residuals)

    @cached_property
    def errors(self) -> Array:
        return self.residuals if self.least_squares else self._orthogonal

    def _information(self, extra: Array) -> tuple[Array, Array, int]:
        """The score and information of the model with extra columns first, and the columns of each predictor."""
        fitted = self.fitted
        columns = len(extra) + 1 + (0 if self._wide else fitted.point.coef.shape[-1])
        zeros = np.zeros(columns * len(self.predictor))

        def of_block(block: Block) -> tuple[Array, Array]:
            widened = Block(self._columns(block, extra), block.observed, fitted.eta_of(block))
            return expected_information(fitted.family, widened, zeros, fitted.aux)

        return *fitted.rows.sum(of_block), columns

    def reset(self) -> Outcome:
        """Whether η² and η³ would improve the fit. The size is their curve's, over the lesser of noise and signal."""
        fitted, eta, predictors = self.fitted, _standardised(self.predictor), len(self.predictor)
        if 3 * predictors**2 > MOST_COLUMNS:
            return Outcome()
        score, information, columns = self._information(np.vstack([eta**2, eta**3, eta]))
        # Each linear predictor is offered its own powers.
        owner, column = np.divmod(np.arange(len(score)), columns)
        base = (column >= 2 * predictors) | (owner >= predictors)
        if fitted.family.quadratic and not fitted.rows.layout.intercept and not self._wide:
            # A line through the origin is tested as one: the constant, and η less its mean, are not in the model.
            return self._reset_through_origin()
        (before, rank), (after, full_rank) = (
            explained(score, information, among) for among in (base, base | (column % predictors == owner))
        )
        return self._reset_outcome(after - before, full_rank - rank, after, full_rank)

    def _reset_through_origin(self) -> Outcome:
        eta = self.predictor / np.abs(self.predictor).max()
        score, information, _ = self._information(np.vstack([eta**2, eta**3]))
        place = np.arange(len(score))
        (before, rank), (after, full_rank) = (explained(score, information, among) for among in (place > 2, place != 2))
        return self._reset_outcome(after - before, full_rank - rank, after, full_rank)

    def _reset_outcome(self, gain: float, added: int, total: float, rank: int) -> Outcome:
        fitted, observed, gain = self.fitted, self.fitted.observed, max(gain, 0.0)
        if added <= 0:
            return Outcome(0.0, 1.0, 0.0)
        if fitted.family.levels and observed.trials is None:
            scale, statistic, p_value = 1.0, gain, special.chdtrc(added, gain)
        elif (freedom := self.predictor.size - rank) > 0:
            # The scale is estimated even where the family fixes it, so that overdispersion is not read as a curve.
            scale = max(fitted.chi_squares(observed.y).sum() - total, 1e-300) / freedom
            statistic = gain / added / scale
            p_value = special.fdtrc(added, freedom, statistic)
        else:
            return Outcome()
        information = fitted.family.information(observed.y, fitted.eta, fitted.aux, expected=True)
        weights = scaled(np.einsum("aai->ai", information) if information.ndim > 1 else information, observed.precision)
        weights = np.broadcast_to(weights, self.predictor.shape)
        centre = np.average(self.predictor, axis=1, weights=weights)[:, None]
        signal = (weights * (self.predictor - centre) ** 2).sum() / scale
        return Outcome(statistic, p_value, np.sqrt(max(gain / scale - added, 0) / min(self.count, max(signal, 1))))

    def durbin_watson(self) -> Outcome:
        """Two-sided, by a beta distribution with the statistic's own moments. The size is the autocorrelation."""
        from statsmodels.stats.stattools import durbin_watson

        def roughness(block: Block) -> tuple[Array, Array]:
            columns, ones = self._columns(block, self._stand_ins), np.ones(len(block) - 1)
            step = sparse.diags_array([-ones, ones], offsets=[0, 1], shape=(len(ones), len(block)))
            first, second = (
                Matrix((operator @ columns.dense.T).T, None if columns.wide is None else operator @ columns.wide).gram()
                for operator in (step.tocsr(), (step.T @ step).tocsr())
            )
            return first, second

        root, count = self._regression, self.count
        if (freedom := count - root.shape[1]) < 3:
            return Outcome()
        first, second = (root.T @ part @ root for part in self.fitted.rows.sum(roughness))
        trace, squares = (
            2 * (count - 1) - np.trace(first),
            2 * (3 * count - 4) - 2 * np.trace(second) + (first**2).sum(),
        )
        mean, variance = trace / freedom / 4, 2 * (squares - trace**2 / freedom) / (freedom * (freedom + 2)) / 16
        statistic, shape = float(durbin_watson(self._orthogonal)), mean * (1 - mean) / variance - 1
        tails = (tail(shape * mean, shape * (1 - mean), statistic / 4) for tail in (special.betainc, special.betaincc))
        return Outcome(statistic, 2 * min(tails), abs(statistic / 2 - 2 * mean))

    def breusch_pagan(self) -> Outcome:
        """Koenker's studentised form. The size is the variance's own standard deviation over rows, over its mean."""
        squares, added = self.errors**2, self._regression.shape[1] - 1
        if not added:
            return Outcome(0.0, 1.0, 0.0)
        if self.count - added < 3:
            return Outcome()
        statistic = self.count * self._projected(squares).var() / squares.var()
        size = np.sqrt(max(statistic - added, 0) / self.count) * squares.std() / squares.mean()
        return Outcome(statistic, special.chdtrc(added, statistic), size)

    def shapiro_wilk(self) -> Outcome:
        """The size is the typical distance from the line in a normal quantile plot, in standard deviations."""
        from scipy import stats

        # SciPy warns that p is approximate beyond 5,000 rows, where the size alone decides the verdict.
        with catch_warnings(action="ignore", category=UserWarning):
            statistic, p_value = stats.shapiro(self.errors / self.errors.std())
        return Outcome(statistic, p_value, np.sqrt(1 - statistic))

    def dispersion(self, rng: np.random.Generator) -> Outcome:
        """Pearson's χ² over its degrees of freedom. Its variance is simulated: small counts make it far above 2n."""
        fitted, family, observed = self.fitted, self.fitted.family, self.fitted.observed
        if (freedom := self.predictor.size - self.spent) < 1:
            return Outcome()
        precision = observed.trials if family.weights_repeat else observed.weights
        simulated = np.array(
            [
                fitted.chi_squares(family.sample(rng, fitted.eta, fitted.aux, precision))
                for _ in range(min(-(-SIMULATED_VALUES // self.count), 500))
            ]
        )
        variance = ((simulated / fitted.dispersion / len(self.predictor) - 1) ** 2).mean()
        shape = freedom / len(self.predictor) / variance
        ratio = fitted.chi_squares(observed.y).sum() / fitted.dispersion / freedom
        tails = special.gammainc(shape, shape * ratio), special.gammaincc(shape, shape * ratio)
        return Outcome(ratio, 2 * min(tails), max(ratio, 1 / ratio) - 1)

    @cached_property
    def zero_chances(self) -> Array:
        fitted = self.fitted
        return fitted.family.cdf(replace(fitted.observed, y=np.zeros(self.count)), fitted.eta, fitted.aux)

    def zeros(self) -> Outcome:
        """Zeros seen over zeros expected, by a score test that allows for the coefficients having been fitted."""
        fitted, chances, extra = self.fitted, self.zero_chances, self._stand_ins
        seen, expected, phi = int((fitted.observed.y == 0).sum()), chances.sum(), fitted.dispersion
        pull = chances * scaled(fitted.family.score(np.zeros(self.count), fitted.eta, fitted.aux), fitted.observed.mass)
        score, information, _ = self._information(extra)
        root = whitener(information * phi)
        shared = fitted.rows.sum(lambda block: self._columns(block, extra).transpose_times(pull[span(block)])) @ root
        excess, variance = seen - expected - shared @ (score @ root), chances @ (1 - chances) - shared @ shared
        p_value = special.chdtrc(1, excess**2 / max(variance, 1e-300))
        if expected < 5:  # too few for a normal approximation
            tails = special.pdtr(seen, expected), special.pdtrc(seen - 1, expected) if seen else 1.0
            p_value = min(2 * min(tails), 1.0)
        rarer = max(min(expected, self.count - expected), 1.0)
        return Outcome(seen / expected if seen else 0.0, p_value, abs(seen - expected) / rarer)
