"""The tests behind `check_assumptions`, each with a measure of size that does not grow with the rows.

statsmodels' RESET and Breusch-Pagan take a dense least-squares design. Here they are score tests summed over blocks
of rows, which suit any family and sparse factors. For least squares, tests hold them equal to statsmodels'.
"""

from collections.abc import Callable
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
from bayesglm.numerics import Array, squared_norms
from bayesglm.results.cases import span

MAX_COLUMNS = 1_500
MAX_SPREAD_COLUMNS = 20
NEGLIGIBLE = 1e-11
"""Of the largest eigenvalue of cross-products that are scaled to a unit diagonal."""
SIMULATED_VALUES = 200_000
MAX_REPLICATES = 100
AUX_STEP = 0.01
KNOTS = np.array([0.05, 0.275, 0.5, 0.725, 0.95])
"""The quantiles that Harrell advises for a natural spline."""
MAX_CURVE_WORK = 1e10
"""Of arithmetic, beyond which η stands for the model's columns in each predictor's test. That costs only power."""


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


def standardised(values: Array) -> Array:
    centred = values - values.mean(axis=-1, keepdims=True)
    sd = centred.std(axis=-1, keepdims=True)
    return np.where(sd > 1e-12 * np.abs(values).max(axis=-1, keepdims=True), centred / sd, 0.0)


def _natural_spline(x: Array, weights: Array) -> Array:
    """The curved columns of a natural cubic spline. Its knots lie where the weight is, and it is straight beyond."""
    knots = np.unique(np.quantile(x, KNOTS, weights=weights, method="inverted_cdf"))
    if len(knots) < len(KNOTS):  # Ties, such as a spike at zero, have taken some.
        knots = np.unique(np.quantile(np.unique(x), KNOTS, method="inverted_cdf"))
    beyond = np.maximum(x - knots[:, None], 0)
    cubes = beyond * beyond * beyond
    divided = (cubes[:-1] - cubes[-1]) / (knots[-1] - knots[:-1, None])
    return divided[:-1] - divided[-1:]


@dataclass(frozen=True)
class Evidence:
    """Rows that each occur once, and one residual for each."""

    fitted: Fitted
    residuals: Array
    """Standard normal under the model, or a multiple of that."""
    spent: float
    """The degrees of freedom that fitting took from the residuals."""
    shrunk: bool
    """Whether a penalty or a smooth has left some signal in the residuals, which is no fault of the errors."""

    @property
    def count(self) -> int:
        return len(self.residuals)

    @cached_property
    def predictor(self) -> Array:
        """(predictors, rows): η without its offset."""
        offset = self.fitted.rows.encoded.offset
        return np.atleast_2d(self.fitted.family.main(self.fitted.eta) - (0 if offset is None else offset))

    @cached_property
    def _wide(self) -> bool:
        """Whether the columns are too many to regress on, so that η must stand for them."""
        columns = len(self.fitted.rows.layout.names)
        return columns * len(self.predictor) > MAX_COLUMNS or (self.shrunk and 2 * columns > self.count)

    def _columns(self, block: Block, extra: Array, *, alone: bool = False) -> Matrix:
        """The given columns, a constant, and unless they are to be `alone`, the model's own."""
        own = Matrix(np.zeros((0, len(block)))) if self._wide or alone else block.X
        return Matrix(np.vstack([extra[:, span(block)], np.ones(len(block)), own.dense]), own.wide)

    @cached_property
    def _stand_ins(self) -> Array:
        return standardised(self.predictor)[: len(self.predictor) * self._wide]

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
        return self._orthogonal if self.shrunk else self.residuals

    def _information(self, extra: Array, *, alone: bool = False) -> tuple[Array, Array, int]:
        """The score and information of the model with extra columns first, and the columns of each predictor."""
        fitted = self.fitted
        columns = len(extra) + 1 + (0 if self._wide or alone else len(fitted.rows.layout.names))
        zeros = np.zeros(columns * len(self.predictor))

        def of_block(block: Block) -> tuple[Array, Array]:
            widened = block.held_at(self._columns(block, extra, alone=alone), fitted.eta_of(block))
            return expected_information(fitted.family, widened, zeros, fitted.aux)

        score, information = fitted.rows.sum(of_block)
        return score, information, columns

    def reset(self) -> Outcome:
        """Whether η² and η³ would improve the fit. The size is their curve's, over the lesser of noise and signal."""
        fitted, predictors = self.fitted, len(self.predictor)
        if 3 * predictors**2 > MAX_COLUMNS:
            return Outcome()
        # A line through the origin is tested as one, with no constant to take up a shift in η.
        through_origin = fitted.family.quadratic and not fitted.rows.layout.intercept and not self._wide
        eta = self.predictor / (np.abs(self.predictor).max() or 1) if through_origin else standardised(self.predictor)
        score, information, columns = self._information(np.vstack([eta**2, eta**3, eta]))
        owner, column = np.divmod(np.arange(len(score)), columns)
        base = (column >= (4 if through_origin else 2 * predictors)) | (owner >= predictors)
        own_powers = (column < 2 * predictors) & (column % predictors == owner)
        (before, rank), (after, full_rank) = (explained(score, information, part) for part in (base, base | own_powers))
        return self._curve_outcome(after - before, full_rank - rank, after, full_rank)

    def is_costly(self, tests: int) -> bool:
        """Whether so many calls of `gain` should let η stand for the model's columns."""
        size = self.fitted.point.coef.size
        return self._wide or tests * size**2 * (10 * size + self.count) > MAX_CURVE_WORK

    def spline(self, x: Array, *, alone: bool) -> Outcome:
        """Whether a natural spline in x would improve on a line."""
        x = standardised(x)
        return self.gain(_natural_spline(x, self._weights.sum(axis=0)), x[None], alone=alone)

    def gain(self, extra: Array, *given: Array, alone: bool, beside_eta: bool = True) -> Outcome:
        """Whether the `extra` columns would improve on those `given` and the model's own, or if `alone`, on η."""
        stand_ins = standardised(self.predictor)[: len(self.predictor) * (alone and beside_eta)]
        if (len(extra) + len(given) + len(stand_ins)) * len(self.predictor) > MAX_COLUMNS:
            return Outcome()
        score, information, columns = self._information(np.vstack([extra, *given, stand_ins]), alone=alone)
        owner, column = np.divmod(np.arange(len(score)), columns)
        base = (column >= len(extra)) | (owner >= len(self.predictor))
        (before, rank), (after, full_rank) = explained(score, information, base), explained(score, information)
        return self._curve_outcome(after - before, full_rank - rank, after, full_rank)

    @cached_property
    def _weights(self) -> Array:
        """(predictors, rows): the information about η."""
        fitted = self.fitted
        information = fitted.family.main_information(fitted.observed, fitted.eta, fitted.aux)
        weights = np.einsum("aai->ai", information) if information.ndim > 1 else information
        return np.broadcast_to(weights, self.predictor.shape)

    def _curve_outcome(self, gain: float, added: int, total: float, rank: int) -> Outcome:
        fitted, observed, gain = self.fitted, self.fitted.observed, max(gain, 0.0)
        if added <= 0:
            return Outcome(0.0, 1.0, 0.0)
        if fitted.family.levels and observed.trials is None:
            scale, statistic, p_value = 1.0, gain, special.chdtrc(added, gain)
        elif (freedom := self.predictor.size - max(rank, self.spent)) > 0:
            # The scale is estimated even where the family fixes it, so that overdispersion is not read as a curve.
            scale = max(fitted.score_squares() - total, 1e-300) / freedom
            statistic = gain / added / scale
            p_value = special.fdtrc(added, freedom, statistic)
        else:
            return Outcome()
        centre = np.average(self.predictor, axis=1, weights=self._weights)[:, None]
        signal = (self._weights * (self.predictor - centre) ** 2).sum() / scale
        return Outcome(statistic, p_value, np.sqrt(max(gain / scale - added, 0) / min(self.count, max(signal, 1))))

    def durbin_watson(self) -> Outcome:
        """Two-sided, by a beta distribution with the statistic's own moments. The size is the autocorrelation."""

        def roughness(block: Block) -> tuple[Array, Array]:
            columns, ones = self._columns(block, self._stand_ins), np.ones(len(block) - 1)
            step = sparse.diags_array([-ones, ones], offsets=[0, 1], shape=(len(ones), len(block)))
            first, second = (
                Matrix((operator @ columns.dense.T).T, None if columns.wide is None else operator @ columns.wide).gram()
                for operator in (step.tocsr(), (step.T @ step).tocsr())
            )
            return first, second

        root, count = self._regression, self.count
        if (freedom := count - root.shape[1]) < 3 or (self._wide and self.spent and not self.shrunk):
            return Outcome()
        first, second = (root.T @ part @ root for part in self.fitted.rows.sum(roughness))
        trace, squares = (
            2 * (count - 1) - np.trace(first),
            2 * (3 * count - 4) - 2 * np.trace(second) + (first**2).sum(),
        )
        mean, variance = trace / freedom / 4, 2 * (squares - trace**2 / freedom) / (freedom * (freedom + 2)) / 16
        # Those are the moments for least-squares residuals, which any others are made into.
        residuals = self.errors if self.fitted.family.quadratic and self.spent else self._orthogonal
        statistic = float(squared_norms(np.diff(residuals)) / squared_norms(residuals))
        shape = mean * (1 - mean) / variance - 1
        tails = (tail(shape * mean, shape * (1 - mean), statistic / 4) for tail in (special.betainc, special.betaincc))
        return Outcome(statistic, 2 * min(tails), abs(statistic / 2 - 2 * mean))

    def breusch_pagan(self, columns: Array | None = None) -> Outcome:
        """Koenker's studentised form. The size is the variance's own standard deviation over rows, over its mean.

        Centred `columns` take the place of the model's, among which a smooth's many would dilute the test.
        """
        squares, added = self.errors**2, self._regression.shape[1] - 1 if columns is None else len(columns)
        if not added:
            return Outcome(0.0, 1.0, 0.0)
        if self.count - added < 3:
            return Outcome()
        if self.fitted.family.fits_zeros:
            # Zeros take the lowest residuals, so the others' squares follow their scores, which the fit has balanced.
            score = self.fitted.score(self.fitted.observed.y)
            squares = squares - score * (score @ (squares - squares.mean())) / max(score @ score, 1e-300)
        if added > max(MAX_SPREAD_COLUMNS, self.count / 10):
            # With few rows to a column, the residuals that share one are correlated, and the test fires too often.
            eta = standardised(self.predictor)
            variation, added = explained(eta @ squares, eta @ eta.T)
        elif columns is not None:
            variation, added = explained(columns @ squares, columns @ columns.T)
        else:
            variation = self.count * self._projected(squares).var()
        statistic = variation / squares.var()
        size = np.sqrt(max(statistic - added, 0) / self.count) * squares.std() / squares.mean()
        return Outcome(statistic, special.chdtrc(max(added, 1), statistic), size)

    def shapiro_wilk(self) -> Outcome:
        """The size is the typical distance from the line in a normal quantile plot, in standard deviations."""
        from scipy import stats

        # SciPy warns that p is approximate beyond 5,000 rows, where the size alone decides the verdict.
        with catch_warnings(action="ignore", category=UserWarning):
            statistic, p_value = stats.shapiro(self.errors / self.errors.std())
        return Outcome(statistic, p_value, np.sqrt(1 - statistic))

    def _moment(self, term: Callable[[Array], Array], rng: np.random.Generator) -> tuple[float, float]:
        """The sum of a term whose mean is zero, and its simulated variance, allowing for the fitted coefficients."""
        fitted, family, observed, extra = self.fitted, self.fitted.family, self.fitted.observed, self._stand_ins
        precision = family.once(observed).precision
        variance, pull = 0.0, np.zeros(family.main(fitted.eta).shape)
        for _ in range(self._replicates):
            values = term(y := family.sample(rng, fitted.eta, fitted.aux, precision))
            variance += values @ values / self._replicates
            pull += values * fitted.score(y) / self._replicates
        score, information, _ = self._information(extra)
        root = whitener(information * fitted.dispersion)
        pulls = fitted.rows.sum(lambda block: self._columns(block, extra).transpose_times(pull[..., span(block)]))
        shared = pulls.ravel() @ root
        return term(observed.y).sum() - shared @ (score @ root), max(variance - shared @ shared, variance / 100)

    @property
    def _replicates(self) -> int:
        return min(-(-SIMULATED_VALUES // self.count), MAX_REPLICATES)

    def _excess_spread(self, y: Array) -> Array:
        return self.fitted.chi_squares(y) / self.fitted.dispersion - len(self.predictor)

    def dispersion(self, rng: np.random.Generator) -> Outcome:
        """Pearson's χ² over its degrees of freedom, whose variance small counts make far greater than a χ²'s."""
        size, fitted = self.predictor.size, self.fitted
        if (freedom := size - self.spent) < 1:
            return Outcome()
        if fitted.observed.censoring is not None:
            # Censored rows have no Pearson residuals, and their quantile residuals are standard normal.
            squares = float(squared_norms(self.residuals))
            tails = (tail(freedom, squares) for tail in (special.chdtr, special.chdtrc))
            return Outcome(squares / freedom, 2 * min(tails), max(squares / freedom, freedom / squares) - 1)
        excess, variance = self._moment(self._excess_spread, rng)
        shape = freedom * size / variance
        tails = (tail(shape, shape * max(size + excess, 0) / freedom) for tail in (special.gammainc, special.gammaincc))
        ratio = fitted.chi_squares(fitted.observed.y).sum() / fitted.dispersion / freedom
        return Outcome(ratio, 2 * min(tails), max(ratio, 1 / ratio) - 1)

    def _zero_chances(self, eta: Array, aux: Array) -> Array:
        return self.fitted.family.cdf(replace(self.fitted.observed, y=np.zeros(self.count)), eta, aux)

    @cached_property
    def zero_counts(self) -> tuple[int, float]:
        """Seen and expected."""
        return int((self.fitted.observed.y == 0).sum()), float(
            self._zero_chances(self.fitted.eta, self.fitted.aux).sum()
        )

    def zeros(self, rng: np.random.Generator, *, spread_is_fitted: bool) -> Outcome:
        """Zeros seen over zeros expected. A fitted φ or θ moves the latter, and Pearson's χ² tells by how much."""
        fitted, family, (seen, expected) = self.fitted, self.fitted.family, self.zero_counts
        chances, exchange = self._zero_chances(fitted.eta, fitted.aux), 0.0
        if spread_is_fitted:
            moved = family.widened(fitted.eta, fitted.aux, AUX_STEP)
            before, after = (
                family.variance_at(e, a) * family.dispersion(a) for e, a in ((fitted.eta, fitted.aux), moved)
            )
            exchange = (self._zero_chances(*moved).sum() - expected) / max((after / before - 1).sum(), 1e-6)
        excess, variance = self._moment(lambda y: (y == 0) - chances - exchange * self._excess_spread(y), rng)
        p_value = special.chdtrc(1, (excess - exchange * self.spent) ** 2 / max(variance, 1e-300))
        if expected < 5 or expected * self._replicates < 100:  # too few for a normal approximation, or to simulate
            tails = special.pdtr(seen, expected), special.pdtrc(seen - 1, expected) if seen else 1.0
            p_value = min(2 * min(tails), 1.0)
        rarer = max(min(expected, self.count - expected), 1.0)
        return Outcome(seen / max(expected, 1e-300), p_value, abs(seen - expected) / rarer)
