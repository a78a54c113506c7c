"""The bases of penalised smooths: a file for each, and a line here."""

from collections.abc import Callable
from typing import Any

from bayesglm.errors import listing
from bayesglm.formula.smooths.base import Smooth, Spline
from bayesglm.formula.smooths.cyclic import Cyclic
from bayesglm.formula.smooths.tensor import Tensor
from bayesglm.formula.smooths.thin_plate import ThinPlate

BASES: dict[str, type[Spline]] = {"tp": ThinPlate, "cr": ThinPlate, "cc": Cyclic}
"""By `bs`. In one column, a thin plate spline is a natural cubic one."""


def basis_named(bs: Any) -> type[Spline]:
    if not isinstance(bs, str) or bs not in BASES:
        advice = " For a random effect, write (1|g)." * (bs == "re")
        raise ValueError(f"bs must be one of {listing(BASES)}, not {bs!r}.{advice}")
    return BASES[bs]


def s(*, k: Any = None, bs: Any = "tp", period: Any = None) -> Smooth:
    return basis_named(bs)(k, period)


def te(*, k: Any = None, bs: Any = "tp", period: Any = None) -> Smooth:
    return Tensor(k, period, tuple(map(basis_named, bs if isinstance(bs, list) else [bs])))


SMOOTHS: dict[str, Callable[..., Smooth]] = {"s": s, "te": te}
