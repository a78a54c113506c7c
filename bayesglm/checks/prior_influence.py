"""How much of each coefficient's posterior is its prior, and whether the two disagree."""

import numpy as np
import pandas as pd
from scipy import special

from bayesglm.inference.conflict import FALSE_ALARMS
from bayesglm.inference.estimate import Estimate
from bayesglm.model.model import Model, Parameters
from bayesglm.numerics import Array
from bayesglm.priors.resolved import Penalised
from bayesglm.results.prior_draws import stated_prior_draws
from bayesglm.results.tables import displaced

PRIOR_DRAWS = 4000
MAX_PRIOR_VALUES = 4_000_000
DOMINANT = 0.5
"""A share of the posterior's precision."""
MIN_LEARNED = 0.05
"""A smaller fall in variance from prior to posterior is lost in the noise of the draws."""


def shrinks(model: Model) -> bool:
    """Whether the slopes are under a penalty or a learned scale."""
    return bool(model.priors and (model.priors.shared(Penalised) or model.priors.learned))


def prior_influence(model: Model, estimate: Estimate) -> pd.DataFrame:
    """For each coefficient under a proper prior that is not learned from the data, `share` and `conflict`.

    `share` is the posterior's variance over the prior's, which for normal distributions is the prior's share of the
    precision. `conflict` is how many standard deviations the data's own estimate lies from what the prior predicts.
    """
    priors, point = model.priors, estimate.parameters
    if priors is None or (estimate.method == "map" and estimate.root is None) or np.isnan(point.aux).any():
        return pd.DataFrame({"share": [], "conflict": []})
    count = int(np.clip(MAX_PRIOR_VALUES // max(point.coef[0].size, 1), 500, PRIOR_DRAWS))
    prior = _centred(model, stated_prior_draws(model, count, np.random.default_rng(0), grouped=False))
    values = _centred(model, point)
    mean, variance = values.mean(axis=0), values.var(axis=0)
    if estimate.root is not None:
        variance = ((_centred(model, displaced(point, estimate.root.T)) - mean) ** 2).sum(axis=0)
    far_low, low, centre, high, far_high = np.quantile(prior, special.ndtr([-2.5, -1, 0, 1, 2.5]), axis=0)
    # Quantiles, since a prior may have no variance; and far ones for conflict, which a heavy tail is there to avoid.
    sd, reach = (high - low) / 2, np.maximum((high - low) / 2, (far_high - far_low) / 5)
    conflict = (mean - centre) / np.sqrt(np.maximum(reach**2 - variance, MIN_LEARNED * reach**2))
    table = pd.DataFrame({"share": variance / sd**2, "conflict": conflict}, model.coef_names)
    column = np.resize(np.arange(point.coef.shape[-1]), len(table))
    is_slope = (column >= model.schema.layout.intercept) & (column < len(model.schema.layout.names))
    judged = np.isfinite(sd) & (variance > 0)
    for curve in model.curves:  # of a monotone effect, only the total has a prior to speak of
        judged[curve.columns[:-1]] = False
    if priors.learned:
        judged[np.flatnonzero(is_slope)[slice(None) if priors.all_classes else priors.learned.places]] = False
    return table.iloc[model.reported[judged[model.reported]]]


def contradicted(model: Model, influence: pd.DataFrame) -> list[str]:
    """Those found when fitting, and those that the posterior shows: it alone can judge a penalty."""
    limit = -special.ndtri(FALSE_ALARMS / 2 / max(len(influence), 1))
    found = model.priors.contradicted if model.priors else ()
    return list(dict.fromkeys([*found, *influence.index[influence["conflict"].abs() > limit]]))


def _centred(model: Model, parameters: Parameters) -> Array:
    """(draws, coefficients), with the intercept at the predictors' means, where its prior is placed."""
    coef = parameters.coef.copy()
    for part, own in zip((model, *model.parts.values()), model.by_formula(coef), strict=True):
        if part.priors and part.schema.layout.intercept:
            own[..., 0] += own[..., 1:] @ part.priors.means
    return coef.reshape(len(coef), -1)
