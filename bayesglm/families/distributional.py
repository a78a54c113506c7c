"""Any family, with formulas for some of its own parameters."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from bayesglm.errors import BayesGLMError, listing
from bayesglm.families.base import STEP, Family, of_base
from bayesglm.families.observations import Observations
from bayesglm.families.parameter import Parameter, joined
from bayesglm.numerics import Array, scaled


def with_formulas(family: Family, names: Sequence[str]) -> Family:
    known = [own.name for own in family.parameters if own.takes_formula]
    for name in (name for name in names if name not in known):
        has = f"It has {listing(known)}." if known else "It has none that can take a formula."
        raise BayesGLMError(
            f"There is a formula for '{name}', which is not a parameter of the {family.name} family. {has} "
            "The response's formula comes first, as in 'y ~ x; sigma ~ x'."
        )
    if not names:
        return family
    return Distributional(
        family, tuple(names), chosen_link=family.link, levels=family.levels, trials_in_weights=family.trials_in_weights
    )


@dataclass(frozen=True, repr=False)
class Distributional(Family):
    """η is (..., predictors, rows): the main formula's, then each of `names` on its link's scale."""

    base: Family
    names: tuple[str, ...]

    name = of_base("name")
    support = of_base("support")
    links = of_base("links")
    limits = of_base("limits")
    settings = of_base("settings")
    has_trials = of_base("has_trials")
    takes_exposure = of_base("takes_exposure")
    weights_repeat = of_base("weights_repeat")
    mean_is_location = of_base("mean_is_location")
    observe = of_base("observe")
    unlimited = of_base("unlimited")
    follow_up = of_base("follow_up")
    censored_rows = of_base("censored_rows")
    truncated = of_base("truncated")
    greatest = of_base("greatest")
    derived_parameters = of_base("derived_parameters")
    parameters = property(lambda self: tuple(own for own in self.base.parameters if own.name not in self.names))

    @cached_property
    def modelled(self) -> tuple[Parameter, ...]:
        return tuple(own for name in self.names for own in self.base.parameters if own.name == name)

    @property
    def without_formulas(self) -> Family:
        return self.base

    @property
    def additive_noise(self) -> bool:
        return self.base.additive_noise and self.names == ("sigma",)

    def for_rows(self, observed: Observations) -> Self:
        return replace(self, base=self.base.for_rows(observed)) if self.truncated else self

    def main(self, values: Array) -> Array:
        return values[..., 0, :]

    def _for_base(self, eta: Array, aux: Array) -> tuple[Array, Array]:
        parts = {own.name: eta[..., k + 1, :] / own.power for k, own in enumerate(self.modelled)}
        parts |= {own.name: aux[..., k : k + 1] for k, own in enumerate(self.parameters)}
        return self.main(eta), joined([parts[own.name] for own in self.base.parameters])

    def widened(self, eta: Array, aux: Array, step: float) -> tuple[Array, Array]:
        return eta + step * np.array([0, *(own.power for own in self.modelled)])[:, None], aux + step

    def row_parameters(self, eta: Array, aux: Array) -> dict[str, Array]:
        return self.base.row_parameters(*self._for_base(eta, aux))

    def log_density(self, observed: Observations, eta: Array, aux: Array) -> Array:
        return self.base.log_density(observed, *self._for_base(eta, aux))

    def kernel_sum(self, observed: Observations, eta: Array, aux: Array) -> Array:
        # The kernel of a family that is linear in its weights is only a part of its density.
        total = self.base.density_sum if self.base.linear_in_weights else self.base.kernel_sum
        return total(observed, *self._for_base(eta, aux))

    def slopes(self, observed: Observations, eta: Array, aux: Array) -> list[Array]:
        first, *rest = self.base.slopes(observed, *self._for_base(eta, aux))
        found = dict(zip(self.base.parameters, rest, strict=True))
        of_eta = np.stack([first, *(found[own] / own.power for own in self.modelled)], axis=-2)
        return [of_eta, *(found[own] for own in self.parameters)]

    def predictor_slope(self, observed: Observations, eta: Array, aux: Array) -> Array:
        return self.slopes(observed, eta, aux)[0]

    def weighted_information(self, observed: Observations, eta: Array, aux: Array, *, expected: bool = False) -> Array:
        """The expected information takes the parameters as orthogonal, and each row as saying as much of its own."""
        found, (main, own) = np.zeros((len(eta), *eta.shape)), self._for_base(eta, aux)
        found[0, 0] = self.base.weighted_information(observed, main, own, expected=expected) / self.base.dispersion(own)
        for k, step in enumerate(STEP * np.eye(len(eta))[1:, :, None], 1):
            if expected:
                found[k, k] = scaled(np.ones(len(main)), self.repeats(observed))
                continue
            below, above = (self.weighted_score(observed, eta + sign * step, aux) for sign in (-1, 1))
            found[k] = found[:, k] = (below - above) / (2 * STEP)
        return found

    def main_information(self, observed: Observations, eta: Array, aux: Array) -> Array:
        main, own = self._for_base(eta, aux)
        return self.base.main_information(observed, main, own) / self.base.dispersion(own)

    def deviance(self, observed: Observations, eta: Array, aux: Array) -> Array:
        """Scaled by each row's own φ."""
        main, own = self._for_base(eta, aux)
        return self.base.deviance(observed, main, own) / self.base.dispersion(own)

    def expectation(self, eta: Array, aux: Array) -> Array:
        if self.mean_is_location:
            return self.location(self.main(eta))
        return self.base.expectation(*self._for_base(eta, aux))

    def variance_at(self, eta: Array, aux: Array) -> Array:
        main, own = self._for_base(eta, aux)
        return self.base.variance_at(main, own) * self.base.dispersion(own)

    def row_variance(self, observed: Observations, eta: Array, aux: Array) -> Array:
        main, own = self._for_base(eta, aux)
        return self.base.row_variance(observed, main, own) * self.base.dispersion(own)

    def unexplained(self, observed: Observations, eta: Array, aux: Array) -> Array:
        return self.base.unexplained(observed, *self._for_base(eta, aux))

    def cdf(self, observed: Observations, eta: Array, aux: Array) -> Array:
        return self.base.cdf(observed, *self._for_base(eta, aux))

    def cdf_ends(self, observed: Observations, eta: Array, aux: Array) -> tuple[Array, Array]:
        return self.base.cdf_ends(observed, *self._for_base(eta, aux))

    def sample(self, rng: np.random.Generator, eta: Array, aux: Array, precision: Array | None = None) -> Array:
        return self.base.sample(rng, *self._for_base(eta, aux), precision)

    def pymc(self, pm: Any, eta: Any, own: dict[str, Any], observed: Observations) -> tuple[Any, dict[str, Any]]:
        by_row = {p.name: p.link.symbolic_mean(eta[:, k + 1], pm.math) for k, p in enumerate(self.modelled)}
        return self.base.pymc(pm, eta[:, 0], own | by_row, observed)


@dataclass(frozen=True, repr=False)
class OfParameter(Family):
    """Stands as the family of a parameter's formula, where that is treated as a model of its own."""

    name = "linear predictor"
    support = "real"
