"""The model with an intercept alone, which gives every method its start and the default priors their scale."""

from dataclasses import dataclass, field, replace

import numpy as np

from bayesglm.design.design import Design
from bayesglm.design.rows import Block, Rows
from bayesglm.errors import BayesGLMError
from bayesglm.families import Family
from bayesglm.families.links import IDENTITY
from bayesglm.model.kernel import RowKernel
from bayesglm.numerics import Array, weighted_sum

MAX_STEPS = 50
SAMPLE_ROWS = 4096


@dataclass(frozen=True)
class Baseline:
    intercept: Array
    """One for each linear predictor, allowing for the offset."""
    aux: Array
    """Of the family's constants."""
    unit: float
    """s: a large but plausible change in the predictor. It is 0 if a response with a dispersion does not vary."""
    root_dispersion: float
    """The scale of the default prior on the family's own parameter."""
    total: float
    """Rows, counted by frequency."""
    saturated: float
    """The greatest that a dispersed family's kernel can be."""
    centres: tuple[float, ...] = ()
    """For each parameter that has a formula, its predictor's typical value, allowing for the offset."""
    others: Array = field(default_factory=lambda: np.zeros(0))
    """The working coefficients of those formulas that come nearest to the `centres`."""

    @property
    def dispersion(self) -> float:
        return self.root_dispersion**2 or 1.0


def fit_baseline(design: Design) -> Baseline:
    family, base = design.family, design.family.without_formulas
    found = _with_constants(design, base)
    if base.dispersed and not family.modelled:
        return found
    pairs = zip(base.aux_parameters, found.aux, strict=True)
    aux = np.array([np.log(found.dispersion) if own.dispersion else value for own, value in pairs])
    if not family.modelled:
        return replace(found, aux=aux)
    starts, centres, others = dict(zip(base.parameters, aux, strict=True)), [], []
    for own, side in zip(family.modelled, design.rows.sample(SAMPLE_ROWS).others, strict=True):
        centres.append(own.power * starts[own] - side.offset.mean() + 0.0)
        others.append(centres[-1] * np.linalg.lstsq(side.X.gram(), side.X.transpose_times(np.ones(len(side.X))))[0])
    aux = np.array([starts[own] for own in family.parameters])
    return replace(found, aux=aux, centres=tuple(centres), others=np.concatenate(others))


def _with_constants(design: Design, family: Family) -> Baseline:
    rows = design.rows.without_predictors()
    few = rows.sample(64)
    _require_information(family, rows, few, design.schema.response)
    additive = (
        family.support == "real" and family.link == IDENTITY and not family.constrained and few.offset is not None
    )
    origin = float(np.median(few.observed.y))  # squares about a typical value keep their digits

    def moments(block: Block) -> tuple[Array, ...]:
        observed, ones = block.observed, np.ones(len(block))
        offset = np.zeros(len(block)) if block.offset is None else block.offset
        y = observed.y - offset if additive else observed.y
        first = np.atleast_2d(y)[0] - origin
        saturated = family.saturated_kernel(observed.y, np.zeros(1)) if family.dispersed else offset
        sums = weighted_sum(np.array([ones, first, first**2, offset, saturated]), observed.mass)
        return weighted_sum(ones, observed.frequency), sums, weighted_sum(family.shares(y), observed.mass)

    total, (mass, first, second, offset, saturated), statistics = rows.sum(moments)
    mean, spread = origin + first / mass, max(second - first**2 / mass, 0.0)
    spread = 0.0 if spread <= 1e-15 * second else spread
    intercept, aux = family.start(statistics / mass, float(mass))
    centre, intercept = np.asarray(intercept), np.atleast_1d(intercept).astype(float)
    if few.offset is not None and not additive:
        intercept = _allow_for_offset(family, rows, intercept - offset / mass, aux)
    if not np.isfinite(intercept).all():
        raise BayesGLMError(
            f"The {family.link.name} link cannot give the mean of '{design.schema.response}', {mean:g}."
        )
    unit = 1.0
    if not family.link.unitless:
        # A family with no dispersion has a spread of its own, even where the rows show none.
        own = 0.0 if spread or family.has_dispersion else family.variance_at(centre, aux)
        unit = float(np.sqrt(spread / mass + np.sum(own)) / np.abs(family.link.slope(centre)))
    scale = family.root_dispersion_scale(np.asarray(mean), np.asarray(spread / total)) if spread else 0.0
    return Baseline(intercept, aux, unit, scale, float(total), float(saturated))


def _require_information(family: Family, rows: Rows, few: Block, response: str) -> None:
    if (found := family.informative(few.observed)) is None or found[0].any():
        return
    if not any(rows.map(lambda block: (family.informative(block.observed) or found)[0].any())):
        raise BayesGLMError(f"To fit '{response}', the {family.name} family needs {found[1]}.")


def _allow_for_offset(family: Family, rows: Rows, intercept: Array, aux: Array) -> Array:
    """Fisher scoring with the step capped, since it may start far away. It stays put if there is no maximum."""
    kernel, start = RowKernel(family, rows, 1), intercept
    if family.constrained:
        offsets = np.concatenate(list(rows.map(lambda block: np.array([block.offset.min(), block.offset.max()]))))  # type: ignore
        options = intercept + offsets.mean() - np.array([[offsets.mean()], [offsets.min()], [offsets.max()]])
        options = np.vstack([intercept, options])
        return options[np.argmax(np.nan_to_num(kernel.value(options, np.tile(aux, (4, 1))), nan=-np.inf))]
    for _ in range(MAX_STEPS):
        _, gradient, information = kernel.curvature(intercept, aux, expected=True)
        size = len(intercept)
        step = np.linalg.lstsq(np.nan_to_num(information[:size, :size]), np.nan_to_num(gradient[:size]))[0]
        intercept = intercept + np.clip(step, -2, 2)
        if np.abs(step).max() < 1e-2:
            return intercept
    return start
