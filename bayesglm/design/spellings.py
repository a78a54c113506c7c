"""One level typed in several ways, which would otherwise be several levels, or a new group."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayesglm.data.columns import Labels, by_number
from bayesglm.errors import BayesGLMError, listing
from bayesglm.formula.expression import Expression

WHOLE_NUMBER = re.compile(r"0*(\d+)(?:\.0*)?")


def _bare(level: Any) -> str:
    text = " ".join(unicodedata.normalize("NFKC", str(level)).split()).removesuffix(".")
    return whole[1] if (whole := WHOLE_NUMBER.fullmatch(text)) else text


def refuse_respellings(factor: Expression, levels: Sequence[Any]) -> None:
    """Such as "Bern", "BERN" and "Bern ". Letter case counts in short codes, as in the genotypes AA and Aa."""
    first_spelling: dict[str, Any] = {}
    for level in levels:
        bare = _bare(level)
        if (other := first_spelling.setdefault(bare.casefold() if len(bare) > 2 else bare, level)) != level:
            raise BayesGLMError(
                f"The column '{factor.name}' holds both '{other}' and '{level}', which look like one level typed in "
                f"two ways. Make them the same, or write C({factor.written}) if they really differ."
            )


def as_known(name: str, labels: Labels, known: tuple[Any, ...]) -> Labels:
    """A grouping factor's labels in the fit's own spelling. A new one must not look like one of those `known`."""
    if not known or labels.levels == known:
        return labels
    used, places = labels.used(), labels.positions_in(known)
    if numbers := [level for level in used if not isinstance(level, str)]:
        texts = by_number(known)
        for number in (number for number in numbers if len(texts.get(number, ())) > 1):
            raise BayesGLMError(
                f"'{name}' has the number {number}, which could be any of the groups {listing(texts[number])}. "
                "Give the column as text."
            )
    _refuse_lookalikes(name, labels[np.flatnonzero(places[labels.codes] < 0)].used(), known)
    spelt = (known[place] if place >= 0 else level for level, place in zip(labels.levels, places, strict=True))
    return replace(labels, levels=tuple(spelt))


def _refuse_lookalikes(name: str, unseen: list[Any], known: tuple[Any, ...]) -> None:
    if not unseen:
        return
    bare = {_bare(level): level for level in known}
    folded = {text.casefold(): level for text, level in bare.items()}
    # Where letter case tells the fit's own groups apart, it tells new ones apart too.
    keys, key = (folded, str.casefold) if len(folded) == len(bare) else (bare, str)
    for level in unseen:
        if (other := keys.get(key(_bare(level)))) is not None:
            raise BayesGLMError(
                f"'{name}' has the level '{level}', which looks like the known group '{other}' typed in another way. "
                f"Write it as '{other}', or give a new group a name of its own."
            )
