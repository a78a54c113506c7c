"""A PyMC distribution for a family that PyMC has no name for."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayesglm.families.base import Family
from bayesglm.families.observations import Observations
from bayesglm.families.parameter import joined
from bayesglm.numerics import Array

type LogDensity = Callable[[Any, Any, dict[str, Any], Observations], Any]
"""Of the response, η, the family's own parameters, and the rows' trials and weights."""


def custom_distribution(
    pm: Any, family: Family, logp: LogDensity, eta: Any, own: dict[str, Any], observed: Observations
) -> tuple[Any, dict[str, Any]]:
    """What `Family.pymc` returns. Draws come from the family's `sample`."""
    names, once = [parameter.name for parameter in family.parameters], family.once(observed)
    rows = {name: value for name in ("trials", "weights") if (value := getattr(once, name)) is not None}

    def split(values: tuple[Any, ...]) -> tuple[dict[str, Any], Observations]:
        given = dict(zip([*names, *rows], values, strict=True))
        return {name: given[name] for name in names}, Observations(np.zeros(0), *map(given.get, ("trials", "weights")))

    def random(eta: Array, *values: Array, rng: np.random.Generator, size: Any = None) -> Array:
        shape = size or np.shape(eta)
        parameters, each = split(tuple(np.broadcast_to(value, shape) for value in values))
        aux = joined([parameter.aux(parameters[parameter.name]) for parameter in family.parameters])
        draws = family.sample(rng, np.broadcast_to(eta, shape), aux, each.precision)
        return draws if each.trials is None else np.round(draws * each.trials)

    def distribution(name: str, eta: Any, values: list[Any], **options: Any) -> Any:
        return pm.CustomDist(
            name,
            eta,
            *values,
            logp=lambda y, eta, *values: logp(y, eta, *split(values)),
            random=random,
            dtype="int64" if family.discrete else "float64",
            class_name=family.name.title().replace("_", ""),
            **options,
        )

    return distribution, {"eta": eta, "values": [*(own[name] for name in names), *rows.values()]}


def log_density_of(pm: Any, family: Family, y: Any, eta: Any, own: dict[str, Any], observed: Observations) -> Any:
    """By the family's PyMC distribution."""
    distribution, arguments = family.pymc(pm, eta, own, observed)
    if hasattr(distribution, "dist"):
        return pm.logp(distribution.dist(**arguments), y)
    with pm.Model(model=None):  # a function can only make a named variable
        return pm.logp(distribution("base", **arguments), y)
