"""The priors of smooths and monotone effects, added to those of a model's other columns."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesglm.design.design import Design
from bayesglm.design.geometry import Geometry
from bayesglm.design.layout import Curve
from bayesglm.errors import BayesGLMError
from bayesglm.model.baseline import Baseline
from bayesglm.model.default_prior import NU, WIDTH
from bayesglm.model.model import Model
from bayesglm.model.resolution import PriorChoices, plainly, resolve_priors
from bayesglm.numerics import Array
from bayesglm.priors.distributions import Distribution, Flat, HalfNormal, HalfStudentT, Normal, StudentT
from bayesglm.priors.resolved import Component, PriorSet, Shares, Smoothed

MAX_SDS = 100


def curve_components(model: Model, prior_of: Callable[[Curve], Distribution]) -> tuple[Component, ...]:
    """For one formula. Each curve is given a prior on its sds, or else on its total effect."""
    layout, found = model.schema.layout, []
    for curve in model.own_curves:
        places = curve.columns - layout.intercept * (1 + curve.predictor)
        if not curve.term.monotone:
            found.append(
                Component(places, Smoothed(curve.penalties, tuple(curve.sd_names), prior_of(curve)), curve.name)
            )
            continue
        found.append(Component(places[-1:], prior_of(curve), f"{curve.name}, first level to last"))
        found += [Component(places[:-1], Shares(), f"{curve.name}, its steps")] * (len(places) > 1)
    return tuple(found)


def monotone_shares(weights: Array, inner: Component) -> Array:
    """Each step's share of the total, from (draws, weights)."""
    total = weights[:, inner.places[-1:] + 1]
    return np.diff(weights[:, inner.places] / np.where(total, total, np.inf), prepend=0, append=1)


def require_few_sds(model: Model) -> None:
    if len(model.smooth_sds) > MAX_SDS:
        widest = max(model.curves, key=lambda curve: curve.level or 0).term.name
        raise BayesGLMError(
            f"The smooths have {len(model.smooth_sds):,} sds to learn, and the limit is {MAX_SDS}. '{widest}' has one "
            "for each level. For many levels, use one smooth and a group term, as in s(x) + (x|g)."
        )


def resolve_with_smooths(choices: PriorChoices, design: Design, geometry: Geometry, baseline: Baseline) -> PriorSet:
    """The other columns get the priors that they would have alone."""
    model, given = Model(design.schema, design.family, None), dict(choices.prior or {})  # type: ignore[arg-type]
    keys = {plainly(key): key for key in given}
    owners = ["" for _ in range(design.family.predictor_count)] + [f"{name}|" for name in model.parts]
    named = {c.name: keys.get(plainly(owners[c.predictor] + c.term.name)) for c in model.curves}
    others = replace(choices, prior={key: prior for key, prior in given.items() if key not in named.values()} or None)
    plain = resolve_priors(
        others, design.unpenalised, geometry.unpenalised(design.rows.layout, design.rows.basis), baseline
    )

    def prior_of(curve: Curve) -> Distribution:
        if (key := named[curve.name]) is not None:
            return _checked(key, given[key], curve)
        if not owners[curve.predictor]:
            scale = WIDTH * (baseline.unit or 1.0)
            return StudentT(NU, 0.0, scale) if curve.term.monotone else HalfStudentT(NU, scale)
        # A spread's likelihood may grow without bound where the mean fits a few rows, so its tails are light.
        return Normal(0.0, WIDTH) if curve.term.monotone else HalfNormal(WIDTH)

    def extended(priors: PriorSet, own: Model, part: Design, moments: Geometry, predictor: int) -> PriorSet:
        layout = own.schema.layout
        first = int(layout.intercept)
        before, after = max(layout.plain - first, 1), len(layout.names) - first
        slopes = tuple(replace(c, places=c.places // before * after + c.places % before) for c in priors.slopes)
        slopes += curve_components(own, lambda curve: prior_of(replace(curve, predictor=curve.predictor + predictor)))
        means = part.rows.basis.to_columns(moments.sums / moments.total)[layout.plain :]
        return replace(priors, slopes=slopes, means=np.append(priors.means, means))

    parts = {
        name: extended(plain.parts[name], model.parts[name], part, moments, k)
        for k, ((name, part), moments) in enumerate(zip(design.parts.items(), geometry.others, strict=True), 1)
    }
    return replace(extended(plain, model, design, geometry, 0), parts=parts)


def _checked(key: str, prior: object, curve: Curve) -> Distribution:
    if curve.term.monotone and isinstance(prior, Distribution):
        return prior
    if isinstance(prior, Distribution) and prior.positive and not isinstance(prior, Flat):
        return prior
    wanted = "its total effect, such as Normal(0, 1)" if curve.term.monotone else "its sd, such as HalfNormal(1)"
    raise BayesGLMError(f"prior['{key}'] must be a prior for {wanted}, not {prior!r}.")
