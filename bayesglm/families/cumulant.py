"""A cumulant written in PyTensor: its value and derivatives on arrays, and the canonical link that it implies."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesglm.errors import BayesGLMError
from bayesglm.families.links import Link
from bayesglm.numerics import Array


class Expression:
    """An element-wise PyTensor graph, callable on arrays and on other graphs."""

    def __init__(self, inputs: list[Any], output: Any) -> None:
        self.inputs, self.output = inputs, output

    def symbolic(self, *arguments: Any) -> Any:
        from pytensor.graph import vectorize_graph

        return vectorize_graph(self.output, dict(zip(self.inputs, arguments, strict=True)))

    def derivative(self) -> "Expression":
        import pytensor

        return Expression(self.inputs, pytensor.grad(self.output, self.inputs[0], disconnected_inputs="ignore"))

    def __call__(self, *arguments: ArrayLike) -> Array:
        # Walking the graph with NumPy's own functions needs no compiler, and is safe in threads.
        arrays = [np.asarray(argument, dtype=float) for argument in arguments]
        values = dict(zip(self.inputs, arrays, strict=True))

        def value(variable: Any) -> Any:
            if variable not in values:
                node = variable.owner
                values[variable] = variable.data if node is None else _elementwise(node)(*map(value, node.inputs))
            return values[variable]

        with np.errstate(all="ignore"):
            return value(self.output) + np.zeros(np.broadcast_shapes(*(array.shape for array in arrays)))


def _elementwise(node: Any) -> Callable[..., Any]:
    import scipy.special

    operation = getattr(node.op, "scalar_op", None)
    if operation is None:
        raise BayesGLMError(f"A family's b and c must be element-wise, and '{node.op}' is not.")
    simple = {"Second": lambda _, value: value, "Cast": lambda value: value, "Identity": lambda value: value}
    if type(operation).__name__ in simple:
        return simple[type(operation).__name__]
    name, arity, _ = getattr(operation, "nfunc_spec", None) or (None, 0, 0)
    if name is None or arity != len(node.inputs):
        return np.vectorize(operation.impl, otypes=[float])
    return getattr(scipy.special if name.startswith("scipy.special.") else np, name.rpartition(".")[2])


@dataclass(frozen=True, repr=False)
class Canonical(Link):
    """η = θ: the inverse of b′."""

    cumulant: Expression
    unitless = False

    @cached_property
    def derivatives(self) -> list[Expression]:
        found = [self.cumulant]
        for _ in range(3):
            found.append(found[-1].derivative())
        return found

    @cached_property
    def grid(self) -> tuple[Array, Array]:
        """Values of θ across the cumulant's domain, and the means there."""
        sizes = np.geomspace(1e-30, 1e30, 600)
        theta = np.concatenate([-sizes[::-1], [0], sizes])
        mu = self.mean(theta)
        usable = np.isfinite(mu) & (self.slope(theta) > 0)
        if usable.sum() < 2:
            raise BayesGLMError("A cumulant must be convex, but b″(θ) is nowhere positive.")
        return theta[usable], mu[usable]

    def predictor(self, mu: Array) -> Array:
        theta, means = self.grid
        cell = np.clip(np.searchsorted(means, mu), 1, len(theta) - 1)
        low, high = theta[cell - 1], theta[cell]
        for _ in range(52):
            middle = (low + high) / 2
            below = self.mean(middle) < mu
            low, high = np.where(below, middle, low), np.where(below, high, middle)
        return (low + high) / 2

    def mean(self, eta: Array) -> Array:
        return np.where(np.isnan(self.cumulant(eta)), np.nan, self.derivatives[1](eta))

    def symbolic_mean(self, eta: Any, math: Any) -> Any:
        return self.derivatives[1].symbolic(eta)

    def slope(self, eta: Array) -> Array:
        return self.derivatives[2](eta)

    def log_slope(self, eta: Array) -> Array:
        return np.log(self.slope(eta))

    def bend(self, eta: Array) -> Array:
        return self.derivatives[3](eta) / self.slope(eta)
