"""Group terms whose variance no amount of such data could tell."""

from itertools import combinations

import numpy as np

from bayesglm.design.rows import Block
from bayesglm.errors import BayesGLMError
from bayesglm.model.model import Model


def require_identified(model: Model, block: Block) -> None:
    terms, observed = (
        list(zip(model.schema.groups, block.groups, strict=True))[: len(model.schema.formula.groups)],
        block.observed,
    )
    repeats, free_noise = model.family.repeats(observed), model.dispersion is None
    single = repeats is None or (repeats <= 1).all()
    for group, _ in terms:
        if len(group.levels) < 2:
            raise BayesGLMError(
                f"The group term of '{group.name}' has one level, '{group.levels[0]}', so there is no variation "
                "between groups to estimate. Leave the term out."
            )
        by_row = len(group.levels) == len(block) and group.layout.intercept and single
        if by_row and free_noise and not group.predictor and model.family.absorbs_row_effects(observed):
            raise BayesGLMError(
                f"The group term of '{group.name}' has a level for each row, so its variance cannot be told from the "
                f"{model.family.name} family's own noise. Leave the term out, or group by a column whose values repeat."
            )
    for (first, mine), (second, other) in combinations(terms, 2):
        shared = [name for name in first.effects if name in second.effects]
        if shared and first.predictor == second.predictor and len(first.levels) == len(second.levels):
            partner = np.zeros(len(first.levels), np.intp)
            partner[mine.codes] = other.codes
            if (partner[mine.codes] == other.codes).all():
                raise BayesGLMError(
                    f"The group terms of '{first.name}' and '{second.name}' give '{shared[0]}' to the same groups of "
                    "rows, so their variances cannot be told apart. Keep it in one of them: (0 + x|g) has no intercept."
                )
