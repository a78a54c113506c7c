"""Robust and clustered covariances of the MLE, as R's sandwich package defines them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from bayesglm.arguments import CheckedArguments
from bayesglm.data.columns import as_labels
from bayesglm.data.hints import Hint
from bayesglm.data.table import Frame, as_pandas, read_extra
from bayesglm.design.rows import Block, Rows
from bayesglm.errors import BayesGLMError, listing
from bayesglm.families import Family
from bayesglm.inference.estimate import Estimate
from bayesglm.inference.leverage import ONE, row_leverage, unscaled_root
from bayesglm.inference.optimize.newton import inverse_root
from bayesglm.inference.problem import Problem
from bayesglm.model.kernel import DIFFERENCE, shaped
from bayesglm.numerics import Array, scaled

LEVERAGE_POWERS = {"HC0": 0.0, "HC1": 0.0, "HC2": 0.5, "HC3": 1.0}
"""Each row's score is divided by 1 − leverage to this power."""


@dataclass(frozen=True, eq=False)
class Clustered(CheckedArguments):
    """For `covariance=`: standard errors that allow any correlation among the rows of a cluster.

    Parameters
    ----------
    column
        A column's name, or an array or Series with a label for each row.

    Examples
    --------
    >>> pupils = bg.datasets.schools()
    >>> robust = bg.fit("score ~ homework", pupils, method="mle", covariance=bg.Clustered("school"))
    """

    column: Any = None

    def __post_init__(self) -> None:
        if self.column is None:
            raise BayesGLMError("Clustered() needs the column that holds the clusters, as in Clustered('school').")


def with_robust_covariance(problem: Problem, estimate: Estimate, covariance: str | Clustered, data: Any) -> Estimate:
    if not isinstance(covariance, Clustered) and not (isinstance(covariance, str) and covariance in LEVERAGE_POWERS):
        raise BayesGLMError(
            f"covariance must be one of {listing(LEVERAGE_POWERS)}, or Clustered(column), not {covariance!r}."
        )
    assert estimate.root is not None
    scores, rows, total = _Scores.of(problem, estimate), problem.design.rows, problem.baseline.total
    size, count = len(scores.bread), None
    if total <= size:
        raise BayesGLMError(f"A robust covariance needs more rows than coefficients ({size}). Use fewer terms.")
    if isinstance(covariance, Clustered):
        codes, count = _clusters(covariance.column, data, problem.design.frame)
        # R corrects for the coefficients only in a linear model.
        correction = count / (count - 1) * ((total - 1) / (total - size) if problem.family.quadratic else 1)
        by = f" by '{covariance.column}'" if isinstance(covariance.column, str) else ""
        meat, name = correction * scores.clustered(rows, codes, count), f"clustered{by}, {count:,} clusters"
    else:
        correction = total / (total - size) if covariance == "HC1" else 1
        meat, name = correction * scores.independent(rows, covariance), covariance
    variances, directions = np.linalg.eigh(meat)
    root = scores.bread @ directions * np.sqrt(np.maximum(variances, 0))
    coef = rows.basis.to_coef(shaped(problem.family, root[: scores.coef.size].T))
    root = np.vstack([coef.reshape(size, -1).T, root[scores.coef.size :]])
    # A dispersion or θ keeps the model's own standard error.
    root = linalg.block_diag(root, np.diag(np.linalg.norm(estimate.root[size:], axis=1)))
    return replace(estimate, root=root, covariance=name, clusters=count)


@dataclass(frozen=True)
class _Scores:
    """Each row's score, in the coordinates that `bread` whitens, where sums of squares keep their digits."""

    family: Family
    coef: Array
    aux: Array
    bread: Array

    @staticmethod
    def of(problem: Problem, estimate: Estimate) -> _Scores:
        rows, point = problem.design.rows, estimate.parameters
        coef, aux = rows.basis.from_coef(point.coef[0]), point.aux[0]
        if problem.family.linear_in_weights:
            return _Scores(problem.family, coef, aux, unscaled_root(problem.family, rows, coef, aux))
        # The observed information of every parameter, since a sandwich does not assume that they are orthogonal.
        return _Scores(problem.family, coef, aux, inverse_root(problem.likelihood.curvature(np.append(coef, aux))[2]))

    def _of_block(self, block: Block) -> tuple[Array, Array]:
        """The scores of one occurrence, as (directions, rows), and the leverages."""
        family, eta, aux = self.family, block.predictor(self.coef), self.aux
        moves = block.without_offsets().predictor(shaped(family, self.bread[: self.coef.size].T))
        once = replace(block.observed, frequency=None)
        scores = moves * family.weighted_score(once, eta, aux)
        scores = scores.sum(axis=1) if eta.ndim > 1 else scores
        if len(self.bread) > self.coef.size:
            steps = DIFFERENCE * np.eye(len(aux))
            etas = np.broadcast_to(eta, (len(aux), *eta.shape))
            above, below = (family.weighted_kernel(once, etas, aux + step) for step in (steps, -steps))
            scores += self.bread[self.coef.size :].T @ (above - below) / (2 * DIFFERENCE)
        return scores, row_leverage(family, block, eta, aux, moves)

    def independent(self, rows: Rows, kind: str) -> Array:
        power = LEVERAGE_POWERS[kind]

        def meat(block: Block) -> tuple[Array, int]:
            scores, leverage = self._of_block(block)
            scores *= np.sqrt(scaled((1 - leverage) ** (-2 * power), block.observed.frequency))
            return scores @ scores.T, int((leverage > ONE).sum())

        total, alone = rows.sum(meat, len(self.bread))
        if power and alone:
            raise BayesGLMError(
                f"{kind} is undefined where a row sets a coefficient alone, as the only row of a level does: the "
                f"leverage is 1 in {alone:,} of the rows. Merge or drop such levels, or use covariance='HC1'."
            )
        return total

    def clustered(self, rows: Rows, codes: Array, count: int) -> Array:
        def scores(block: Block) -> Array:
            return scaled(self._of_block(block)[0], block.observed.frequency)

        totals, start = np.zeros((count, len(self.bread))), 0
        for part in rows.map(scores, len(self.bread)):
            present, places = np.unique(codes[start : (start := start + part.shape[1])], return_inverse=True)
            totals[present] += sparse.csr_array((np.ones(len(places)), (places, np.arange(len(places))))) @ part.T
        return totals.T @ totals


def _clusters(column: Any, data: Any, frame: Frame | None) -> tuple[Array, int]:
    """The cluster of each row used, numbered from 0, and how many there are."""
    if frame is None:
        raise BayesGLMError("Clustered needs the rows in memory, not in a Dask frame. Pass data.compute(), or use HC3.")
    name = f"'{column}'" if isinstance(column, str) else "Clustered's labels"
    if isinstance(column, str) and column in frame.columns:
        values, missing = frame.columns[column], None
    else:
        kept = slice(None) if frame.kept is None else frame.kept
        values, missing = read_extra(_table_with(column, data, frame), "clusters", column)
        values, missing = values[kept], None if missing is None else missing[kept]
    if missing is not None and missing.any():
        raise BayesGLMError(f"{missing.sum():,} of the rows used have no cluster in {name}. Fill them in or drop them.")
    present, codes = np.unique(as_labels(values).codes, return_inverse=True)
    if len(present) < 2:
        raise BayesGLMError(f"Clustered needs at least two clusters, but every row has the same value in {name}.")
    return codes, len(present)


def _table_with(column: Any, data: Any, frame: Frame) -> pd.DataFrame:
    if not isinstance(column, str):
        return pd.DataFrame(index=frame.index)
    if data is None:
        raise BayesGLMError(f"No table was given to find '{column}' in. Pass its values: Clustered({column}).")
    return as_pandas(data, lambda header: {column: Hint(identifier=True)} if column in header else header)
