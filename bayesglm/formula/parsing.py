"""A formula's structure. The response, `.`, offsets and group terms are handled here; formulaic expands the rest."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from bayesglm.errors import BayesGLMError, listing
from bayesglm.formula.expression import Expression, column_expression, parse_expression
from bayesglm.formula.special import (
    SERIAL,
    WITH_OWN_PRIOR,
    SerialTerm,
    SmoothTerm,
    Term,
    is_call_of,
    parse_serial,
    parse_smooth,
    require_alone,
    with_lines,
)
from bayesglm.formula.tokens import Tokens, closing, is_name, shortened, spelt, split, tokenize

MAX_TERMS = 20_000
"""From one product or power. Plain sums and `.` may be longer."""
OPERATORS = {"+", "-", "*", ":", "/", "%in%", "(", ")"}


def term_name(term: Term) -> str:
    return ":".join(factor.name for factor in term)


@dataclass(frozen=True)
class Terms:
    intercept: bool
    terms: tuple[Term, ...]
    smooths: tuple[SmoothTerm, ...] = ()

    @cached_property
    def factors(self) -> list[Expression]:
        every = (*self.terms, *(smooth.factors for smooth in self.smooths))
        return list({factor.name: factor for term in every for factor in term}.values())

    @cached_property
    def reported(self) -> tuple[Term, ...]:
        """The terms that are no part of a smooth."""
        lines = {line for smooth in self.smooths for line in smooth.lines}
        return tuple(term for term in self.terms if term not in lines)


@dataclass(frozen=True)
class GroupTerm:
    """`(effects | by)`."""

    effects: Terms
    by: Term
    correlated: bool
    predictor: int = 0
    """Which formula it is in: 0 for the response's."""


@dataclass(frozen=True)
class Formula:
    text: str
    response: Expression
    fixed: Terms
    offsets: tuple[Expression, ...]
    groups: tuple[GroupTerm, ...]
    """Those of the `parameters` too."""
    dot: tuple[str, ...]
    """The columns that `.` stands for."""
    removed: tuple[str, ...]
    """The columns in terms that are subtracted."""
    parameters: tuple[Formula, ...] = ()
    """The formulas of the family's own parameters, each with that parameter as its response."""
    serial: SerialTerm | None = None

    @property
    def parameter_names(self) -> list[str]:
        return [part.response.name for part in self.parameters]

    @cached_property
    def smooths(self) -> list[SmoothTerm]:
        """Those of the `parameters` too."""
        return [smooth for part in (self, *self.parameters) for smooth in part.fixed.smooths]

    @property
    def marginal(self) -> bool:
        """Whether it has terms that only the marginal likelihood, or HMC, can fit."""
        return bool(self.groups or self.smooths or self.serial)

    @cached_property
    def factors(self) -> list[Expression]:
        """Those that become columns, or a parameter's offset."""
        varying = [factor for group in self.groups for factor in group.effects.factors]
        return list(dict.fromkeys([*self.fixed_factors, *varying]))

    @cached_property
    def fixed_factors(self) -> list[Expression]:
        return [*self.fixed.factors, *(f for part in self.parameters for f in (*part.fixed.factors, *part.offsets))]

    @cached_property
    def expressions(self) -> list[Expression]:
        placing = [
            *(factor for group in self.groups for factor in group.by),
            *(self.serial.factors if self.serial else ()),
        ]
        return [self.response, *self.factors, *self.offsets, *placing]

    @cached_property
    def variables(self) -> list[str]:
        return variables_of(self.expressions)


def variables_of(expressions: Sequence[Expression]) -> list[str]:
    return list(dict.fromkeys(name for expression in expressions for name in expression.variables))


def formula_text(formula: Any) -> str:
    """A list of formulas is the same as those joined by semicolons."""
    parts = formula if isinstance(formula, list | tuple) and formula else [formula]
    for part in (part for part in parts if not isinstance(part, str)):
        raise BayesGLMError(f"The first argument is a formula such as 'y ~ x', not a {type(part).__name__}.")
    return "; ".join(parts)


def mentioned(text: str) -> set[str] | None:
    """Every name in the formula, or None if it has a `.`, which may mean any column."""
    tokens = tokenize(text)
    return None if "." in tokens else {token.strip("`") for token in tokens if is_name(token)}


def parse_formula(
    text: str, columns: Sequence[str], functions: Collection[str], reserved: Collection[str] = ()
) -> Formula:
    """`.` is the columns other than the response, offsets, grouping factors and the `reserved` weights."""
    formulas = [split(tokens, {"~"}) for _, tokens in split(tokenize(text), {";"}) if tokens]
    if not formulas or not all(len(sides) == 2 and sides[0][1] and sides[1][1] for sides in formulas):
        raise BayesGLMError(
            f"A formula reads 'response ~ predictors', as in 'y ~ x + z', not '{shortened(text)}'."
            + " A parameter's formula follows a semicolon, as in 'y ~ x; sigma ~ x'."
            * (text.count("~") > 1 or ";" in text)
        )
    parser = _Parser(set(columns), functions)
    response, names = parser.expression(formulas[0][0][1]), [spelt(sides[0][1]) for sides in formulas[1:]]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise BayesGLMError(f"'{repeated[0]}' has more than one formula. Put all its terms in one.")
    plains, offsets, groups = zip(
        *(_right_side(parser, sides[1][1], k) for k, sides in enumerate(formulas)), strict=True
    )
    serial, plains = _serial_term(parser, plains)
    every_group = tuple(group for part in groups for group in part)
    if any("." in tokens for plain in plains for _, tokens in plain):
        apart = [response, *(each for part in offsets for each in part), *(f for g in every_group for f in g.by)]
        taken = {*reserved, *variables_of([*apart, *(serial.factors if serial else ())])}
        parser.dot = [name for name in columns if name not in taken]
        if not parser.dot:
            raise BayesGLMError("'.' stands for the data's other columns, but there are none. Pass a table as data.")
    fixed = [parser.fixed_terms(plain, own) for plain, own in zip(plains, groups, strict=True)]
    apart = [
        response,
        *(f for part in offsets for f in part),
        *(f for g in every_group for f in (*g.by, *g.effects.factors)),
    ]
    require_alone(apart, functions)
    if any((response,) in part.terms or any(response in s.arguments for s in part.smooths) for part in fixed):
        raise BayesGLMError(f"The response '{response.name}' is also one of its own predictors.")
    if any(not part.intercept and not part.factors and not own for part, own in zip(fixed, groups, strict=True)):
        raise BayesGLMError(f"The formula '{shortened(text)}' has no coefficients. Keep the intercept, or add a term.")
    if clashing := parser.computed & {*parser.named, *parser.dot}:
        raise BayesGLMError(f"{listing(clashing)} is both a column's name and a term to compute. Rename the column.")
    parameters = tuple(
        Formula(text, column_expression(name), fixed[k], offsets[k], (), (), ()) for k, name in enumerate(names, 1)
    )
    return Formula(
        text, response, fixed[0], offsets[0], every_group, tuple(parser.dot), tuple(parser.removed), parameters, serial
    )


def _serial_term(
    parser: _Parser, plains: tuple[list[tuple[str, Tokens]], ...]
) -> tuple[SerialTerm | None, tuple[list[tuple[str, Tokens]], ...]]:
    """With each formula's other summands."""
    found = [
        (k, each) for k, plain in enumerate(plains) for each in plain if is_call_of(each[1], [SERIAL], parser.functions)
    ]
    if not found:
        return None, plains
    predictor, (sign, tokens) = found[-1]
    if len(found) > 1 or predictor or sign == "-":
        raise BayesGLMError(f"A model takes one ar1() term, added to its main formula, unlike '{spelt(tokens)}'.")
    return parse_serial(tokens, parser.expression), (
        [each for each in plains[0] if each != (sign, tokens)],
        *plains[1:],
    )


def _right_side(
    parser: _Parser, side: Tokens, predictor: int
) -> tuple[list[tuple[str, Tokens]], tuple[Expression, ...], tuple[GroupTerm, ...]]:
    """The plain summands, still unread since they may hold a `.`; the offsets; and the group terms."""
    plain, offsets, groups = [], [], []
    for sign, tokens in _summands(side):
        wrapped = tokens[:1] == ["("] and closing(tokens, 0) == len(tokens) - 1
        bars = split(tokens[1:-1], {"|", "||"}) if wrapped else []
        is_offset = tokens[:2] == ["offset", "("] and closing(tokens, 1) == len(tokens) - 1
        if sign == "-" and (is_offset or len(bars) == 2):
            raise BayesGLMError(f"'{spelt(tokens)}' can be added to a formula, but not subtracted.")
        if is_offset:
            offsets.append(parser.expression(tokens[2:-1]))
        elif len(bars) == 2:
            effects = parser.terms(_summands(bars[0][1]))
            if not effects.intercept and not effects.terms:
                raise BayesGLMError(f"The group term '{spelt(tokens)}' has no effects.")
            factors = parser.terms(_summands(bars[1][1])).terms
            groups += [GroupTerm(effects, by, bars[1][0] == "|", predictor) for by in factors]
            if not any(is_name(token) for token in bars[1][1]):
                raise BayesGLMError(f"The group term '{spelt(tokens)}' names no grouping column after its bar.")
        else:
            plain.append((sign, tokens))
    return plain, tuple(dict.fromkeys(offsets)), tuple(dict.fromkeys(groups))


def _summands(tokens: Tokens) -> list[tuple[str, Tokens]]:
    found, pending = [], ""
    for place, (sign, run) in enumerate(split(tokens, {"+", "-"})):
        if run:
            found.append(("-" if "-" in pending + sign else "+", run))
        pending = sign if not run and place else ""
    if not found or pending:
        raise BayesGLMError(f"A term is missing from '{spelt(tokens)}'.")
    return found


class _Parser:
    def __init__(self, columns: Collection[str], functions: Collection[str]) -> None:
        self.columns, self.functions = columns, functions
        self.dot: list[str] = []
        self.removed: list[str] = []
        self.named: set[str] = set()
        self.computed: set[str] = set()

    def expression(self, tokens: Tokens) -> Expression:
        found = parse_expression(tokens, self.columns, self.functions)
        (self.named if found.node is None else self.computed).add(found.name)
        return found

    def fixed_terms(self, summands: list[tuple[str, Tokens]], groups: tuple[GroupTerm, ...]) -> Terms:
        special = [each for each in summands if each[0] == "+" and is_call_of(each[1], WITH_OWN_PRIOR, self.functions)]
        plain = self.terms([each for each in summands if each not in special] if special else summands)
        smooths = list(dict.fromkeys(parse_smooth(tokens, self.expression) for _, tokens in special))
        require_alone([*plain.factors, *(f for s in smooths for f in (*s.arguments, *s.factors[1:]))], self.functions)
        if not smooths:
            return plain
        grouping = [group.by[0] for group in groups if len(group.by) == 1 and group.effects.intercept]
        # A `.` is the columns that have no smooth.
        smoothed = {(each,) for smooth in smooths for each in smooth.arguments if each.name in self.dot}
        terms, found = with_lines([term for term in plain.terms if term not in smoothed], smooths, grouping)
        return Terms(plain.intercept, tuple(sorted(terms, key=len)), found)

    def terms(self, summands: list[tuple[str, Tokens]]) -> Terms:
        intercept, terms = True, dict[Any, Term]()
        for sign, tokens in summands:
            if tokens in (["0"], ["1"]):
                intercept = (tokens == ["1"]) == (sign == "+")
                continue
            found = {term[0].name if len(term) == 1 else frozenset(term): term for term in self._expand(tokens)}
            if sign == "+":
                for key, term in found.items():
                    terms.setdefault(key, term)
                continue
            self.removed += variables_of([factor for term in found.values() for factor in term])
            if not [terms.pop(key) for key in found if key in terms] and not self.dot:
                raise BayesGLMError(
                    f"'- {spelt(tokens)}' removes a term that the formula lacks. For a difference, write I(a - b)."
                )
        return Terms(intercept, tuple(sorted(terms.values(), key=len)))

    def _expand(self, tokens: Tokens) -> list[Term]:
        if tokens == ["."]:
            return [(column_expression(name),) for name in self.dot]
        aliases: dict[Expression, str] = {}
        words = list(self._aliased(tokens, aliases))
        factors = {alias: factor for factor, alias in aliases.items()}
        if len(words) == 1 and words[0] in factors:
            return [(factors[words[0]],)]
        from formulaic.errors import FormulaicError
        from formulaic.parser import DefaultFormulaParser

        parser, source = DefaultFormulaParser(include_intercept=False), " ".join(words)
        try:
            terms = _multiplied_out(parser.get_ast(source), spelt(tokens))
            return [tuple(factors[factor.expr] for factor in term.factors) for term in terms]
        except BayesGLMError:
            raise
        except (FormulaicError, KeyError, TypeError, ValueError, AttributeError, StopIteration) as error:
            raise BayesGLMError(
                f"Cannot read '{spelt(tokens)}' in the formula. Join terms with +, and put odd names in `back-ticks`."
            ) from error
        except RecursionError as error:
            raise BayesGLMError(f"'{spelt(tokens)}' combines too many terms.") from error

    def _aliased(self, tokens: Tokens, aliases: dict[Expression, str]) -> Iterator[str]:
        """The tokens with each factor replaced by a name that formulaic cannot misread."""

        def alias(factor: Expression) -> str:
            return aliases.setdefault(factor, f"f{len(aliases)}")

        place = 0
        while place < len(tokens):
            token, end = tokens[place], place
            if token == "{":
                end = closing(tokens, place)
                yield alias(self.expression(["I", "(", *tokens[place + 1 : end], ")"]))
            elif is_name(token):
                end = closing(tokens, place + 1) if tokens[place + 1 : place + 2] == ["("] else place
                yield alias(self.expression(tokens[place : end + 1]))
            elif token == "." and self.dot:
                yield "(" + " + ".join(alias(column_expression(name)) for name in self.dot) + ")"
            elif token in ("^", "**"):
                end = place + 1
                yield "** " + "".join(tokens[end : end + 1])
            elif token in OPERATORS:
                yield token
            elif len(split(tokens[place:], {"|", "||"})) > 1:
                raise BayesGLMError(
                    f"A group term stands alone in brackets, as in y ~ x + (1|g), unlike '{spelt(tokens)}'."
                )
            else:
                raise BayesGLMError(
                    f"'{token}' has no meaning in the term '{spelt(tokens)}'. Put arithmetic and comparisons inside "
                    "I(...), and odd column names in `back-ticks`."
                )
            place = end + 1


def _multiplied_out(node: Any, text: str) -> Collection[Any]:
    """formulaic's terms, an operator at a time, so that exponential growth is stopped before the work is done."""
    from formulaic.parser.types import OrderedSet

    if not hasattr(node, "operator"):
        return node.to_terms()
    symbol, leaves = node.operator.symbol, [getattr(argument, "token", None) for argument in node.args]
    operands = [_multiplied_out(argument, text) for argument in node.args]
    if (symbol == "**" and len(operands[0]) == 1) or (symbol in "*:" and leaves[0] and leaves[0] == leaves[-1]):
        raise BayesGLMError(f"In a formula '{text}' is an interaction, not a power. For a power, write I(x**2).")
    if symbol != "**":
        _require_few(len(operands[0]) * len(operands[-1]) // 2 if symbol in "*:" else 0, text)
        terms = node.operator.to_terms(*operands)
        _require_few(len(terms), text)
        return terms
    terms = base = operands[0]
    if (power := int(leaves[1] or "")) < 1:
        raise ValueError("a power must be positive")
    for _ in range(min(power, len(base)) - 1):
        _require_few(len(terms) * len(base) // 2, text)
        terms = OrderedSet(term * other for term in terms for other in base)
        _require_few(len(terms), text)
    return terms


def _require_few(terms: int, text: str) -> None:
    if terms > MAX_TERMS:
        raise BayesGLMError(
            f"'{text}' is too large to multiply out: the limit is {MAX_TERMS:,} terms, from {2 * MAX_TERMS:,} "
            "products at a step. Use fewer interactions."
        )
