"""The response distributions. To add one, write its file and import its class here: that registers it."""

from bayesglm.errors import BayesGLMError, suggestion
from bayesglm.families.base import Family
from bayesglm.families.bernoulli import Bernoulli
from bayesglm.families.binomial import Binomial
from bayesglm.families.categorical import Categorical
from bayesglm.families.custom import from_cumulant
from bayesglm.families.exponential import Exponential
from bayesglm.families.gamma import Gamma
from bayesglm.families.gaussian import Gaussian
from bayesglm.families.inverse_gaussian import InverseGaussian
from bayesglm.families.multinomial import Multinomial
from bayesglm.families.negative_binomial import NegativeBinomial
from bayesglm.families.observations import Observations
from bayesglm.families.ordinal import Ordinal
from bayesglm.families.poisson import Poisson
from bayesglm.families.tweedie import Tweedie

BUILT_IN: dict[str, type[Family]] = {
    value.name: value for value in list(globals().values()) if isinstance(value, type) and hasattr(value, "name")
}


def get(family: "str | Family", link: str | None = None) -> Family:
    """The family of that name, or the one given, with the link."""
    if isinstance(family, str) and family == Tweedie.name:
        raise BayesGLMError("The tweedie family needs its power: family=bayesglm.families.Tweedie(1.5).")
    if isinstance(family, str) and family in BUILT_IN:
        family = BUILT_IN[family]()
    if not isinstance(family, Family):
        raise BayesGLMError(f"Unknown family {family!r}. {suggestion(family, BUILT_IN)}")
    return family if link is None else family.with_link(link)
