"""The scales on which two averages are compared. On each, the comparison is a difference of some link of them."""

from dataclasses import dataclass

import numpy as np

from bayesglm.errors import BayesGLMError, suggestion
from bayesglm.families.links import IDENTITY, LOG, LOGIT, Link
from bayesglm.numerics import Array
from bayesglm.results.quantities import MeanResponse

SCALES = ("difference", "ratio", "odds_ratio", "link")


@dataclass(frozen=True)
class Scale:
    """Its methods take what `Averager.evaluate` gives: draws, or an estimate followed by its derivatives."""

    name: str
    link: Link
    sampled: bool
    is_ratio: bool = False
    """Whether a difference is reported as its exponential."""

    @staticmethod
    def of(name: str, quantity: MeanResponse, *, sampled: bool) -> Scale:
        if not isinstance(name, str) or name not in SCALES:
            raise BayesGLMError(f"{name!r} is not a scale. {suggestion(name, SCALES)}")
        if name == "difference":
            return Scale("difference", IDENTITY, sampled)
        if name == "ratio":
            return Scale("ratio", LOG, sampled, is_ratio=True)
        if name == "odds_ratio":
            if not quantity.is_probability:
                raise BayesGLMError("scale='odds_ratio' needs an outcome that is a probability. Use scale='ratio'.")
            return Scale("odds ratio", LOGIT, sampled, is_ratio=True)
        if (link := quantity.link) is None:
            raise BayesGLMError(
                "scale='link' needs a single mean that the link applies to. Use outcome='linear_predictor' for the "
                "effect on η, or another scale."
            )
        return Scale(f"difference on the {link.name} scale", link, sampled)

    def transformed(self, average: Array) -> Array:
        if self.sampled:
            return self.link(average)
        eta = self.link(average[:1])
        return np.vstack([eta, average[1:] / self.link.slope(eta)])

    def slope(self, average: Array, slope: Array) -> Array:
        """Of the link of an average, from the average's own slope."""
        if self.sampled:
            return slope / self.link.slope(self.link(average))
        eta = self.link(average[:1])
        rate, step = self.link.slope(eta), 1e-5 * np.maximum(np.abs(eta), 1e-3)
        bend = (self.link.slope(eta + step) - self.link.slope(eta - step)) / (2 * step)
        return np.vstack([slope[:1] / rate, slope[1:] / rate - slope[:1] * bend / rate**3 * average[1:]])

    def require_valid(self, average: Array, what: str) -> Array:
        values = average if self.sampled else average[:1]
        if (invalid := np.isfinite(values) & ~np.isfinite(self.link(values))).any():
            need = "between 0 and 1" if self.link.is_cdf else "positive"
            found = f"is not in {invalid.any(axis=1).mean():.2%} of the draws" if self.sampled else "is not"
            raise BayesGLMError(
                f"The {self.name} needs means that are {need}, but the mean {what} {found}. Use scale='difference'."
            )
        return average
