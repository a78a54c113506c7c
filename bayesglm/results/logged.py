"""The way back from a response such as log(y) to y."""

import ast
from dataclasses import dataclass

import numpy as np

from bayesglm.errors import BayesGLMError
from bayesglm.families import Family
from bayesglm.formula.expression import callee
from bayesglm.model.model import Model
from bayesglm.numerics import Array

LOG_OF_BASE = {"log": 1.0, "log1p": 1.0, "log2": np.log(2), "log10": np.log(10)}


@dataclass(frozen=True)
class LoggedResponse:
    """y = exp(factor × t) − shift, where the modelled t is normal."""

    family: Family
    name: str
    factor: float
    shift: float

    @staticmethod
    def of(model: Model) -> LoggedResponse:
        response, family = model.schema.formula.response, model.family
        function = (callee(response.node) or "").strip("`").rpartition(".")[2]
        match response.node:
            case ast.Call(args=[ast.Name()], keywords=[]):
                shift = 0.0
            case ast.Call(
                args=[
                    ast.BinOp(ast.Name(), ast.Add(), ast.Constant(int() | float() as shift))
                    | ast.BinOp(ast.Constant(int() | float() as shift), ast.Add(), ast.Name())
                ],
                keywords=[],
            ):
                pass
            case _:
                function = ""
        if function not in LOG_OF_BASE or function in model.schema.functions:
            raise BayesGLMError(
                "outcome='original' undoes the logarithm in a response such as log(y), log10(y) or log(y + 1), "
                f"but the response is '{response.name}'."
            )
        if not family.without_formulas.quadratic:
            raise BayesGLMError(
                f"outcome='original' needs normal errors on the scale of '{response.name}', which the {family.name} "
                f"family with the {family.link.name} link does not have."
            )
        return LoggedResponse(family, response.variables[0], LOG_OF_BASE[function], shift + (function == "log1p"))

    def original(self, t: Array) -> Array:
        return np.exp(self.factor * t) - self.shift

    def logged(self, y: Array) -> Array:
        """−∞ at and below the least value that y can have."""
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(y + self.shift, 0)) / self.factor

    def mean(self, eta: Array, aux: Array, weights: Array | None = None) -> Array:
        """Of y, as (draws, rows). Without the variance's term it would be the median."""
        variance = self.family.variance_at(eta, aux) if self.family.modelled else self.family.dispersion(aux)
        variance = variance / (1.0 if weights is None else weights)
        return self.original(self.family.main(eta) + self.factor * variance / 2)
