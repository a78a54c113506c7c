"""The quantity that `outcome=` asks for."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from bayesglm.data.columns import spelling
from bayesglm.errors import BayesGLMError, suggestion
from bayesglm.numerics import Array
from bayesglm.results.logged import LoggedResponse
from bayesglm.results.quantities import ClassScore, LinearPredictor, MeanResponse, OriginalMean
from bayesglm.results.result import Result

type Outcome = str | Mapping[Any, float]

OUTCOMES = ("response", "linear_predictor", "rating", "original")


def quantity_of(result: Result, outcome: Outcome) -> tuple[MeanResponse, str]:
    """And what it is called in a table's note and on a plot's axis."""
    family, schema = result.family, result.model.schema
    response = schema.response
    if isinstance(outcome, Mapping):
        scores = _scores(result, outcome)
        chosen = " or ".join(spelling(level) for level, score in zip(family.levels, scores, strict=True) if score)
        name = f"P({response} = {chosen})" if set(scores) == {0, 1} else f"mean score of {response}"
        return ClassScore(family, scores=scores), name
    if not isinstance(outcome, str) or outcome not in OUTCOMES:
        raise BayesGLMError(f"{outcome!r} is not an outcome. {suggestion(outcome, OUTCOMES)}")
    if outcome == "linear_predictor":
        return LinearPredictor(family), f"linear predictor of {response}"
    if outcome == "rating":
        if not family.ordered:
            raise BayesGLMError(f"outcome='rating' needs ordered classes, which the {family.name} family lacks.")
        numbered = all(isinstance(level, Real) for level in family.levels)
        scores = np.array(family.levels, float) if numbered else np.arange(1.0, len(family.levels) + 1)
        return ClassScore(family, scores=scores), f"mean {response} ({scores[0]:g} to {scores[-1]:g})"
    if outcome == "original":
        logged, frame = LoggedResponse.of(result.model), result.design and result.design.frame
        if schema.weights or (frame and frame.weights is not None):
            raise BayesGLMError(
                f"The mean of '{logged.name}' depends on each row's weight, which divides the variance of "
                f"'{response}'. Use predictive(new, weights=, outcome='original')."
            )
        return OriginalMean(family, logged=logged), f"mean {logged.name}"
    if family.support == "binary":
        success = schema.outcomes(family)[1]
        return MeanResponse(family), f"P({success})" if schema.counted else f"P({response} = {success})"
    return MeanResponse(family), f"P({response})" if family.levels else f"mean {response}"


def _scores(result: Result, given: Mapping[Any, float]) -> Array:
    """A class that is not named scores zero."""
    family = result.family
    if family.support != "classes":
        raise BayesGLMError(f"outcome= can give scores to the classes of a response, but not to a {family.name} one.")
    places, scores = {spelling(level): k for k, level in enumerate(family.levels)}, np.zeros(len(family.levels))
    for level, score in given.items():
        if spelling(level) not in places:
            raise BayesGLMError(
                f"'{level}' is not a class of '{result.model.schema.response}'. {suggestion(level, places)}"
            )
        if not isinstance(score, Real) or not np.isfinite(float(score)):
            raise BayesGLMError(f"The score of the class '{level}' must be a number, not {score!r}.")
        scores[places[spelling(level)]] = score
    if not np.ptp(scores):
        raise BayesGLMError("outcome= gives every class the same score, so there is nothing to estimate.")
    return scores
