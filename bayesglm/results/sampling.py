"""Random responses and latent scores. The rows of one sample share one draw of the parameters."""

from collections.abc import Callable
from functools import partial

import numpy as np

from bayesglm.design.rows import Block
from bayesglm.errors import BayesGLMError, require_count
from bayesglm.families import Family
from bayesglm.numerics import Array
from bayesglm.results.mixture import Mixture
from bayesglm.results.predictors import Predictors

MAX_VALUES = 250_000_000


def responses(mixture: Mixture, n: int, rng: np.random.Generator) -> Array:
    """(n, rows), or (n, classes, rows) for counts of several classes, in the numbers that a `Mixture` uses."""
    return _sampled(mixture, n, rng, partial(draw_responses, mixture.family))


def draw_responses(family: Family, rng: np.random.Generator, tile: Block, eta: Array, aux: Array) -> Array:
    """One for each η."""
    family = family.for_rows(tile.observed)
    if (trials := tile.observed.trials) is not None:
        return np.round(family.sample(rng, eta, aux, np.where(trials > 0, trials, 1)) * trials)
    return family.as_numbers(family.sample(rng, eta, aux, family.once(tile.observed).weights))


def latent_scores(mixture: Mixture, n: int, rng: np.random.Generator) -> Array:
    """η plus the noise whose distribution function is the inverse link, so that a success is a score above zero."""
    return _sampled(mixture, n, rng, lambda own, _, eta, __: eta - mixture.family.link(own.random(eta.shape)))


def joint_draws(mixture: Mixture, function: Callable[[Block, Array], Array]) -> Array:
    """A function of η under every draw. Each new level has its own effects, the same as in `means` and `effects`."""
    family = mixture.family
    _require_room(len(mixture.parameters), mixture.rows.count, len(family.levels) if family.support == "classes" else 1)
    return Predictors(mixture.parameters, mixture.rows, seed=0).collect(function)


def _require_room(draws: int, rows: int, classes: int) -> None:
    if draws * rows * classes > MAX_VALUES:
        raise BayesGLMError(
            f"{draws:,} draws for {rows:,} rows are more than the {MAX_VALUES:,} values that one call returns. "
            "Ask for fewer draws or rows; interval(), quantile() and a fit's means() need no draws."
        )


def _sampled(
    mixture: Mixture,
    n: int,
    rng: np.random.Generator,
    draw: Callable[[np.random.Generator, Block, Array, Array], Array],
) -> Array:
    family, parameters, n = mixture.family, mixture.parameters, require_count("n", n)
    _require_room(n, mixture.rows.count, len(family.predictor_names) + 1)
    # Every draw is used once before any is used twice.
    chosen, seed = np.resize(rng.permutation(len(parameters)), n), int(rng.integers(2**62))
    # Each row needs all the draws at hand where some of them may be invalid for it.
    at_hand = parameters if family.constrained else parameters.take(chosen)

    def in_tile(tile: Block, eta: Array) -> Array:
        own = np.random.default_rng([seed, *tile.position, 1])
        if not family.constrained:
            return draw(own, tile, eta, at_hand.aux)
        valid = np.isfinite(family.for_rows(tile.observed).expectation(eta, at_hand.aux))
        values = draw(own, tile, eta[chosen], at_hand.aux[chosen])
        for row in np.flatnonzero(~valid[chosen].all(axis=0) & valid.any(axis=0)):
            gaps = ~valid[chosen, row]
            others = own.choice(np.flatnonzero(valid[:, row]), gaps.sum())
            values[gaps, row] = draw(
                own, tile.take(slice(row, row + 1)), eta[others][..., row, None], at_hand.aux[others]
            )[:, 0]
        return values

    return Predictors(at_hand, mixture.rows, seed, sampling=family).collect(in_tile)
