"""The effects of each level of a grouping factor."""

import numpy as np
import pandas as pd
from scipy import special

from bayesglm.errors import BayesGLMError, suggestion
from bayesglm.inference.estimate import Estimate
from bayesglm.model.model import Model
from bayesglm.numerics import squared_norms
from bayesglm.results.mixture import draw_quantiles
from bayesglm.results.tables import posterior_sd, require_ratios, tail_probabilities


def level_effects(model: Model, estimate: Estimate, group: str | None, prob: float, exp: bool = False) -> pd.DataFrame:
    """Indexed by (group, effect, level), or by (effect, level) for one group."""
    ends, names = tail_probabilities(prob), list(dict.fromkeys(term.name for term in model.schema.groups))
    if not names:
        raise BayesGLMError("This model has no group terms, such as (1|clinic).")
    if group is not None and group not in names:
        raise BayesGLMError(f"'{group}' is not a grouping factor of this model. {suggestion(group, names)}")
    if exp:
        require_ratios(model)
    tables, errors, start = [], estimate.effect_errors, 0
    for term, values in zip(model.schema.groups, estimate.parameters.groups, strict=True):
        own, start = slice(start, start + values.effects[0].size), start + values.effects[0].size
        for position, effect in enumerate(model.effect_names(term) if group in (None, term.name) else []):
            draws = np.exp(values.effects[..., position]) if exp else values.effects[..., position]
            labels = {"group": term.name, "effect": effect, "level": np.array(term.levels, dtype=object)}
            if errors:
                error = np.sqrt(errors.variances[own] + squared_norms(errors.moves[own]))[
                    position :: values.sd.shape[1]
                ]
                reach = special.ndtri(ends)[:, None] * error
                (lower, upper), error = (
                    (draws[0] * np.exp(reach), draws[0] * error) if exp else (draws[0] + reach, error)
                )
                summary = {"estimate": draws[0], "se": error, "lower": lower, "upper": upper}
            else:
                lower, upper = draw_quantiles(draws, ends)
                summary = {"mean": draws.mean(axis=0), "sd": posterior_sd(draws), "lower": lower, "upper": upper}
            tables.append(pd.DataFrame(labels | summary))
    table = pd.concat(tables)
    keys = ["effect", "level"] if group else ["group", "effect", "level"]
    # Levels numbered in order of appearance keep the index sorted in pandas' eyes, so look-ups do not warn.
    codes, levels = zip(*(pd.factorize(table[key]) for key in keys), strict=True)
    return table[list(summary)].set_axis(pd.MultiIndex([level.infer_objects() for level in levels], codes, names=keys))
