"""Rows of different exposures, put on one footing so that they can be drawn together."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesglm.families.links import CLOGLOG, LOG
from bayesglm.numerics import Array
from bayesglm.plots.decoration import setting
from bayesglm.plots.observed import Scene
from bayesglm.results.cases import subset
from bayesglm.results.predictors import posterior_mean


@dataclass(frozen=True)
class Exposure:
    """The exponential of the offset, under a link that makes it multiply a mean or a hazard."""

    scene: Scene
    columns: tuple[str, ...] = ()
    """Those that make the offset. There are none if it is no exposure, or if the plot varies it."""
    held: float = 0.0
    """The offset of the curve."""

    @staticmethod
    def of(scene: Scene, varied: dict[str, Any]) -> Exposure:
        schema = scene.fit.model.schema
        columns = tuple(schema.columns_of(list(schema.formula.offsets)))
        if not columns or scene.fit.family.link not in (LOG, CLOGLOG) or not varied.keys().isdisjoint(columns):
            return Exposure(scene)
        return Exposure(scene, columns, np.asarray(scene.rows(varied).encoded.offset).item())

    @property
    def _as_rates(self) -> bool:
        """A probability is not proportional to its exposure, and one that the user has chosen is the unit wanted."""
        return not self.scene.fit.family.levels and not set(self.columns) <= set(self.scene.at)

    @property
    def divisor(self) -> float:
        """From the held exposure to the one that is drawn."""
        return float(np.exp(self.held)) if self._as_rates else 1.0

    @property
    def _offsets(self) -> Array:
        return np.asarray(self.scene.data.rows.encoded.offset)

    @property
    def shortness(self) -> float:
        """A short exposure, over the average one."""
        if not self.columns:
            return 1.0
        exposures = np.exp(self._offsets)
        return float(np.quantile(exposures, 0.1) / np.average(exposures, weights=self.scene.weights))

    def own_and_held_means(self, rows: Array) -> list[Array]:
        """Of some rows at their own exposures, and at the held one."""
        fit, own = self.scene.fit, subset(self.scene.data.rows, rows)
        held = replace(own, encoded=replace(own.encoded, offset=np.full(len(rows), self.held)))
        return [posterior_mean(fit.family, fit.estimate.parameters.average(), each) for each in (own, held)]

    @property
    def unit(self) -> str:
        """For the response's axis."""
        if not self._as_rates:
            return ""
        name, *others = self.columns
        is_plain = not others and np.allclose(np.exp(self._offsets), self.scene.values(name).astype(float))
        return f" per unit of {name if is_plain else 'exposure'}"

    def note(self, *, wide: bool) -> str:
        if not self.columns or (self._as_rates and not wide):
            return ""
        held = ", ".join(setting(name, self.scene.typical(name)) for name in self.columns)
        return f"The wide band is for {held}." if self._as_rates else f"The points and the curve are for {held}."
