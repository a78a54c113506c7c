"""A family's own parameter, such as sigma or nu."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from bayesglm.families.links import LOG, Link
from bayesglm.numerics import Array
from bayesglm.priors.distributions import Distribution, HalfCauchy

ROOT_DISPERSION = "root_dispersion"
EVEN_ODDS = HalfCauchy(1)
"""On odds, it is nearly uniform on their probability: the density stays between 0.64 and 1.27."""


@dataclass(frozen=True)
class Parameter:
    """One of a family's own parameters, such as a scale. It is a constant unless it is given a formula.

    Algorithms hold it as aux = link(value) / `power`.

    Parameters
    ----------
    name
        As it appears in `params`, and on the left of its formula.
    link
        The log, by default.
    prior, typical
        Its default prior, and a starting value.
    dispersion, power
        Whether it is φ to that power, for a φ proportional to the variance.

    Examples
    --------
    >>> scale = bg.families.Parameter("scale", power=0.5, dispersion=True)
    """

    name: str
    link: Link = LOG
    """The log for a positive parameter, and the logit for a probability, whose priors are then on its odds."""
    prior: Distribution | None = None
    """The default. Without one it is exponential, with the mean that `Family.root_dispersion_scale` gives."""
    _: KW_ONLY
    typical: float = 1.0
    """Where a search starts, and the centre of the default prior on its formula's intercept."""
    width: float = 2.5
    """The sd of that prior."""
    power: float = 1.0
    least: float = 0.0
    """What is added to the inverse link."""
    dispersion: bool = False
    """Whether aux is log φ, for a φ that is proportional to the variance and that weights divide."""
    prior_on_root: bool = False
    """Whether the default prior is on √exp(aux), which puts mass near the family's limiting case."""
    limit: str = ""
    """The family that this one becomes as aux falls without bound, as when theta grows or zi vanishes."""
    spike: str = ""
    """What to say if aux falls without bound, where the likelihood then grows without bound too."""
    takes_formula: bool = True
    may_vanish: bool = True
    """Whether exp(aux) may be estimated near zero, where a normal approximation to aux itself would be absurd."""
    reported: bool = True

    @property
    def is_chance(self) -> bool:
        return self.link != LOG and not self.least

    def value(self, aux: Array) -> Array:
        found = self.link.mean(self.power * aux)
        return found + self.least if self.least else found

    def aux(self, value: Array | float) -> Array:
        return self.link(value - self.least) / self.power

    def around(self, value: float, reach: Array) -> Array:
        """The ends of a Wald interval, which is symmetric on the link's scale."""
        centre = self.power * self.aux(value)
        return self.value((centre + reach / self.link.slope(centre)) / self.power)

    @property
    def start(self) -> float:
        return float(self.aux(self.typical))

    def prior_variable(self, *, default: bool) -> tuple[str, float]:
        """What a prior is placed on: its name, and the power of exp(aux) that it is."""
        if default and self.prior_on_root:
            return ROOT_DISPERSION, 0.5
        return self.name if self.link == LOG else f"{self.name}_odds", self.power

    def prior_label(self, *, default: bool) -> str:
        name = self.prior_variable(default=default)[0]
        return name if name != ROOT_DISPERSION else f"{'1/' * (self.power < 0)}√{self.name}"

    def from_power(self, variable: Any, power: float) -> Any:
        """Its value, from exp(aux) to that power, in NumPy or PyTensor."""
        positive = variable if power == self.power else variable ** (self.power / power)
        return positive if self.link == LOG else self.least + positive / (1 + positive)


PHI = Parameter("phi", dispersion=True, prior_on_root=True)


def by_parameter(aux: Array, count: int) -> list[Array]:
    """Each parameter's part of aux, shaped to broadcast over rows."""
    if not count:
        return []
    # One that is the same in every row may be costly to evaluate in each, as in log Γ(nu).
    return [part[..., :1] if (part == part[..., :1]).all() else part for part in np.split(aux, count, axis=-1)]


def joined(parts: list[Array]) -> Array:
    """The inverse of `by_parameter`."""
    return parts[0] if len(parts) == 1 else np.concatenate(np.broadcast_arrays(*parts), axis=-1)


def of_rows(aux: Array, count: int, rows: Array) -> Array:
    """For some of the rows, whether or not it differs by row."""
    if aux.shape[-1] == count:
        return aux
    return aux.reshape(*aux.shape[:-1], count, -1)[..., rows].reshape(*aux.shape[:-1], -1)
