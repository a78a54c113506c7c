"""Claims about the parameters, such as "a > 2 * b", evaluated for each draw or by the delta method."""

import ast
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from bayesglm.errors import BayesGLMError, suggestion
from bayesglm.formula.expression import Evaluator, parse_expression
from bayesglm.formula.functions import FACTOR_FUNCTIONS
from bayesglm.formula.tokens import TOKEN, Tokens, is_name, split, tokenize
from bayesglm.formula.transforms import TRANSFORMS
from bayesglm.numerics import Array
from bayesglm.results.answers import Answer, noted
from bayesglm.results.result import Result
from bayesglm.results.tables import NUDGE, displaced
from bayesglm.runtime import numerical_work

type Rope = float | tuple[float, float] | None

SIGNS = {">": 1, ">=": 1, "<": -1, "<=": -1, "=": 0, "==": 0}
LOGIC = {"&", "&&", "|", "||", "!", "~", "and", "or", "not"}
ARITHMETIC = {*"+-*/^", "**"}


@dataclass(frozen=True)
class Claim:
    gap: Array
    """Left − right, at each point at which the parameters were given."""
    sign: int
    """That the gap is claimed to have."""
    holds: Array | None = None
    """For several conditions together, which have no gap."""


def hypothesis(result: Result, texts: Sequence[Any], rope: Rope, prob: float, draws: bool) -> pd.DataFrame:
    texts = list(texts[0] if len(texts) == 1 and isinstance(texts[0], list | tuple) else texts)
    if not texts or not all(isinstance(text, str) and text.strip() for text in texts):
        raise BayesGLMError("hypothesis takes one or more expressions as text, such as 'a > 2 * b'.")
    region, sampled = _region(rope), result.method == "mcmc"
    with numerical_work():
        points = _points(result)
        claims = [_claim(text, points, sampled) for text in texts]
        gaps = np.column_stack([claim.gap for claim in claims])
        note = _note(result, claims, region)
        answer = Answer(result, pd.Index(texts), gaps if sampled else _with_derivatives(gaps), "", note)
        if draws:
            return answer.draws()
        table = answer.table(prob)
        columns = _probabilities(claims, region) if sampled else _tests(answer, table, claims, region)
    return noted(table.assign(**columns), note)


def _region(rope: Any) -> tuple[float, float] | None:
    if rope is None:
        return None
    ends: Any = list(rope) if isinstance(rope, list | tuple) else [-rope, rope] if isinstance(rope, Real) else []
    if len(ends) != 2 or not all(isinstance(end, Real) for end in ends) or not ends[0] < ends[1]:
        raise BayesGLMError(f"rope must be a half-width above zero, or (low, high) with low < high, not {rope!r}.")
    return float(ends[0]), float(ends[1])


def _points(result: Result) -> dict[str, Array]:
    """Each parameter's draws; or its estimate, then nudged up along each column of `root`, and then down."""
    (names, values, _), root = result.scalars, result.estimate.root
    if result.method != "mcmc" and root is not None:
        nudged = displaced(result.estimate.parameters, NUDGE * np.vstack([root.T, -root.T]))
        values = np.vstack([values, result.model.scalars(nudged)[1]])
    return dict(zip(names, values.T, strict=True))


def _with_derivatives(gaps: Array) -> Array:
    above, below = np.split(gaps[1:], 2)
    slopes = (above - below) / (2 * NUDGE) if len(above) else np.full_like(gaps, np.nan)
    # What a lasso has set to zero, or an sd on its boundary, has no standard error.
    return np.vstack([gaps[:1], np.where(slopes.any(axis=0), slopes, np.nan)])


def _claim(text: str, points: dict[str, Array], sampled: bool) -> Claim:
    try:
        tokens = _with_names_quoted(tokenize(text), list(points))
        sides = split(tokens, SIGNS)
        if not all(side for _, side in sides):
            raise BayesGLMError("A comparison needs something on each side, as in 'a > 0'.")
        if not any(is_name(token) for token in tokens):
            raise BayesGLMError("It names no parameter.")
        if "!=" in tokens:
            raise BayesGLMError("Write = for a two-sided test.")
        _require_known_terms(tokens, points)
        nested = sum(token in SIGNS and token != "=" for token in tokens) >= len(sides)
        if len(sides) > 2 or nested or any(token in LOGIC and token not in points for token in tokens):
            if not sampled:
                raise BayesGLMError("Conditions can be joined only for a posterior. Pass each as its own expression.")
            if {"=", "=="} & {*tokens}:
                raise BayesGLMError("An equality cannot be joined to another condition. Write 'a = b' by itself.")
            holds = _evaluated(tokens, points)
            return Claim(np.full(len(holds), np.nan), 1, holds != 0)
        left, *right = (_evaluated(side, points) for _, side in sides)
        gap = left - right[0] if right else left
        if not np.isfinite(gap).all():
            where = f"in {np.mean(~np.isfinite(gap)):.2%} of the draws" if sampled else "at the estimate"
            raise BayesGLMError(f"It has no finite value {where}.")
        return Claim(gap, SIGNS[sides[1][0]] if right else 0)
    except BayesGLMError as error:
        reason = str(error).replace("he formula", "he expression").replace("column names", "names")
        raise BayesGLMError(f"In the hypothesis '{text}': {reason}") from None


def _with_names_quoted(tokens: Tokens, names: list[str]) -> Tokens:
    """A coefficient such as log(x) or g[T.b] is read as its name even without back-ticks, the longest first."""
    present = set(tokens)
    spellings = [(parts, name) for name in names if len(parts := TOKEN.findall(name)) > 1 and present.issuperset(parts)]
    spellings = [pair for pair in spellings if "`" not in pair[1] and len(split(pair[0], {*ARITHMETIC, *SIGNS})) == 1]
    spellings.sort(key=lambda pair: -len(pair[0]))
    quoted, place = [], 0
    while place < len(tokens):
        parts, name = next(((p, n) for p, n in spellings if tokens[place : place + len(p)] == p), ([], ""))
        quoted.append(f"`{name}`" if parts else tokens[place])
        place += len(parts) or 1
    return quoted


def _require_known_terms(tokens: Tokens, points: dict[str, Array]) -> None:
    """What is left that looks like a coefficient's name, such as g[T.b], a:b or poly(x, 2), is a misspelt one."""
    for _, run in split(tokens, {*ARITHMETIC, *SIGNS, *LOGIC}):
        calls = {name for name, following in itertools.pairwise(run) if following == "("}
        if {"[", ":"} & {*run} or calls & {*TRANSFORMS, *FACTOR_FUNCTIONS}:
            name = "".join(run).replace("`", "")
            raise BayesGLMError(f"'{name}' is not a parameter. {suggestion(name, points)}")


def _evaluated(tokens: Tokens, points: dict[str, Array]) -> Array:
    # `params` back-ticks a predictor that shares the name of another parameter, and the parser would strip them.
    distinct = {name: f"{name.strip('`')} (coefficient)" if name[0] == "`" else name for name in points}
    tokens = [f"`{distinct[token]}`" if token[0] == "`" and token in points else token for token in tokens]
    columns = {distinct[name]: values for name, values in points.items()}
    expression, count = parse_expression(tokens, columns, ()), len(next(iter(points.values())))
    for name in expression.variables:
        if name not in columns:
            raise BayesGLMError(f"'{name}' is not a parameter. {suggestion(name, points)}")
    node = expression.node or ast.Name(expression.variables[0])
    return np.zeros(count) + Evaluator(columns, count, {}, {}, {}).numbers(node)


def _probabilities(claims: list[Claim], region: tuple[float, float] | None) -> dict[str, Any]:
    inside = [
        np.mean((c.gap >= region[0]) & (c.gap <= region[1])) if region and c.holds is None else np.nan for c in claims
    ]
    probability = [
        np.mean(c.sign * c.gap > 0 if c.holds is None else c.holds) if c.sign else share
        for c, share in zip(claims, inside, strict=True)
    ]
    return {"probability": probability} | ({"in_rope": inside} if region else {})


def _tests(
    answer: Answer, table: pd.DataFrame, claims: list[Claim], region: tuple[float, float] | None
) -> dict[str, Any]:
    """An MLE's Wald tests, or the probabilities that the normal approximation at a mode gives."""
    estimate, error, signs = table["estimate"].to_numpy(), table["se"].to_numpy(), np.array([c.sign for c in claims])
    freedom, ratio = answer.freedom, estimate / error
    against = special.stdtr(freedom, -signs * ratio)
    low, high = region or (np.nan, np.nan)
    below, above = special.stdtr(freedom, (low - estimate) / error), special.stdtr(freedom, (estimate - high) / error)
    if answer.result.method == "map":
        inside = 1 - below - above
        return {"probability": np.where(signs, 1 - against, inside)} | ({"in_rope": inside} if region else {})
    p_values = np.where(signs, against, 2 * special.stdtr(freedom, -np.abs(ratio)))
    return {"p_value": p_values} | ({"p_equivalence": np.maximum(below, above)} if region else {})


def _note(result: Result, claims: list[Claim], region: tuple[float, float] | None) -> str:
    within = f"between {region[0]:g} and {region[1]:g}" if region else ""
    equalities = any(not claim.sign for claim in claims)
    if result.method in ("mcmc", "map"):
        notes = [
            "probability is that of the claim" + ", by the normal approximation" * (result.method == "map") + ".",
            f"in_rope, and an equality's probability, is that of a value {within}." * bool(region),
            "An equality has a probability only with rope=." * (equalities and not region),
        ]
    else:
        notes = [
            "An equality's p_value is two-sided." * equalities,
            "An inequality's p_value is one-sided, and small where the data support the claim."
            * any(claim.sign for claim in claims),
            f"p_equivalence is small where they support a value {within} (two one-sided tests)." * bool(region),
        ]
    return " ".join(filter(None, ["Each row summarises left − right.", *notes]))
