from dataclasses import dataclass

from bayesglm.errors import BayesGLMError
from bayesglm.families.base import Family
from bayesglm.families.binomial import Binomial
from bayesglm.families.observations import Observations
from bayesglm.numerics import Array


@dataclass(frozen=True, repr=False)
class Bernoulli(Binomial):
    """Yes or no: the binomial with one trial.

    Examples
    --------
    >>> data = bg.datasets.exams()
    >>> fit = bg.fit("passed ~ study", data, "bernoulli", method="mle")
    >>> list(fit.params.index)
    ['Intercept', 'study']
    """

    name = "bernoulli"
    has_trials = False
    formulas = Binomial.formulas | {r"a(\phi)": "1", r"c(y, \phi)": "0", r"\operatorname{Var} y": r"\mu(1-\mu)"}

    def observe(self, response: str, values: Array, weights: Array | None, frequency: Array | None) -> Observations:
        if values.ndim == 2:
            raise BayesGLMError(f"The bernoulli family takes one column. For '{response}', use family='binomial'.")
        return Family.observe(self, response, values, weights, frequency)
