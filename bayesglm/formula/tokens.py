"""A formula's text as tokens, and where its brackets close."""

import re
from collections.abc import Collection

from bayesglm.errors import BayesGLMError

NAME = r"`[^`]+`|\.?[^\W\d][\w.]*"
TOKEN = re.compile(
    rf"""{NAME}|"[^"]*"|'[^']*'|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|%in%|%/%|%%|\*\*|//|\|\||&&|[<>=!]=|\S"""
)
CLOSERS = {"(": ")", "[": "]", "{": "}"}
DEEPEST = 30

type Tokens = list[str]

is_name = re.compile(NAME).fullmatch


def tokenize(text: str) -> Tokens:
    tokens, expected = TOKEN.findall(text), []
    for token in tokens:
        if token in CLOSERS:
            expected.append(CLOSERS[token])
        if len(expected) > DEEPEST:
            raise BayesGLMError(f"The formula nests brackets more than {DEEPEST} deep.")
        if token in ("`", '"', "'") or (token in CLOSERS.values() and expected[-1:] != [token]):
            raise BayesGLMError(f"The formula has an unmatched {token}: {shortened(text)}")
        if token in CLOSERS.values():
            expected.pop()
    if expected:
        raise BayesGLMError(f"The formula lacks a closing {expected[-1]}: {shortened(text)}")
    return tokens


def quoted(name: str) -> str:
    """The name as a formula spells it."""
    return name if name.isidentifier() else f"`{name}`"


def shortened(text: str, most: int = 160) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def spelt(tokens: Tokens) -> str:
    return shortened(re.sub(r" ?([(:]) | ([),])", r"\1\2", " ".join(tokens)))


def closing(tokens: Tokens, opening: int) -> int:
    depth = 0
    for place in range(opening, len(tokens)):
        depth += (tokens[place] in CLOSERS) - (tokens[place] in CLOSERS.values())
        if depth == 0:
            break
    return place


def split(tokens: Tokens, separators: Collection[str]) -> list[tuple[str, Tokens]]:
    """The runs between separators outside any bracket, each with the separator before it."""
    runs: list[tuple[str, Tokens]] = [("", [])]
    depth = 0
    for token in tokens:
        if depth == 0 and token in separators:
            runs.append((token, []))
        else:
            depth += (token in "([{") - (token in ")]}")
            runs[-1][1].append(token)
    return runs
