"""The response distributions. To add one, write its file and import its class here: that registers it."""

from typing import Any

from bayesglm.errors import BayesGLMError, suggestion
from bayesglm.families.base import Family
from bayesglm.families.bernoulli import Bernoulli
from bayesglm.families.beta import Beta
from bayesglm.families.beta_binomial import BetaBinomial
from bayesglm.families.binomial import Binomial
from bayesglm.families.categorical import Categorical
from bayesglm.families.cox import Cox
from bayesglm.families.custom import from_cumulant
from bayesglm.families.exponential import Exponential
from bayesglm.families.exponential_family import ExponentialFamily
from bayesglm.families.foreign import foreign_family
from bayesglm.families.gamma import Gamma
from bayesglm.families.gaussian import Gaussian
from bayesglm.families.inverse_gaussian import InverseGaussian
from bayesglm.families.lognormal import Lognormal
from bayesglm.families.multinomial import Multinomial
from bayesglm.families.negative_binomial import NegativeBinomial
from bayesglm.families.observations import Observations
from bayesglm.families.ordered_beta import OrderedBeta
from bayesglm.families.ordinal import Ordinal
from bayesglm.families.parameter import Parameter
from bayesglm.families.poisson import Poisson
from bayesglm.families.student_t import StudentT
from bayesglm.families.tweedie import EstimatedTweedie, Tweedie
from bayesglm.families.weibull import Weibull
from bayesglm.families.zeros import (
    Hurdle,
    HurdleGamma,
    HurdleLognormal,
    HurdleNegativeBinomial,
    HurdlePoisson,
    ZeroInflated,
    ZeroInflatedBinomial,
    ZeroInflatedNegativeBinomial,
    ZeroInflatedPoisson,
)

BUILT_IN: dict[str, type[Family]] = {
    value.name: value
    for value in list(globals().values())
    if isinstance(value, type) and issubclass(value, Family) and isinstance(getattr(value, "name", None), str)
} | {Tweedie.name: Tweedie}


def built_in(name: str, settings: dict[str, Any]) -> Family:
    """A Tweedie that is given no power estimates it."""
    return EstimatedTweedie() if name == Tweedie.name and not settings else BUILT_IN[name](**settings)


def is_built_in(family: Family) -> bool:
    return type(family) in (BUILT_IN.get(family.name), EstimatedTweedie)


def with_zeros(family: Family, *, extra: bool) -> list[str]:
    """The built-in families that add a chance of a zero to this one, or else to its like. A hurdle can mean fewer."""
    wanted = (Hurdle, ZeroInflated) if extra else (Hurdle,)
    kinds = [kind for name in BUILT_IN if isinstance(kind := built_in(name, {}), wanted)]
    alike = [kind for kind in kinds if (kind.support, kind.greatest) == (family.support, family.greatest)]
    same = [kind for kind in alike if type(kind.base) is type(family)]
    return sorted((kind.name for kind in same or alike), reverse=True)


def get(family: str | Family, link: str | None = None) -> Family:
    """The family of that name, or the one given, with the link."""
    if isinstance(family, str) and family.lower().startswith(f"{Tweedie.name}("):
        raise BayesGLMError(
            "To estimate the power, write family='tweedie'. To give it, family=bayesglm.families.Tweedie(1.5)."
        )
    if isinstance(family, str) and family in BUILT_IN:
        family = built_in(family, {})
    if isinstance(family, type) and issubclass(family, Family):
        raise BayesGLMError(f"family= takes a name or an object, not a class. Write {family.__name__}().")
    if not isinstance(family, Family):
        raise unknown(family if isinstance(family, str) else getattr(family, "__name__", type(family).__name__))
    return family.unlimited if link is None else family.unlimited.with_link(link)


def unknown(written: str) -> BayesGLMError:
    name, bracket, _ = (part.strip() for part in written.partition("("))
    if bracket and name.lower() in BUILT_IN.keys() - {Tweedie.name}:
        advice = f"Write family='{name.lower()}', and give any link apart, as in link='log'."
    else:
        advice = foreign_family(name) or suggestion(name, BUILT_IN, len(BUILT_IN))
    return BayesGLMError(f"Unknown family '{written}'. {advice}")
