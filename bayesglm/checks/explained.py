"""R²: the share of the response's variance that a fit explains."""

import numpy as np
import pandas as pd

from bayesglm.design.rows import Block, FormulaRows, tiles
from bayesglm.families import Family
from bayesglm.model.model import Parameters
from bayesglm.numerics import Array, scaled, weighted_sum
from bayesglm.results.tables import posterior_sd, tail_probabilities


def bayesian_r2(family: Family, parameters: Parameters, rows: FormulaRows, prob: float) -> pd.Series:
    """In each draw, the variance of the means over that plus the model's noise variance (Gelman and others, 2019)."""
    ends, coef, effects = tail_probabilities(prob), rows.basis.from_coef(parameters.coef), parameters.effects

    def means(block: Block, draws: slice) -> Array:
        """(draws, classes, rows), where a number is one class."""
        eta = block.predictor(coef[draws], [values[draws] for values in effects])
        return family.for_rows(block.observed).expectation(eta, parameters.aux[draws]).reshape(len(eta), -1, len(block))

    # Taken off before squaring, so that a large mean costs no digits.
    centre = means(rows.sample(16), slice(1))[0].mean(axis=-1, keepdims=True)

    def moments(block: Block, draws: slice) -> Array:
        observed, mu = block.observed, means(block, draws)
        eta = block.predictor(coef[draws], [values[draws] for values in effects])
        noise = family.for_rows(observed).unexplained(observed, eta, parameters.aux[draws]).reshape(mu.shape)
        # A row's variance is divided by its trials or weight, and the row then counts that much more.
        repeats = scaled(noise, family.repeats(observed))
        shifted = mu - centre
        return np.stack(
            [weighted_sum(shifted, observed.mass), weighted_sum(shifted**2, observed.mass), repeats.sum(-1)]
        )

    def of_block(block: Block) -> tuple[Array, Array]:
        parts = [moments(block, draws) for draws in tiles(len(coef), len(block) * len(centre))]
        return weighted_sum(np.ones(len(block)), block.observed.mass), np.concatenate(parts, axis=1)

    mass, (first, second, noise) = rows.sum(of_block, len(coef))
    signal = np.maximum(second - first**2 / mass, 0).sum(axis=-1)
    draws = signal / (signal + noise.sum(axis=-1))
    lower, upper = np.quantile(draws, ends)
    return pd.Series(
        {"mean": draws.mean(), "sd": float(posterior_sd(draws)), "lower": lower, "upper": upper}, name="r2"
    )


def classical_r2(family: Family, point: Parameters, rows: FormulaRows) -> pd.Series:
    """One less the squared errors over those of the response's mean."""
    coef = rows.basis.from_coef(point.coef[0])

    def shares(block: Block) -> Array:
        return np.atleast_2d(family.shares(block.observed.y))

    def totals(block: Block) -> tuple[Array, Array]:
        return weighted_sum(np.ones(len(block)), block.observed.mass), weighted_sum(shares(block), block.observed.mass)

    def squares(block: Block) -> Array:
        means = (
            family.for_rows(block.observed).expectation(block.predictor(coef), point.aux[0]),
            (total / mass)[:, None],
        )
        return np.array([weighted_sum((shares(block) - mean) ** 2, block.observed.mass).sum() for mean in means])

    mass, total = rows.without_predictors().sum(totals)
    left, whole = rows.sum(squares)
    return pd.Series({"estimate": 1 - left / whole}, name="r2")
