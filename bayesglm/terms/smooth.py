"""Smooths as the algorithms see them: coefficients whose normal prior has a diagonal precision, Σ penalties / sd²."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from bayesglm.design.layout import Curve
from bayesglm.numerics import Array


@dataclass(frozen=True)
class Smooths:
    places: Array
    """In x."""
    penalties: Array
    """(sds, places)."""

    @staticmethod
    def of(curves: Sequence[Curve], places: Array) -> Smooths:
        """`places` has each of the model's coefficients' place in x."""
        own = [curve for curve in curves if not curve.term.monotone]
        columns = np.array([column for curve in own for column in curve.columns], np.intp)
        return Smooths(places[columns], linalg.block_diag(np.zeros((0, 0)), *(curve.penalties for curve in own)))

    def sds(self, choleskys: Sequence[Array]) -> Array:
        """They follow the group terms' factors, as factors of one entry."""
        return np.array([each[0, 0] for each in choleskys[len(choleskys) - len(self.penalties) :]])

    def precisions(self, sds: Array) -> Array:
        return sds**-2.0 @ self.penalties

    def slopes(self, sds: Array, squares: Array, variances: Array) -> tuple[Array, Array]:
        """The marginal likelihood's, in each sd, and the degrees of freedom that each governs."""
        precisions = self.precisions(sds)
        shares, freedom = self.penalties / sds[:, None] ** 2 / precisions, 1 - precisions * variances
        return shares @ (precisions * squares - freedom) / sds, shares @ freedom
