"""Priors that shrink all the slopes together."""

from dataclasses import KW_ONLY, dataclass, field
from numbers import Real

from bayesglm.errors import BayesGLMError
from bayesglm.priors.distributions import Prior


@dataclass(frozen=True, repr=False)
class ElasticNet(Prior):
    """The penalty λ·(l1_ratio·Σ|w| + (1 − l1_ratio)·Σw²) on deviance/n, and the prior that it equals.

    Parameters
    ----------
    lam
        λ. Without it, MAP picks it by cross-validation. MCMC needs it, except for `Ridge` and `Lasso`.
    l1_ratio
        From 0 for ridge to 1 for the lasso.
    standardize
        Whether to penalise w·sd(x). That is the default only where the package picks λ.

    Examples
    --------
    >>> fit = bg.fit("y ~ .", bg.datasets.sparse_signals(), prior=bg.ElasticNet(0.5, l1_ratio=0.8), method="map")
    """

    lam: float | None = None
    l1_ratio: float = 0.5
    _: KW_ONLY
    standardize: bool | None = None

    def __post_init__(self) -> None:
        if self.lam is not None:
            if isinstance(self.lam, Real) and self.lam == 0:
                raise BayesGLMError("A penalty's lam must be above zero. For no penalty, use method='mle' or Flat().")
            self._require("lam")
        self._require("l1_ratio", positive=False)
        if not 0 <= self.l1_ratio <= 1:
            raise BayesGLMError(f"l1_ratio must lie between 0 (ridge) and 1 (lasso), not {self.l1_ratio}.")
        object.__setattr__(
            self, "standardize", self.lam is None if self.standardize is None else bool(self.standardize)
        )

    def __repr__(self) -> str:
        parts = [] if self.lam is None else [f"{self.lam:.4g}"]
        parts += [f"l1_ratio={self.l1_ratio:g}"] if type(self) is ElasticNet else []
        parts += [f"standardize={self.standardize}"] if self.standardize != (self.lam is None) else []
        return f"{type(self).__name__}({', '.join(parts)})"


@dataclass(frozen=True, repr=False)
class Ridge(ElasticNet):
    """The penalty λ·Σw², which is the prior Normal(0, √(φ/(nλ))).

    Parameters
    ----------
    lam
        λ. Without it, MAP picks it by cross-validation and MCMC learns the prior's scale.
    standardize
        As for `ElasticNet`.

    Examples
    --------
    >>> bg.fit("Sales ~ TV + Radio", ads, prior=bg.Ridge(100), method="map").coef.round(3).to_dict()
    {'Intercept': 4.465, 'TV': 0.043, 'Radio': 0.134}
    """

    l1_ratio: float = field(default=0.0, init=False)


@dataclass(frozen=True, repr=False)
class Lasso(ElasticNet):
    """The penalty λ·Σ|w|, which is the prior Laplace(0, 2φ/(nλ)).

    Parameters
    ----------
    lam
        λ. Without it, MAP picks it by cross-validation and MCMC learns the prior's scale.
    standardize
        As for `ElasticNet`.

    Examples
    --------
    >>> fit = bg.fit("y ~ .", bg.datasets.sparse_signals(), prior=bg.Lasso(1.0), method="map")
    >>> list(fit.coef.index[fit.coef != 0])
    ['Intercept', 'x1', 'x2', 'x5']
    """

    l1_ratio: float = field(default=1.0, init=False)


def penalty(lam: float | None, l1_ratio: float, *, standardize: bool) -> ElasticNet:
    """Under its most specific name."""
    if l1_ratio in (0, 1):
        return (Lasso if l1_ratio else Ridge)(lam, standardize=standardize)
    return ElasticNet(lam, l1_ratio, standardize=standardize)


@dataclass(frozen=True, repr=False)
class Horseshoe(Prior):
    """The regularised horseshoe on standardised slopes, with one global scale. It needs method="mcmc".

    Parameters
    ----------
    expected_nonzero
        A guess at how many slopes matter, which sets the global scale. By default it is a tenth of them, and at least
        one.
    slab
        The standard deviation of the large slopes, in the units of the default prior.

    Examples
    --------
    >>> fit = bg.fit("y ~ .", bg.datasets.sparse_signals(), prior=bg.Horseshoe(expected_nonzero=3), seed=1)
    >>> sorted(fit.coef.abs().nlargest(3).index)
    ['x1', 'x2', 'x5']
    """

    expected_nonzero: float | None = None
    slab: float = 2.5

    def __post_init__(self) -> None:
        self._require("slab")
        if self.expected_nonzero is not None:
            self._require("expected_nonzero")

    def __repr__(self) -> str:
        return "Horseshoe()" if self == Horseshoe() else super().__repr__()
