"""Terms that are more than columns, and so stand alone: smooths, monotone effects and serial correlation."""

import ast
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from bayesglm.errors import BayesGLMError
from bayesglm.formula.expression import Evaluator, Expression, callee
from bayesglm.formula.smooths import SMOOTHS, Smooth
from bayesglm.formula.tokens import Tokens, closing, spelt, split

type Term = tuple[Expression, ...]

MONOTONE, SERIAL = "mo", "ar1"
WITH_OWN_PRIOR = (*SMOOTHS, MONOTONE)


@dataclass(frozen=True)
class SmoothTerm:
    """One whose coefficients have a prior of their own."""

    name: str
    basis: Expression
    """The call without its `by`."""
    arguments: tuple[Expression, ...]
    by: Expression | None
    lines: tuple[Term, ...] = ()
    """The ordinary terms that it adds to the formula, and that are reported as a part of it."""

    @property
    def monotone(self) -> bool:
        return callee(self.basis.node) == MONOTONE

    @property
    def call(self) -> ast.Call:
        assert isinstance(self.basis.node, ast.Call)
        return self.basis.node

    @property
    def factors(self) -> Term:
        return (self.basis, *filter(None, [self.by]))


@dataclass(frozen=True)
class SerialTerm:
    name: str
    time: Expression
    by: Expression | None

    @property
    def factors(self) -> Term:
        return (self.time, *filter(None, [self.by]))


def is_call_of(tokens: Tokens, names: Collection[str], functions: Collection[str]) -> bool:
    """A user's own function keeps its name."""
    named = tokens[0] in names and tokens[0] not in functions
    return named and tokens[1:2] == ["("] and closing(tokens, 1) == len(tokens) - 1


def parse_smooth(tokens: Tokens, expression: Callable[[Tokens], Expression]) -> SmoothTerm:
    parts = [part for _, part in split(tokens[2:-1], {","}) if part]
    by = [part for part in parts if part[:2] == ["by", "="]]
    arguments = tuple(expression(part) for part in parts if part[1:2] != ["="])
    if not arguments or not all(argument.variables for argument in arguments):
        raise BayesGLMError(f"'{spelt(tokens)}' takes columns first, and then options by name, as in s(x, k=20).")
    if tokens[0] == MONOTONE and len(parts) > 1:
        raise BayesGLMError(f"'{spelt(tokens)}' takes one column, and no options.")
    whole, kept = expression(tokens), [token for part in parts if part not in by for token in (*part, ",")]
    found = SmoothTerm(
        whole.name, expression([*tokens[:2], *kept, ")"]), arguments, expression(by[0][2:]) if by else None
    )
    if len({*arguments, *found.factors}) < len(arguments) + len(found.factors):
        raise BayesGLMError(f"'{whole.name}' names a column twice.")
    return found


def parse_serial(tokens: Tokens, expression: Callable[[Tokens], Expression]) -> SerialTerm:
    time, *rest = (part for _, part in split(tokens[2:-1], {","}))
    by = rest[0][2:] if rest and rest[0][:2] == ["by", "="] else rest[0] if rest else None
    if (
        not time
        or "=" in time[1:2]
        or len(rest) > 1
        or by == []
        or "=" in (by or [])[1:2]
        or len(split(time, {"|"})) > 1
    ):
        raise BayesGLMError(f"Write ar1(time), or ar1(time, by=g) for several series, not '{spelt(tokens)}'.")
    when, series = expression(time), by and expression(by)
    name = f"{SERIAL}({when.written}{f', by={series.written}' if series else ''})"
    return SerialTerm(name, when, series or None)


def require_alone(factors: Sequence[Expression], functions: Collection[str]) -> None:
    for call in (call for factor in factors for call in factor.calls()):
        if (name := callee(call)) in WITH_OWN_PRIOR and name not in functions:
            advice = " For an interaction, write s(x, by=g) or te(x, z)." * (name in SMOOTHS)
            raise BayesGLMError(f"'{ast.unparse(call)}' must be a term of its own, added to the others.{advice}")


def with_lines(
    terms: list[Term], smooths: Sequence[SmoothTerm], grouping: Collection[Expression]
) -> tuple[list[Term], tuple[SmoothTerm, ...]]:
    """Each smooth adds the straight lines that the formula lacks, and its `by`, since it is centred.

    So `x + s(x)`, `s(x) + s(x, by=g)` and `s(x) + te(x, z)` are all identified.
    """
    terms, written, found = list(terms), {factor for term in terms for factor in term}, {}
    for smooth in sorted(smooths, key=lambda each: (each.by is not None, len(each.arguments))):
        by, known = smooth.factors[1:], set(map(frozenset, terms))
        columns = [argument if argument in written else centred(argument) for argument in smooth.arguments]
        lines = [(*(columns[k] for k in line), *by) for line in _lines(smooth)]
        found[smooth] = replace(smooth, lines=tuple(line for line in lines if frozenset(line) not in known))
        terms += [by] * (smooth.by not in (None, *grouping) and frozenset(by) not in known) + [*found[smooth].lines]
    return terms, tuple(found[smooth] for smooth in smooths)


def _lines(smooth: SmoothTerm) -> list[tuple[int, ...]]:
    if smooth.monotone:
        return []
    call = smooth.call
    words = [word for word in call.keywords if word.arg == "bs"]
    if any(isinstance(node, ast.Name) and node.id != "c" for word in words for node in ast.walk(word.value)):
        raise BayesGLMError(f"In '{smooth.name}', put bs in quotes, as in bs='cc'.")
    try:
        basis: Smooth = SMOOTHS[str(callee(call))](
            **Evaluator({}, 0, {}, {}, {}).arguments(ast.Call(call.func, [], words))[1]
        )
        return basis.lines(len(smooth.arguments))
    except ValueError as error:
        raise BayesGLMError(f"Cannot build '{smooth.name}': {str(error).rstrip('.')}.") from error


def centred(argument: Expression) -> Expression:
    call = ast.Call(ast.Name("center"), [argument.node or ast.Name(argument.written)], [])
    return Expression(f"linear({argument.written})", call, argument.variables)
