"""Calls with the wrong arguments, explained in the user's terms rather than Python's."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import lru_cache, wraps
from typing import Any, ClassVar, Self

from bayesglm.errors import BayesGLMError, listing, suggestion

FOREIGN_ARGUMENTS = {
    name: advice
    for names, advice in {
        "offset": "Add offset(column) to the formula.",
        "exposure": "Add offset(log(column)) to the formula.",
        "var_weights sample_weight": "Use weights=.",
        "freq_weights": "Use frequency=.",
        "priors": "Use prior=, with one prior for all the slopes or one for each term.",
        "prior_intercept": "Use intercept_prior=.",
        "prior_aux": "Use aux_prior=.",
        "random_seed random_state": "Use seed=.",
        "iter": "Use draws=, the number kept in each chain.",
        "tune warmup target_accept": "The sampler chooses that itself. Leave it out.",
        "cores n_jobs": "Leave it out. The environment variable BAYESGLM_CORES sets the number of threads.",
        "cov_type vcov": "Use covariance=, as in covariance='HC3' with method='mle'.",
        "alpha penalty": "To fit with one penalty, give Ridge(lam) or Lasso(lam) as the prior.",
        "fit_intercept intercept": "For no intercept, start the formula's terms with 0 +.",
        "groups random": "Add a group term such as (1|g) to the formula.",
        "subset": "Choose the table's rows before fitting.",
        "dropna na_action": "Incomplete rows are always dropped. Leave it out.",
        "trials": "Write the response as cbind(successes, trials - successes).",
    }.items()
    for name in names.split()
}
"""How to do what the arguments of other packages' fitting functions do."""


@lru_cache(maxsize=256)
def _bind(function: Callable[..., Any], count: int, keywords: tuple[str, ...]) -> None:
    """Only the shape of a call matters, and binding it anew would be a fiftieth of a small fit."""
    inspect.signature(function).bind(*[None] * count, **dict.fromkeys(keywords))


def require_arguments(
    name: str,
    function: Callable[..., Any],
    arguments: Sequence[Any],
    keywords: Mapping[str, Any],
    advice: Mapping[str, str] | None = None,
    hidden: Collection[str] = (),
) -> None:
    """`name` is what the user called the function, and `advice` says what to do instead of giving some keywords."""
    try:
        _bind(function, len(arguments), tuple(keywords))
    except TypeError as error:
        signature = inspect.signature(function)
        known = [key for key, p in signature.parameters.items() if key not in hidden and p.kind != p.VAR_POSITIONAL]
        unknown = [key for key in keywords if key not in known]
        fault = f"has no argument '{unknown[0]}'" if unknown else f"was called wrongly: {error}"
        if unknown and (known or unknown[0] in (advice or {})):
            remedy = (advice or {}).get(unknown[0]) or suggestion(unknown[0], known, most=20)
        else:
            remedy = f"It takes {listing(known, 20) or 'no arguments'}."
        raise BayesGLMError(f"{name}() {fault}. {remedy}") from None


def explains_arguments[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """For the functions that fit a model, which users call as they would another package's."""

    @wraps(function)
    def checked(*arguments: P.args, **keywords: P.kwargs) -> R:
        require_arguments(function.__name__, function, arguments, keywords, FOREIGN_ARGUMENTS)
        return function(*arguments, **keywords)

    return checked


class CheckedArguments:
    """A base for the classes that users construct."""

    _argument_advice: ClassVar[Mapping[str, str]] = {}
    _internal_arguments: ClassVar[tuple[str, ...]] = ()

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        if arguments or keywords:  # pickle and copy pass none
            hidden = ("self", *cls._internal_arguments)
            require_arguments(cls.__name__, cls.__init__, (None, *arguments), keywords, cls._argument_advice, hidden)
        return super().__new__(cls)
