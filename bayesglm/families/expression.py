"""An element-wise PyTensor graph that a user wrote: its value on arrays, its derivative, and its formula."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayesglm.errors import BayesGLMError
from bayesglm.numerics import Array, log1mexp, softplus

OPERATIONS: dict[str, Callable[..., Any]] = {
    "Second": lambda _, value: value,
    "Cast": lambda value: value,
    "Identity": lambda value: value,
    "Add": lambda *terms: reduce(np.add, terms),
    "Mul": lambda *factors: reduce(np.multiply, factors),
    "Softplus": softplus,
    "Log1mexp": log1mexp,
}
"""Those that PyTensor names no NumPy function for."""

SUM, PRODUCT, POWER, ATOM = range(4)
NOTATION = {
    # The template, how tightly it binds, and how tightly each argument must bind to go without brackets.
    "Add": ("{} + {}", SUM, (SUM, SUM)),
    "Sub": ("{} - {}", SUM, (SUM, PRODUCT)),
    "Neg": ("-{}", SUM, (PRODUCT,)),
    "Mul": (r"{} \cdot {}", PRODUCT, (PRODUCT, PRODUCT)),
    "TrueDiv": (r"\frac{{{}}}{{{}}}", POWER, (SUM, SUM)),
    "Pow": ("{}^{{{}}}", POWER, (ATOM, SUM)),
    "Exp": ("e^{{{}}}", POWER, (SUM,)),
    "Sqrt": (r"\sqrt{{{}}}", ATOM, (SUM,)),
    "Log1p": (r"\log\left(1 + {}\right)", POWER, (PRODUCT,)),
    "GammaLn": (r"\log\Gamma\left({}\right)", POWER, (SUM,)),
    "GT": ("{} > {}", SUM, (SUM, SUM)),
    "LT": ("{} < {}", SUM, (SUM, SUM)),
}


class Expression:
    """Callable on arrays, and with `symbolic` on other graphs."""

    def __init__(self, inputs: list[Any], output: Any) -> None:
        self.inputs, self.output = inputs, output

    def symbolic(self, *arguments: Any) -> Any:
        from pytensor.graph import vectorize_graph

        return vectorize_graph(self.output, dict(zip(self.inputs, arguments, strict=True)))

    def derivative(self) -> Expression:
        import pytensor

        return Expression(self.inputs, pytensor.grad(self.output, self.inputs[0], disconnected_inputs="ignore"))

    def __call__(self, *arguments: ArrayLike) -> Array:
        # Walking the graph with NumPy's own functions needs no compiler, and is safe in threads.
        arrays = [np.asarray(argument, dtype=float) for argument in arguments]
        with np.errstate(all="ignore"):
            value = _evaluate(self.output, dict(zip(self.inputs, arrays, strict=True)))
        return value + np.zeros(np.broadcast_shapes(*(array.shape for array in arrays)))

    @property
    def latex(self) -> str:
        return _latex(self.output, SUM)


def _evaluate(variable: Any, values: dict[Any, Any]) -> Any:
    if variable not in values:
        if (node := variable.owner) is None:
            # PyTensor stores 2 as an int8, whose logarithm NumPy would take in half precision.
            values[variable] = np.float64(variable.data)
        else:
            values[variable] = _function(node)(*(_evaluate(argument, values) for argument in node.inputs))
    return values[variable]


def _function(node: Any) -> Callable[..., Any]:
    operation = getattr(node.op, "scalar_op", None)
    if operation is None:
        raise BayesGLMError(f"A family's b and c must be element-wise, and '{node.op}' is not.")
    if type(operation).__name__ in OPERATIONS:
        return OPERATIONS[type(operation).__name__]
    name, arity, _ = getattr(operation, "nfunc_spec", None) or (None, 0, 0)
    if name is None or arity != len(node.inputs):
        return np.vectorize(operation.impl, otypes=[float])
    return getattr(special if name.startswith("scipy.special.") else np, name.rpartition(".")[2])


def _latex(variable: Any, needed: int) -> str:
    if (node := variable.owner) is None:
        text = variable.name or f"{float(variable.data):.6g}".replace("inf", r"\infty")
        binds = SUM if text.startswith("-") else ATOM
    elif (name := type(node.op.scalar_op).__name__) == "Cast":
        return _latex(node.inputs[0], needed)
    elif name in NOTATION and len(NOTATION[name][2]) == len(node.inputs):
        template, binds, needs = NOTATION[name]
        text = template.format(*map(_latex, node.inputs, needs, strict=False))
    else:
        arguments = ", ".join(_latex(argument, SUM) for argument in node.inputs)
        text, binds = rf"\operatorname{{{name.lower()}}}\left({arguments}\right)", POWER
    return text if binds >= needed else rf"\left({text}\right)"
