"""A model together with its rows, and the densities that algorithms work on."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesglm.design.design import Design
from bayesglm.design.geometry import Geometry, conditioned
from bayesglm.design.rows import Block
from bayesglm.families import Family
from bayesglm.model.baseline import Baseline, fit_baseline
from bayesglm.model.compression import as_rows, compressed_kernel
from bayesglm.model.default_prior import constant_combination
from bayesglm.model.density import Likelihood, Posterior
from bayesglm.model.identification import require_identified
from bayesglm.model.kernel import Kernel, QuadraticKernel, shaped
from bayesglm.model.model import Model, Parameters
from bayesglm.model.normaliser import Normaliser
from bayesglm.model.prior_density import PriorDensity
from bayesglm.model.resolution import PriorChoices, resolve_priors
from bayesglm.model.smooth_priors import require_few_sds, resolve_with_smooths
from bayesglm.numerics import Array
from bayesglm.priors import ElasticNet, Horseshoe
from bayesglm.priors.resolved import PriorSet, Shrinkage

if TYPE_CHECKING:
    from bayesglm.inference.optimize.marginal.search import Peak
    from bayesglm.model.joint import Joint
    from bayesglm.model.pattern import Pattern

MAX_TAIL, MAX_UPDATES = 1500, 1e7
"""Beyond these, a rough mode is found sooner by conjugate gradients than by a complete factor."""


@dataclass(frozen=True)
class Problem:
    design: Design
    baseline: Baseline
    model: Model
    known_geometry: Geometry | None
    """Shrinking priors need none, and so take any number of columns. See `with_geometry`."""
    warm_start: Array | None = None
    """The likelihood's maximum, where that is known and well determined: the coefficients, and any aux but φ."""
    peaks: tuple["Peak", ...] = ()
    """Those of the marginal likelihood, if there are group terms and they are known."""
    pins: Array | None = None
    """In the search for a MAP under priors with bounds. See `BoundedRows`."""

    @staticmethod
    def of(design: Design, choices: PriorChoices, *, with_priors: bool = True) -> Problem:
        choices.check(design)
        smoothed, choices = design.schema.formula.smooths, choices.beside_smooths(design.schema)
        require_few_sds(Model(design.schema, design.family, None))
        baseline, geometry = fit_baseline(design), None
        if not isinstance(choices.prior, ElasticNet | Horseshoe):
            design, geometry = conditioned(design)
        resolve: Any = resolve_with_smooths if smoothed else resolve_priors
        priors = resolve(choices, design, geometry, baseline) if with_priors else None
        dispersion = None if choices.dispersion is None else float(choices.dispersion)
        return Problem(design, baseline, Model(design.schema, design.family, priors, dispersion), geometry)

    def with_geometry(self) -> Problem:
        """In well-conditioned working coordinates, which everything below needs."""
        if self.known_geometry is not None:
            return self
        design, geometry = conditioned(self.design)
        return replace(self, design=design, known_geometry=geometry)

    def with_priors(self, priors: PriorSet, warm_start: Array | None) -> Problem:
        """What does not depend on the priors is kept, and with it the kernel's last pass over the rows."""
        return self._keeping_work(model=replace(self.model, priors=priors), warm_start=warm_start)

    def with_peaks(self, peaks: tuple["Peak", ...]) -> Problem:
        return self._keeping_work(peaks=peaks)

    def with_pins(self, pins: Array) -> Problem:
        return self._keeping_work(pins=pins)

    def _keeping_work(self, **changes: Any) -> Problem:
        other = replace(self, **changes)
        kept = vars(self).keys() & {"start", "kernel", "normaliser", "joint", "pattern", "unpenalised"}
        vars(other).update({name: vars(self)[name] for name in kept})
        return other

    def with_plug_in(self, dispersion: float) -> Problem:
        """With φ held at a penalised fit's own estimate."""
        assert self.model.priors is not None
        priors = replace(self.model.priors, aux={}, dispersion=dispersion, plug_in=True)
        return replace(self, model=replace(self.model, priors=priors, dispersion=dispersion))

    @property
    def family(self) -> Family:
        return self.design.family

    @property
    def noisy(self) -> bool:
        """Whether the first free aux is the log of the noise's variance."""
        return self.likelihood.free_aux > 0 and self.family.aux_parameters[0].dispersion

    @property
    def geometry(self) -> Geometry:
        assert self.known_geometry is not None
        return self.known_geometry

    @cached_property
    def in_x(self) -> Array:
        """The place of each of the model's coefficients among the working ones."""
        places = shaped(self.family, np.arange(len(self.model.coef_names)))
        return self.design.rows.basis.unordered(places).ravel()

    @cached_property
    def plain(self) -> Array:
        """Which of the working coefficients are not under the prior of a smooth or a monotone effect."""
        found = np.ones(len(self.in_x), bool)
        for curve in self.model.curves:
            found[self.in_x[curve.columns]] = False
        return found

    @cached_property
    def unpenalised(self) -> Problem:
        """The likelihood of the `plain` coefficients, which has a maximum to start from."""
        design, others = self.design.unpenalised, self.baseline.others
        baseline = replace(self.baseline, others=others[self.plain[len(self.plain) - len(others) :]])
        geometry = self.geometry.unpenalised(self.design.rows.layout, self.design.rows.basis)
        return Problem(design, baseline, replace(self.model, schema=design.schema, priors=None), geometry)

    def from_plain(self, values: Array) -> Array:
        """Along the first axis, with zeros for the other coefficients."""
        found = np.zeros((len(self.plain), *values.shape[1:]))
        found[self.plain] = values[: self.plain.sum()]
        return found

    @cached_property
    def start(self) -> Array:
        """The working coefficients nearest to the intercept-only fit."""
        layout = self.design.schema.layout
        if self.model.curves:
            return self.from_plain(self.unpenalised.start)
        if layout.intercept:
            constant = self.design.rows.basis.from_coef(np.eye(1, len(layout.names))[0])
        else:
            constant = constant_combination(self.geometry)[0]
        return np.append(np.outer(self.baseline.intercept, constant), self.baseline.others)

    @cached_property
    def units(self) -> Array:
        """For each coefficient, a large but plausible change in its predictor."""
        others = len(self.baseline.others)
        return np.repeat([self.baseline.unit or 1.0, 1.0], [len(self.start) - others, others])

    @cached_property
    def kernel(self) -> Kernel:
        return compressed_kernel(self.design, self.geometry, self.start)

    @cached_property
    def normaliser(self) -> Normaliser:
        return Normaliser(self.family, self.design.rows.without_predictors())

    @cached_property
    def likelihood(self) -> Likelihood:
        return Likelihood(self.family, self.kernel, self.normaliser, self.model.dispersion)

    @cached_property
    def posterior(self) -> Posterior:
        assert self.model.priors is not None
        squares = np.tile(self.geometry.gram.diagonal(), self.family.predictor_count)
        squares = np.append(squares, [self.geometry.total] * len(self.baseline.others))
        errors, free_aux = self.units / np.sqrt(np.where(squares > 0, squares, 1)), self.likelihood.free_aux
        prior = PriorDensity.of(self.model.priors, self.design, self.geometry, free_aux, errors, self.pins)
        return Posterior(self.likelihood, prior)

    @cached_property
    def joint(self) -> "Joint":
        """For a model with group terms, smooths or serial correlation."""
        schema = self.design.schema
        if not schema.groups and not schema.timeline and isinstance(self.kernel, QuadraticKernel):
            return self.joint_of(as_rows(self.kernel))
        self.design.require_memory("A group term" if schema.groups else "With this family, a smooth")
        require_identified(self.model, block := self.design.rows.whole())
        return self.joint_of(block)

    def joint_of(self, block: Block) -> "Joint":
        """It loads Numba."""
        from bayesglm.model.joint import Joint
        from bayesglm.model.serial import LatentSeries, SerialErrors

        schema, parts = self.design.schema, (self.model, block, self.posterior.prior.extra if self.model.priors else 0)
        if schema.timeline is None or schema.timeline.latent:
            return (LatentSeries if schema.timeline else Joint)(*parts, self.in_x)
        return SerialErrors(*parts, self.in_x, self.design.moments)

    @cached_property
    def pattern(self) -> "Pattern":
        from bayesglm.model.pattern import pattern_of

        return pattern_of(self.joint, MAX_TAIL, MAX_UPDATES, dense_tail=True)

    @property
    def to_shrunk(self) -> Array:
        """From the coefficients to coordinates that end in the standardised weights under the learned scale."""
        part = self.model.priors and self.model.priors.learned
        assert part and isinstance(part.prior, Shrinkage)
        return self.posterior.prior.coordinates.standardised(part.prior.spread, part.places)

    def parameters(self, x: Array) -> Parameters:
        """From a batch of the vectors that `posterior`, or else `likelihood`, takes."""
        extra = x.shape[1] - len(self.start) - self.likelihood.free_aux
        working, aux = self.likelihood.split(x[:, extra:])
        coef = self.design.rows.basis.to_coef(shaped(self.family, working))
        return Parameters(coef, aux, hyper={"reference": x[:, :extra]} if extra else {})

    def coefficient_root(self, root: Array) -> Array:
        """A factor of a covariance of x, as `Estimate.root` holds it."""
        moved = self.parameters(root.T)
        return np.hstack([moved.coef.reshape(len(moved), -1), moved.aux * (self.likelihood.free_aux > 0)]).T
