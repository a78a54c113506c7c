"""What serial correlation adds to the slopes of the marginal likelihood."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayesglm.inference.optimize.marginal.gaussian import Gaussian
from bayesglm.numerics import Array

DIFFERENCE = 1e-5


@dataclass(frozen=True)
class SerialSlopes:
    """The mode and its covariance are held, and `lean` and `shift` allow for the mode's move, in v and in η."""

    gaussian: Gaussian
    choleskys: list[Array]
    v: Array
    lean: Array
    eta: Array
    aux: Array
    shift: Array
    precision: float
    with_x: bool

    @property
    def _joint(self) -> Any:
        return self.gaussian.joint

    @property
    def _h(self) -> float:
        return float(self.choleskys[len(self._joint.groups)][0, 0])

    @cached_property
    def _covariances(self) -> Any:
        latent, gaussian = self._joint.correlation.timeline.latent, self.gaussian
        return (gaussian.link_covariances if latent else gaussian.row_covariances)(with_x=self.with_x)

    def _of_couplings(self, joint: Any) -> tuple[float, float]:
        """Their part of the effects' squares, and of the trace."""
        along, across = joint.couplings()
        trace = along @ self._covariances[0] + 2 * across @ self._covariances[1]
        return (self.v + 2 * self.lean) @ (joint.times_prior(self.v) - self.v), trace

    def _value(self, h: float) -> float:
        joint, eta, aux = self._joint.moved(h), self.eta, self.aux
        if joint.correlation.timeline.latent:
            return joint.log_normaliser - sum(self._of_couplings(joint)) / 2
        rows = joint.kernel(eta, aux).sum() + np.vdot(joint.score(eta, aux), self.shift)
        return joint.log_normaliser + self.precision * (
            rows - np.vdot(self._covariances, joint.information(eta, aux)) / 2
        )

    def slope(self) -> Array:
        return np.array([[self._value(self._h + DIFFERENCE) - self._value(self._h - DIFFERENCE)]]) / (2 * DIFFERENCE)

    def added_to_the_latent(self, slopes: list[Array], freedom: list[Array]) -> tuple[list[Array], list[Array]]:
        """Those of the first term's sd, which were taken as if its effects were independent."""
        if not self._joint.correlation.timeline.latent:
            return slopes, freedom
        squares, trace = self._of_couplings(self._joint)
        return [slopes[0] + (squares + trace) / self.choleskys[0], *slopes[1:]], [freedom[0] - trace, *freedom[1:]]

    def freedom(self, of_terms: list[Array]) -> Array:
        """Roughly the information about h."""
        term = self._joint.correlation
        return (of_terms[0] if term.timeline.latent else np.array([term.levels])) / np.cosh(self._h) ** 2
