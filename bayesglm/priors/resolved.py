"""A model's priors with every default filled in. These are plain data, free of the training rows, and are saved.

Priors on slopes apply to the weights: a row of slopes for each linear predictor, flattened. A softmax under a
penalty has a row for every class, the reference included, and reports differences from the first row.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, special

from bayesglm.numerics import Array
from bayesglm.priors.distributions import Distribution, Flat, Prior
from bayesglm.priors.penalties import ElasticNet, Horseshoe


@dataclass(frozen=True, repr=False)
class JointNormal(Prior):
    mean: Array
    cholesky: Array
    """The lower factor of the covariance."""
    label: str

    def __repr__(self) -> str:
        return self.label


@dataclass(frozen=True, repr=False)
class JointStudentT(Prior):
    """root·(x − mean) is a standard multivariate t."""

    nu: float
    mean: Array
    root: Array
    """Square. rootᵀ·root is the inverse of the scale matrix."""
    label: str
    leading: int = 0
    """So many of the first rows are an independent t: the intercept's, where the slopes' columns span a constant."""

    @property
    def blocks(self) -> list[slice]:
        """The rows of each independent t."""
        return [slice(0, self.leading)] * (self.leading > 0) + [slice(self.leading, len(self.root))]

    @cached_property
    def cholesky(self) -> Array:
        """The lower factor of the scale matrix."""
        lower = np.linalg.qr(self.root[:, ::-1], mode="r")[::-1, ::-1]
        return linalg.lapack.dtrtri(lower * np.sign(np.diag(lower))[:, None], lower=True)[0]

    def log_density(self, x: Any, xp: Any = np) -> Any:
        """Over the last axis and up to a constant, in NumPy or PyTensor."""
        squares = ((x - self.mean) @ self.root.T) ** 2
        return sum(
            -(self.nu + rows.stop - rows.start) / 2 * xp.log1p(squares[..., rows].sum(axis=-1) / self.nu)
            for rows in self.blocks
        )

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        standard = rng.standard_normal((count, len(self.mean)))
        for rows in self.blocks:
            standard[:, rows] /= np.sqrt(rng.chisquare(self.nu, (count, 1)) / self.nu)
        return self.mean + np.linalg.solve(self.root, standard.T).T

    def __repr__(self) -> str:
        return self.label


@dataclass(frozen=True, repr=False)
class Penalised(Prior):
    """A penalty with a given λ: the density ∝ exp(−l1·|w| − l2·w²/2), whose rates are divided by φ."""

    penalty: ElasticNet
    rows: float
    spread: Array
    """What multiplies each weight: its column's sd, or 1."""

    def rates(self, phi: Any = 1.0) -> tuple[Any, Any]:
        assert self.penalty.lam is not None
        strength, share = self.rows * self.penalty.lam / phi, self.penalty.l1_ratio
        return strength * share / 2 * self.spread, strength * (1 - share) * self.spread**2

    def log_normaliser(self, phi: Any, xp: Any = np, erfcx: Any = special.erfcx) -> Any:
        """Of each weight's density, in NumPy or PyTensor."""
        l1, l2 = self.rates(phi)
        if self.penalty.l1_ratio == 1:
            return xp.log(2 / l1)
        return xp.log(xp.sqrt(2 * np.pi / l2) * erfcx(l1 / xp.sqrt(2 * l2)))

    def describe(self, phi: float | None) -> str:
        assert self.penalty.lam is not None
        target, strength = "w·sd(x)" if self.penalty.standardize else "w", self.rows * self.penalty.lam
        if self.penalty.l1_ratio == 0:
            prior = f"Normal(0, √(φ/{strength:.4g}))" if phi is None else f"Normal(0, {np.sqrt(phi / strength):.4g})"
        elif self.penalty.l1_ratio == 1:
            prior = f"Laplace(0, 2φ/{strength:.4g})" if phi is None else f"Laplace(0, {2 * phi / strength:.4g})"
        else:
            half, unit = strength / 2 / (phi or 1), "" if phi else "/φ"
            share = self.penalty.l1_ratio
            prior = f"exp(−{half * share:.4g}·|w|{unit} − {half * (1 - share):.4g}·w²{unit})"
        return f"{self.penalty}: λ = {self.penalty.lam:.4g}, which is {target} ~ {prior}"


@dataclass(frozen=True, repr=False)
class Shrinkage(Prior):
    """A learned scale τ = `shrinkage`·`unit`, times √φ where there is a dispersion, for the weights times `spread`.

    Ridge: Normal(0, τ). Lasso: Laplace(0, τ). Horseshoe: Normal(0, 1/√(1/(τ·local)² + 1/slab²)), local ~ HalfCauchy(1).
    """

    kind: ElasticNet | Horseshoe
    spread: Array
    hyperprior: Distribution
    """On `shrinkage`."""
    unit: float
    slab: float

    @property
    def name(self) -> str:
        return "horseshoe" if isinstance(self.kind, Horseshoe) else "lasso" if self.kind.l1_ratio else "ridge"

    def scales(self, shrinkage: Any, phi: Any, local: Any = None) -> Any:
        """Of the weights' densities, in NumPy or PyTensor. Only the horseshoe has `local`."""
        tau = shrinkage * self.unit * phi**0.5
        return (tau if local is None else ((tau * local) ** -2 + self.slab**-2) ** -0.5) / self.spread

    def __repr__(self) -> str:
        return f"{self.kind}, with the shared scale learned: shrinkage ~ {self.hyperprior}"


@dataclass(frozen=True, repr=False)
class Smoothed(Prior):
    """Independent normals about zero, whose precisions are Σ penalties / sd². Each sd is learned."""

    penalties: Array
    names: tuple[str, ...]
    """Of the sds."""
    hyperprior: Distribution

    def scales(self, sds: Any) -> Any:
        """In NumPy or PyTensor."""
        return ((sds**2 + 1e-200) ** -1 @ self.penalties) ** -0.5

    def sds(self, hyper: dict[str, Array]) -> Array:
        return np.column_stack([hyper[name] for name in self.names])

    def __repr__(self) -> str:
        return f"Normal, by its wiggliness, with sd ~ {self.hyperprior}"


@dataclass(frozen=True, repr=False)
class Shares(Prior):
    """For a monotone effect's inner levels: steps are uniform shares of its total, the weight that follows them."""

    def __repr__(self) -> str:
        return "Dirichlet(1) shares of that total"


@dataclass(frozen=True)
class Component:
    places: Array
    """Among the weights."""
    prior: Prior
    label: str


@dataclass(frozen=True)
class PriorSet:
    slopes: tuple[Component, ...]
    intercept: Distribution | JointNormal | JointStudentT | None
    """At `means`."""
    means: Array
    """Of the slopes' columns."""
    aux: dict[str, Distribution] = field(default_factory=dict)
    """For each of the family's constants that is estimated."""
    aux_given: tuple[str, ...] = ()
    """Those that are not defaults, and so are on the parameter itself. See `Parameter.prior_variable`."""
    parts: dict[str, PriorSet] = field(default_factory=dict)
    """For each parameter that has a formula, the priors of its fixed effects."""
    dispersion: float | None = None
    """A φ that is held fixed."""
    plug_in: bool = False
    by_term: bool = False
    """Whether `prior` was a dict, in which a penalty covers only the terms that it was given to."""
    all_classes: bool = False
    groups: tuple[tuple[Distribution, ...], ...] = ()
    """For each group term, a prior on each sd. Correlations are uniform: LKJ(1)."""
    group_origins: tuple[Array, ...] = ()
    """For each group term, the values of its columns at which its intercept's sd has that prior. If empty, zero."""
    widened: tuple[str, ...] = ()
    """The defaults that were made wider because the data contradicted them: slopes, intercept or a constant."""
    contradicted: tuple[str, ...] = ()
    """The parameters whose priors the user gave, and the data contradict."""

    def from_origin(self, term: int) -> Array:
        """The matrix that takes a level's effects at a group term's origin to those at zero."""
        size = len(self.groups[term])
        origin = self.group_origins[term] if self.group_origins else np.zeros(size)
        return np.kron(np.eye(size // len(origin)), np.eye(len(origin)) - np.outer(np.eye(len(origin))[0], origin))

    def shared[T: Prior](self, kind: type[T]) -> T | None:
        """The first prior on slopes that is of that kind."""
        return next((part.prior for part in self.slopes if isinstance(part.prior, kind)), None)

    @property
    def learned(self) -> Component | None:
        """The slopes that share a learned scale."""
        return next((part for part in self.slopes if isinstance(part.prior, Shrinkage)), None)

    @property
    def smooth_sds(self) -> dict[str, Distribution]:
        """The prior of each, in every formula."""
        smoothed = [prior for prior in self.on_coefficients if isinstance(prior, Smoothed)]
        return {name: prior.hyperprior for prior in smoothed for name in prior.names}

    @property
    def bounded(self) -> bool:
        """Whether any coefficient is."""
        return any(isinstance(prior, Distribution) and prior.bounded for prior in self.on_coefficients)

    @property
    def flat(self) -> list[str]:
        """What has an improper prior."""
        named = [(part.label, part.prior) for part in self.slopes]
        named += [("the intercept", self.intercept), *self.aux.items()]  # type: ignore
        own = [label for label, prior in named if isinstance(prior, Flat)]
        return own + [f"{label} of {name}" for name, part in self.parts.items() for label in part.flat]

    @property
    def on_coefficients(self) -> list[Prior | None]:
        others = [prior for part in self.parts.values() for prior in part.on_coefficients]
        return [self.intercept, *(part.prior for part in self.slopes), *others]

    @property
    def has_default_slopes(self) -> bool:
        return any(isinstance(part.prior, JointNormal | JointStudentT) for part in self.slopes) or any(
            part.has_default_slopes for part in self.parts.values()
        )

    @property
    def flat_coefficients(self) -> bool:
        return any(isinstance(prior, Flat) for prior in self.on_coefficients)
