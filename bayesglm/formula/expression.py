"""The arithmetic inside a formula. It is parsed as Python but never run as Python, so no formula can run code."""

import ast
import operator
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayesglm.arguments import require_arguments
from bayesglm.data.columns import Column, Labels, as_labels, as_numbers, kind_of, spelling
from bayesglm.errors import BayesGLMError, listing, suggestion
from bayesglm.formula.functions import (
    CONSTANTS,
    FACTOR_FUNCTIONS,
    FUNCTIONS,
    NEAREST,
    TAKE_LABELS,
    Columns,
    call_users_function,
)
from bayesglm.formula.responses import RESPONSE_FORMS, Limits
from bayesglm.formula.smooths import SMOOTHS
from bayesglm.formula.tokens import Tokens, is_name, quoted, spelt
from bayesglm.formula.transforms import TRANSFORMS, Scale, Transform
from bayesglm.numerics import Array

# As `and` and `or`, R's & and | bind more loosely than comparisons, as they do in R.
R_SPELLINGS = {"^": "**", "&": "and", "&&": "and", "|": "or", "||": "or", "!": "not", "~": "not"}
R_SPELLINGS |= {"%in%": "in", "%%": "%", "%/%": "//"}
ARITHMETIC = {"+", "-", "*", "/", "**", "//", "%", "not", *R_SPELLINGS}
KEYWORDS = {"and", "or", "not", "in"}
OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide, ast.Pow: operator.pow,
    ast.Mod: np.mod, ast.FloorDiv: np.floor_divide, ast.USub: np.negative, ast.UAdd: np.positive,
    ast.Not: np.logical_not, ast.And: np.logical_and, ast.Or: np.logical_or, ast.Eq: operator.eq,
    ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge,
}  # fmt: skip
ALLOWED = (ast.Name, ast.Constant, ast.Call, ast.keyword, ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.List)
ALLOWED += (ast.Tuple, ast.Load, ast.In, ast.NotIn, *OPERATORS)  # type: ignore[assignment]
SUMMARIES = {"mean", "std", "sd", "var", "sum", "min", "max", "median", "quantile", "rank", "cumsum", "len", "lag"}
LEARNED: dict[str, Callable[..., Transform]] = {**SMOOTHS, **TRANSFORMS}
MAX_TOKENS = 400
MAX_OPERATORS = 100
"""In one expression, which is evaluated by recursion."""


@dataclass(frozen=True)
class Expression:
    name: str
    """As coefficients spell it."""
    node: ast.expr | None = field(default=None, compare=False)
    """None for a bare column."""
    variables: tuple[str, ...] = field(default=(), compare=False)

    @property
    def written(self) -> str:
        """As it would be written inside a call."""
        return quoted(self.variables[0]) if self.node is None else self.name

    @property
    def column(self) -> str | None:
        """The column, if this is one as it stands or declared a factor, as `C(g)` is."""
        node = self.node
        while isinstance(node, ast.Call) and callee(node) in FACTOR_FUNCTIONS and node.args:
            node = node.args[0]
        return self.variables[0] if node is None else node.id.strip("`") if isinstance(node, ast.Name) else None

    def calls(self) -> Iterator[ast.Call]:
        return (node for node in ast.walk(self.node) if isinstance(node, ast.Call)) if self.node else iter(())


def column_expression(name: str) -> Expression:
    # A column that is itself called Intercept must not merge with the intercept.
    return Expression("`Intercept`" if name == "Intercept" else name, None, (name,))


def callee(node: ast.AST | None) -> str | None:
    return node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else None


def parse_expression(tokens: Tokens, columns: Collection[str], functions: Collection[str]) -> Expression:
    if not tokens:
        raise BayesGLMError("The formula has an offset() with nothing in it.")
    if len(tokens) == 1 and is_name(tokens[0]):
        return column_expression(tokens[0].strip("`"))
    if len(tokens) > MAX_TOKENS or sum(token in ARITHMETIC for token in tokens) > MAX_OPERATORS:
        raise BayesGLMError(f"The term '{spelt(tokens)}' is too long. Compute it as a column first.")
    # Aliases let any column name through Python's parser: `class`, `Sepal.Length`, `cost $`.
    aliases, source, variables = dict[str, str](), [], []
    for token, following in zip(tokens, [*tokens[1:], ""], strict=True):
        if not is_name(token) or (token in KEYWORDS and token not in columns):
            source.append(R_SPELLINGS.get(token, token))
        elif following == "=":
            source.append(token.replace(".", "_"))
        else:
            name = token.strip("`")
            source.append(f"_{len(aliases)}")
            aliases[source[-1]] = quoted(name) if token[0] == "`" else name
            if following == "(":
                _require_function(name, functions, spelt(tokens))
            elif name in columns or name not in CONSTANTS:
                variables.append(name)
    try:
        node = ast.parse(" ".join(source), mode="eval").body
    except (SyntaxError, ValueError) as error:
        raise BayesGLMError(
            f"Cannot read '{spelt(tokens)}' in the formula. Put odd column names in `back-ticks`."
        ) from error
    for part in ast.walk(node):
        if not isinstance(part, ALLOWED) or (isinstance(part, ast.Call) and callee(part) not in aliases):
            raise BayesGLMError(
                f"'{spelt(tokens)}' is not allowed: a formula holds only names, literals, arithmetic, comparisons "
                "and calls of known functions. Pass your own through functions={...}."
            )
    for part in ast.walk(node):
        if isinstance(part, ast.Name):
            part.id = aliases.get(part.id, part.id)
    return Expression(ast.unparse(node), node, tuple(dict.fromkeys(variables)))


def _require_function(name: str, functions: Collection[str], term: str) -> None:
    if name in functions or name in FUNCTIONS or name in LEARNED or name in RESPONSE_FORMS:
        return
    if name.rpartition(".")[2] in SUMMARIES:
        raise BayesGLMError(
            f"'{term}' depends on other rows, so it would change meaning on new data. "
            "Use center(x) or scale(x), which remember the training data, or compute it as a column first."
        )
    if name in ("offset", "ar1"):
        raise BayesGLMError(f"{name}() must be a term of its own, added to the others, not part of '{term}'.")
    advice = NEAREST.get(name) or suggestion(name, [*functions, *LEARNED, *FUNCTIONS, *RESPONSE_FORMS])
    raise BayesGLMError(
        f"Unknown function '{name}' in '{term}'. {advice} In Python, pass your own as functions={{'{name}': ...}}."
    )


@dataclass
class Evaluator:
    """Evaluates expressions over the complete rows of one table."""

    columns: Mapping[str, Column]
    rows: int
    constants: Mapping[str, Any]
    functions: Mapping[str, Callable[..., Any]]
    states: Mapping[str, dict[str, Any]]
    """What each transform learned from the training data, by the text of its call."""
    _memo: dict[str, Any] = field(default_factory=dict)

    def factor(self, expression: Expression) -> Column | Columns:
        """A finite value for each row."""
        if expression.node is None:
            return self.columns[expression.variables[0]]
        if expression.name not in self._memo:
            value = self.value(expression.node)
            if isinstance(value, np.generic | float) and not isinstance(value, str):
                value = np.full(self.rows, value)
            values = value.values if isinstance(value, Columns) else value.codes if isinstance(value, Labels) else value
            if not isinstance(values, np.ndarray) or values.shape[-1:] != (self.rows,):
                raise BayesGLMError(f"The term '{expression.name}' does not give one value for each row.")
            self._memo[expression.name] = value
            require_finite(expression.name, values)
        return self._memo[expression.name]

    def limits(self, call: ast.Call) -> Limits:
        """Of a response that is written as one of `RESPONSE_FORMS`."""
        if any(word.arg == "type" for word in call.keywords):
            raise BayesGLMError(
                "Surv() takes no type=. For left censoring write censored(y, lower=), and for intervals "
                "interval(low, high)."
            )
        keywords = {str(word.arg): self.numbers(word.value) for word in call.keywords}
        try:
            found = _called(call, RESPONSE_FORMS[str(callee(call))], list(map(self.numbers, call.args)), keywords)
        except BayesGLMError:
            raise
        except ValueError as error:
            raise BayesGLMError(f"In '{ast.unparse(call)}', {error}") from None
        if np.shape(found.high) != (self.rows,) and np.shape(found.low) != (self.rows,):
            raise BayesGLMError(f"The response '{ast.unparse(call)}' does not give one value for each row.")
        return found

    def value(self, node: ast.expr) -> Any:
        from formulaic.errors import FormulaicError

        try:
            with np.errstate(all="ignore"):
                return self._value(node)
        except BayesGLMError:
            raise
        except (TypeError, ValueError, LookupError, AttributeError, ArithmeticError, FormulaicError) as error:
            raise BayesGLMError(f"Cannot evaluate '{ast.unparse(node)}': {error}") from error

    def numbers(self, node: ast.expr) -> Any:
        value = self.value(node)
        if isinstance(value, np.ndarray | Labels):
            return as_numbers(ast.unparse(node).strip("`"), value)
        if isinstance(value, Columns):
            raise BayesGLMError(f"'{ast.unparse(node)}' is several columns, where one is needed. Make it a term alone.")
        if not isinstance(value, int | float | np.number | np.bool_):
            raise BayesGLMError(f"'{ast.unparse(node)}' is used as a number, but is not one.")
        return np.float64(str(value) if type(value) is int else value)  # too long an integer becomes infinite

    def defined(self, node: ast.expr) -> Any:
        """Numbers that are about to become truth values, which would hide a NaN."""
        return require_finite(ast.unparse(node), self.numbers(node), allow_infinite=True)

    def arguments(self, call: ast.Call, skip: int = 0) -> tuple[list[Any], dict[str, Any]]:
        keywords = {str(keyword.arg): self.value(keyword.value) for keyword in call.keywords}
        return [self.value(argument) for argument in call.args[skip:]], keywords

    def transform(self, call: ast.Call) -> Transform:
        name = str(callee(call)).strip("`")
        arguments, keywords = self.arguments(call, skip=len(call.args) if name in SMOOTHS else 1)
        if any(isinstance(argument, np.ndarray | Labels) for argument in arguments):
            raise BayesGLMError(f"'{ast.unparse(call)}' takes one column. Write a term for each, joined by + or *.")
        return _called(call, LEARNED[name], arguments, keywords)

    def transform_input(self, call: ast.Call) -> Columns:
        """One column, which has no field, unless the transform scales each of several. A smooth's are one array."""
        if callee(call) in SMOOTHS:
            return Columns(np.array([[self._smoothed(call, argument) for argument in call.args]]), ())
        given = self.value(call.args[0]) if call.args else None
        if isinstance(given, np.ndarray | Labels):
            given = Columns(np.atleast_2d(as_numbers(ast.unparse(call.args[0]).strip("`"), given)), ())
        if not isinstance(given, Columns) or (given.fields and not isinstance(self.transform(call), Scale)):
            raise BayesGLMError(f"The first argument of '{ast.unparse(call)}' must be a column.")
        require_finite(ast.unparse(call.args[0]), given.values)
        return given

    def _smoothed(self, call: ast.Call, argument: ast.expr) -> Array:
        try:
            values = self.numbers(argument) + np.zeros(self.rows)
        except BayesGLMError as error:
            raise BayesGLMError(f"In '{ast.unparse(call)}': {error}") from None
        return require_finite(ast.unparse(argument), values)

    def _transformed(self, call: ast.Call) -> Array | Columns:
        transform, given, state = self.transform(call), self.transform_input(call), self.states[ast.unparse(call)]
        if not given.fields:
            return transform.apply(given.values[0], state)
        columns = [transform.apply(*pair) for pair in zip(given.values, state["columns"], strict=True)]
        return Columns(np.array(columns), given.fields)

    def _value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=value):
                return value
            case ast.Name(id=name):
                name = name.strip("`")
                return self.columns[name] if name in self.columns else (CONSTANTS | dict(self.constants))[name]
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return [self.value(item) for item in items]
            case ast.UnaryOp(op=op, operand=operand):
                return OPERATORS[type(op)]((self.defined if isinstance(op, ast.Not) else self.numbers)(operand))
            case ast.BinOp(left=left, op=op, right=right):
                return OPERATORS[type(op)](self.numbers(left), self.numbers(right))
            case ast.BoolOp(op=op, values=operands):
                return OPERATORS[type(op)].reduce(np.broadcast_arrays(*map(self.defined, operands)))  # type: ignore
            case ast.Compare(left=left, ops=ops, comparators=rights):
                pairs = zip([left, *rights], ops, rights, strict=False)
                return np.logical_and.reduce([self._compare(*pair) for pair in pairs])
        assert isinstance(node, ast.Call)
        return self._call(node)

    def _call(self, call: ast.Call) -> Any:
        name = str(callee(call)).strip("`")
        if name in self.functions:
            return call_users_function(ast.unparse(call), self.functions[name], *self.arguments(call))
        if name in LEARNED:
            return self._transformed(call)
        if name in RESPONSE_FORMS:
            raise BayesGLMError(f"'{ast.unparse(call)}' can only be the whole response. Put any function inside it.")
        if name in TAKE_LABELS:
            arguments, keywords = self.arguments(call)
            if name != "I" and arguments and isinstance(arguments[0], np.ndarray):
                require_finite(ast.unparse(call.args[0]), arguments[0], allow_infinite=True)
            result = _called(call, FUNCTIONS[name], arguments, keywords)
        else:
            numbers = [self.numbers(argument) for argument in call.args]
            keywords = {str(word.arg): self.numbers(word.value) for word in call.keywords}
            result = _called(call, FUNCTIONS[name], numbers, keywords)
            if result.dtype == bool and not name.startswith("np.is"):
                require_finite(ast.unparse(call), np.broadcast_arrays(*numbers), allow_infinite=True)
        if name == "cbind":
            return Columns(result, tuple(ast.unparse(argument).strip("`") for argument in call.args))
        return result

    def _compare(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> Any:
        first, second = self.value(left), self.value(right)
        if isinstance(op, ast.In | ast.NotIn):
            items = second if isinstance(second, list) else [second]
            if not all(np.isscalar(item) for item in items):
                raise BayesGLMError(f"'in' needs a list of values, such as ['a', 'b'], not '{ast.unparse(right)}'.")
            if not isinstance(first, Labels):
                self.defined(left)
            labels = as_labels(first)
            found = (labels.positions_in(tuple(items)) >= 0)[labels.codes]
            return found if isinstance(op, ast.In) else ~found
        compare = OPERATORS[type(op)]
        if isinstance(second, Labels | np.ndarray) and isinstance(first, str):
            return _compare_with_text(ast.unparse(right), second, lambda a, b: compare(b, a), first, op)
        if isinstance(first, Labels | np.ndarray) and isinstance(second, str):
            return _compare_with_text(ast.unparse(left), first, compare, second, op)
        if isinstance(first, Labels) and isinstance(second, Labels) and isinstance(op, ast.Eq | ast.NotEq):
            return compare(first.positions_in(second.levels)[first.codes], second.codes)
        return compare(self.defined(left), self.defined(right))


def _called(call: ast.Call, function: Callable[..., Any], arguments: list[Any], keywords: dict[str, Any]) -> Any:
    try:
        require_arguments(str(callee(call)), function, arguments, keywords)
    except BayesGLMError as error:
        raise BayesGLMError(f"Cannot evaluate '{ast.unparse(call)}': {error}") from None
    return function(*arguments, **keywords)


def _compare_with_text(name: str, column: Column, compare: Callable[..., Any], text: str, op: ast.cmpop) -> Array:
    if not isinstance(column, Labels):
        if kind_of(column) != "dates":
            raise BayesGLMError(f"'{name}' holds numbers, so it cannot be compared with the text '{text}'.")
        return compare(column, np.datetime64(text))
    if isinstance(op, ast.Eq | ast.NotEq):
        return np.array([compare(spelling(level), text) for level in column.levels], bool)[column.codes]
    if not column.ordered or text not in column.levels:
        raise BayesGLMError(f"To compare '{name}' with '{text}' by size, make it an ordered factor with that level.")
    return compare(column.codes, column.levels.index(text))


def require_finite(name: str, values: Any, *, allow_infinite: bool = False) -> Any:
    if np.asarray(values).dtype.kind == "f":
        invalid = np.isnan(values) if allow_infinite else ~(np.abs(values) < 1e150)
        if invalid.any():
            rows = int(np.atleast_2d(invalid).any(axis=0).sum())
            raise BayesGLMError(
                f"'{name}' is {listing(np.unique(np.asarray(values)[invalid]), 2)} in {rows:,} of the rows. "
                "Leave those rows out, or change the term" + (" (log1p allows zeros)." if "log(" in name else ".")
            )
    return values
