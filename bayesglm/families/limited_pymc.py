"""A censored or truncated response in PyMC, from the density and the tails of PyMC's own distribution.

`pm.Censored` has no intervals, and it and `pm.Truncated` take most upper tails as 1 − cdf, which is zero far out.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesglm.errors import BayesGLMError
from bayesglm.families.base import Family
from bayesglm.families.observations import Observations, Ranges


def limited_distribution(
    family: Family, distribution: Any, arguments: dict[str, Any], observed: Observations
) -> Callable[..., Any]:
    """To be called as a distribution is, with the variable's name."""
    base, count = family.unlimited, len(observed.y)
    tensors = {name: value for name, value in arguments.items() if isinstance(value, pt.TensorVariable | np.ndarray)}
    no_cdf = BayesGLMError(
        f"PyMC has no cdf for the {base.name} family, and so no model of it with censoring or truncation. "
        "fit() needs none, unless sampler='nuts'."
    )
    if not hasattr(distribution, "dist"):  # a custom one, which has only a density and draws
        raise no_cdf
    fixed = {name: value for name, value in arguments.items() if name not in tensors}

    def of_rows(values: tuple[Any, ...], rows: Any) -> dict[str, Any]:
        by_row = (value[rows] if value.ndim == 1 and not value.type.broadcastable[0] else value for value in values)
        return fixed | dict(zip(tensors, by_row, strict=True))

    def tail(values: tuple[Any, ...], rows: Any, ends: Observations, upper: bool) -> Any:
        try:
            return base.symbolic_log_tail(pm, distribution, of_rows(values, rows), ends.y, upper=upper)
        except NotImplementedError:
            raise no_cdf from None

    def log_probability(values: tuple[Any, ...], ranges: Ranges) -> Any:
        found = pt.zeros(count)
        for rows, ends, upper in ranges.tails:
            found = found[rows].set(tail(values, rows, ends, upper))
        for rows, low, high in ranges.intervals:
            above, below = tail(values, rows, low, True), tail(values, rows, high, False)
            smaller = pt.switch(above < below, tail(values, rows, high, True), tail(values, rows, low, False))
            larger = pt.switch(above < below, above, below)
            found = found[rows].set(larger + pt.log1mexp(smaller - larger))
        return found

    def logp(y: Any, *values: Any) -> Any:
        rows = observed.exact_rows[0]
        found = pt.zeros(count) if observed.censoring is None else log_probability(values, observed.censored_ranges)
        if observed.exact.any():
            found = found[rows].set(pm.logp(distribution.dist(**of_rows(values, rows)), y[rows]))
        return found if observed.truncation is None else found - log_probability(values, observed.truncated_ranges)

    def draws(*given: Any) -> Any:
        *values, size = given
        whole = distribution.dist(**of_rows(tuple(values), slice(None)), size=size)
        if not family.truncated or observed.truncation is None:
            return whole
        low, high = observed.truncation
        ends = [None if np.isinf(end).all() else end for end in (low + family.discrete, high)]
        return pm.Truncated.dist(whole, *ends, size=size)

    def variable(name: str, **options: Any) -> Any:
        dtype = "int64" if family.discrete else "floatX"
        return pm.CustomDist(name, *tensors.values(), dist=draws, logp=logp, dtype=dtype, **options)

    return variable
