"""A group term as the algorithms see it: on centred and scaled columns, where its covariance is well conditioned."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesglm.design.rows import Membership
from bayesglm.design.schema import Group
from bayesglm.numerics import Array, lower_factor
from bayesglm.priors.compiled import encoded
from bayesglm.priors.distributions import Distribution
from bayesglm.terms.covariance import log_sd_prior, pull_back, set_cholesky

FAR_ORIGIN = 3.0
"""In a column's sds. A prior's own origin is kept up to this far off, since its funnel then lies along an axis."""


@dataclass(frozen=True)
class GroupTerm:
    """Each of its levels has `size` effects: one for each column, in each of the predictors that it enters."""

    name: str
    codes: Array
    levels: int
    loadings: Array
    """(size, predictors, rows): what each effect of a row's level adds to the row's predictors."""
    correlated: bool
    to_reported: Array
    """From these effects to those of the formula's columns."""
    to_prior: Array
    """From these effects to those whose sds have the `priors`."""
    priors: Array

    @staticmethod
    def of(
        group: Group,
        members: Membership,
        predictors: Array,
        priors: tuple[Distribution, ...] | None,
        origin: Array | None,
    ) -> GroupTerm:
        """`predictors` has an indicator row for each that it enters. The priors hold at the columns' `origin`."""
        columns, centre = members.columns, np.zeros(len(members.columns))
        origin = centre if origin is None else origin
        if group.correlated and group.layout.intercept:
            mean = columns.mean(axis=1)
            centre = np.where(
                (priors is None) | (np.abs(mean - origin) > FAR_ORIGIN * columns.std(axis=1)), mean, origin
            )
            centre[0] = 0
        columns = columns - centre[:, None]
        scale = np.sqrt(np.einsum("ij,ij->i", columns, columns) / columns.shape[1])
        scale[scale == 0] = 1

        def moved_to(point: Array) -> Array:
            change = np.diag(1 / scale)
            change[0] += (point - centre) / scale
            return np.kron(np.eye(len(predictors)), change)

        loadings = (predictors[:, None, :, None] * (columns / scale[:, None])[:, None]).reshape(
            -1, predictors.shape[1], columns.shape[1]
        )
        correlated, rows = group.correlated and len(loadings) > 1, encoded(*(priors or [None] * len(loadings)))
        return GroupTerm(
            group.name,
            members.codes,
            len(group.levels),
            loadings,
            correlated,
            moved_to(0 * origin),
            moved_to(origin),
            rows,
        )

    @staticmethod
    def of_sd(name: str, count: int, prior: Distribution | None) -> GroupTerm:
        """One sd, for so many coefficients that are held elsewhere."""
        return GroupTerm(name, np.zeros(0), count, np.zeros((1, 0, 0)), False, np.eye(1), np.eye(1), encoded(prior))

    @property
    def size(self) -> int:
        return len(self.loadings)

    @property
    def sds(self) -> int:
        return self.size

    @cached_property
    def entries(self) -> tuple[Array, Array]:
        """The rows and columns of its Cholesky factor's free entries, the diagonal first."""
        diagonal, (rows, columns) = np.arange(self.size), np.tril_indices(self.size * self.correlated, -1)
        return np.append(diagonal, rows), np.append(diagonal, columns)

    @property
    def count(self) -> int:
        """Of its variance parameters."""
        return len(self.entries[0])

    def cholesky(self, h: Array) -> Array:
        set_cholesky(h, found := np.empty((self.size, self.size)))
        return found

    def choleskys(self, h: Array) -> Array:
        """`cholesky`, for a batch."""
        rows = np.tile(np.eye(self.size), (len(h), 1, 1))
        rows[:, self.entries[0][self.size :], self.entries[1][self.size :]] = np.sinh(h[:, self.size :])
        return rows * (np.exp(h[:, : self.size]) / np.linalg.norm(rows, axis=2))[..., None]

    def in_logs(self, h: Array, slopes: Array, *, with_prior: bool) -> tuple[float, Array]:
        """The log prior of h, and the gradient in h of that plus a function with these `slopes` in the factor."""
        cholesky, gradient, slopes = np.empty_like(slopes), np.empty(len(h)), slopes.copy()
        value, weight = set_cholesky(h, cholesky), float(with_prior)
        value += log_sd_prior(cholesky, self.to_prior, self.priors, float(self.size * self.correlated), weight, slopes)
        pull_back(h, cholesky, slopes, weight, gradient)
        return value if with_prior else 0.0, gradient

    def log_prior(self, cholesky: Array) -> tuple[float, Array]:
        """Of the sds and correlations themselves, with its slopes in the factor."""
        slopes = np.zeros_like(cholesky)
        return log_sd_prior(cholesky, self.to_prior, self.priors, 0.0, 1.0, slopes), slopes

    def reported_cholesky(self, choleskys: Array) -> Array:
        return lower_factor(self.to_reported @ choleskys)
