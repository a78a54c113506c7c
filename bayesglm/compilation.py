"""How loops are compiled. Importing this file imports Numba."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import event
from numba.extending import intrinsic

from bayesglm.runtime import display


class _Announcer(event.Listener):
    """Tells the progress bar. Loading from the cache raises neither event."""

    def on_start(self, _: Any) -> None:
        display.compiling += 1

    def on_end(self, _: Any) -> None:
        display.compiling -= 1


for _kind in ("numba:compile", "numba:run_pass"):  # a cfunc raises only the second
    event.register(_kind, _Announcer())


def compiler(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """A decorator: `numba.njit` with these options, free of the GIL, and cached on disk wherever that is possible."""

    def compiled(function: Callable[..., Any]) -> Any:
        try:
            return numba.njit(cache=True, nogil=True, **options)(function)
        except RuntimeError:  # Numba found no folder that it can write to, as in a read-only install.
            return numba.njit(nogil=True, **options)(function)

    return compiled


REORDERED = {"reassoc", "contract", "nsz", "arcp"}
"""Lets sums use vector instructions, while NaN and infinity keep their meaning."""

loop = compiler(error_model="numpy", fastmath=REORDERED, _nrt=False, no_cfunc_wrapper=True)
"""For a function that allocates nothing. Without reference counts, a call that takes many arrays costs nothing."""

expanded = compiler(inline="always")
"""For a part of a `loop` that calls a large function, which LLVM would otherwise optimise once more."""

_DOUBLES = types.CPointer(types.float64)
ROW_KERNEL = types.float64(*[_DOUBLES] * 4, *[types.int64] * 4)
"""The one signature that `call` knows."""


@cache
def address_of(function: Callable[..., float]) -> int:
    """Compiles a `ROW_KERNEL` apart from its callers, which then need no compiling for each."""
    try:
        found = numba.cfunc(ROW_KERNEL, cache=True, error_model="numpy", fastmath=REORDERED)(function)
    except RuntimeError:
        found = numba.cfunc(ROW_KERNEL, error_model="numpy", fastmath=REORDERED)(function)
    _kept.append(found)
    return int(found.address or 0)


_kept: list[Any] = []


def _call(_: Any, address: Any, a: Any, b: Any, c: Any, d: Any, i: Any, j: Any, k: Any, flag: Any) -> Any:
    """Calls the `ROW_KERNEL` at an address, on four contiguous arrays and four whole numbers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        arrays = zip(signature.args[1:5], arguments[1:5], strict=True)
        values = [*(context.make_array(kind)(context, builder, array).data for kind, array in arrays), *arguments[5:]]
        kind = ir.FunctionType(ir.DoubleType(), [value.type for value in values])
        return builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), values)

    return types.float64(types.int64, a, b, c, d, *[types.int64] * 4), generate


call: Any = intrinsic(_call)


# LLVM turns a loop into vector instructions only if it calls nothing, so these replace the C library's functions.
# They are right to a few units in the last place, as long as their sums are not reordered.
inlined = compiler(error_model="numpy", fastmath={"contract"}, forceinline=True)
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
_ATANH_SERIES = tuple(2 / power for power in range(19, 0, -2))


@inlined
def exp(x: float) -> float:
    """Of x held within ±700."""
    x = -700.0 if x < -700 else 700.0 if x > 700 else x
    twos = np.floor(x * (1 / math.log(2)) + 0.5)
    rest, total = x - twos * 0.693147180369123816490 - twos * 1.90821492927058770002e-10, 0.0
    for coefficient in _EXP_SERIES:
        total = total * rest + coefficient
    return total * np.int64((np.int64(np.int32(twos)) + 1023) << 52).view(np.float64)


@inlined
def log(x: float) -> float:
    """Of a positive, finite x."""
    bits = np.float64(x).view(np.int64)
    twos = (bits - 0x3FE6A09E667F3BCD) >> 52  # leaves a factor between √½ and √2
    rest = np.int64(bits - (twos << 52)).view(np.float64)
    ratio, total = (rest - 1) / (rest + 1), 0.0
    for coefficient in _ATANH_SERIES:
        total = total * ratio * ratio + coefficient
    return ratio * total + np.float64(np.int32(twos)) * math.log(2)


@inlined
def log1p(x: float) -> float:
    rounded = 1 + x
    return log(rounded) + (x - (rounded - 1)) / rounded
