"""The PyMC model's variables, as arrays. Draws from any sampler carry these names, so PyMC and ArviZ accept them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayesglm.families import Parameter
from bayesglm.model.model import GroupParameters, Model, Parameters
from bayesglm.model.smooth_priors import curve_components, monotone_shares
from bayesglm.numerics import Array, lower_factor
from bayesglm.priors.distributions import Distribution, Flat
from bayesglm.priors.resolved import Component, JointNormal, JointStudentT, PriorSet, Shares, Shrinkage, Smoothed

CENTRED = "Intercept_centered"
ROW = "row"
STEP_CORRELATION = "step_correlation"
ROW_DATA = {"trials": "row_trials", "weights": "row_weights", "frequency": "row_frequency"}
"""The names under which the PyMC model holds those fields of the observations."""

type Variables = dict[str, tuple[tuple[str, ...], Array]]
"""Each variable's dimensions and values, the draws along a first axis."""


@dataclass(frozen=True)
class Naming:
    """The names and dimensions of a model's variables."""

    model: Model
    prefix: str = ""
    """Of every name, in the formula of a parameter."""

    @property
    def parts(self) -> list[Naming]:
        return [Naming(part, f"{name}_") for name, part in self.model.parts.items()]

    @property
    def priors(self) -> PriorSet:
        """Without any, as for the MLE, they are flat."""
        if self.model.priors:
            return self.model.priors
        slopes, family, own = self.model.slope_names, self.model.family, curve_components(self.model, lambda _: Flat())
        places = np.delete(np.arange(len(slopes) * family.predictor_count), [k for part in own for k in part.places])
        aux: dict[str, Distribution] = {
            own.name: Flat() for own in family.aux_parameters if self.model.dispersion is None
        }
        return PriorSet(
            slopes=(Component(places, Flat(), "slopes"),) * (len(places) > 0) + own,
            intercept=Flat() if self.model.schema.layout.intercept else None,
            means=np.zeros(len(slopes)),
            aux=aux,
            aux_given=tuple(aux),
            parts={name: Naming(part).priors for name, part in self.model.parts.items()},
            dispersion=self.model.dispersion,
            groups=tuple((Flat(),) * len(self.model.effect_names(group)) for group in self.model.schema.groups),
        )

    @property
    def by_class(self) -> tuple[str, ...]:
        return ("class",) if self.model.family.predictor_names else ()

    @property
    def weight_dims(self) -> tuple[str, ...]:
        return ("level", "coef") if self.priors.all_classes else (*self.by_class, f"{self.prefix}coef")

    @property
    def own_dims(self) -> tuple[str, ...]:
        return ("gap",) if self.model.family.absorbs_intercept else ()

    @property
    def free_own(self) -> list[tuple[Parameter, str, float]]:
        """Each constant that is estimated, the variable that carries its prior, and the power of exp(aux) that is."""
        priors, parameters = self.priors, self.model.family.parameters
        return [
            (p, *p.prior_variable(default=p.name not in priors.aux_given)) for p in parameters if p.name in priors.aux
        ]

    def places_of(self, own: Parameter) -> slice | int:
        """In aux."""
        return slice(None) if self.own_dims else self.model.family.parameters.index(own)

    def component(self, number: int) -> tuple[str, tuple[str, ...]]:
        """The variable that a prior on slopes is placed on, and its dimensions."""
        components = self.priors.slopes
        joint = self.by_class and isinstance(components[0].prior, JointNormal | JointStudentT)
        if len(components) == 1 and not joint and not self.model.curves:
            return "weights" if self.priors.all_classes else f"{self.prefix}beta", self.weight_dims
        return f"{self.prefix}beta_{number + 1}", (f"{self.prefix}coef_{number + 1}",)

    @property
    def response(self) -> str:
        name = self.model.schema.response.replace("/", "÷")
        taken = {*self.coords, ROW, "chain", "draw", "X", "offset", "beta", "weights", "Intercept", CENTRED}
        taken |= set(ROW_DATA.values())
        taken |= {"sigma", "shape", "theta", "phi", "gaps", "cutpoint", "root_dispersion", "shrinkage", "local"}
        taken |= {"rho", STEP_CORRELATION} if self.model.schema.timeline else set()
        taken |= {own.name for own in self.model.family.parameters}
        return (
            name
            if name not in taken
            and not name.startswith(
                ("beta_", "sd_", "cor_", "effects_", "z_", "shares_", *(part.prefix for part in self.parts))
            )
            else f"{name}_"
        )

    @property
    def coords(self) -> dict[str, list[Any]]:
        model, family = self.model, self.model.family
        coords: dict[str, list[Any]] = {f"{self.prefix}coef": model.slope_names} if model.slope_names else {}
        for part in self.parts:
            coords |= part.coords
        if self.by_class:
            coords |= {"class": list(family.predictor_names), "level": [str(level) for level in family.levels]}
        if self.own_dims:
            coords |= {"gap": list(range(1, family.aux_size + 1)), "cut": list(range(1, family.aux_size + 2))}
        for number, component in enumerate(self.priors.slopes):
            if (dims := self.component(number)[1]) != self.weight_dims:
                names = model.for_each_predictor(model.slope_names)
                coords[dims[0]] = [names[place] for place in component.places]
            if isinstance(component.prior, Smoothed):
                coords[f"{dims[0]}_sd"] = list(component.prior.names)
            elif isinstance(component.prior, Shares):
                coords[f"{dims[0]}_step"] = [*coords[dims[0]], names[component.places[-1] + 1]]
        for key, group in zip(model.group_keys, model.schema.groups, strict=True):
            coords |= {
                f"{key}_level": [str(level) for level in group.levels],
                f"{key}_effect": model.effect_names(group),
            }
            coords |= {f"{key}_pair": pairs} if (pairs := model.pair_names(group)) else {}
        return coords

    def variables(self, parameters: Parameters, *, standardised: bool = True) -> Variables:
        """`standardised` adds each group term's `z`, which is as large as its effects."""
        model, priors, draws = self.model, self.priors, len(parameters)
        found: Variables = {}
        first = int(model.schema.layout.intercept)
        coef, *others = model.by_formula(parameters.coef)
        slopes = weights = coef[..., first:]
        if model.reports_intercept:
            found[f"{self.prefix}Intercept"] = (self.by_class, parameters.coef[..., 0])
        if model.slope_names:
            found[f"{self.prefix}beta"] = ((*self.by_class, f"{self.prefix}coef"), slopes)
        for part, own_coef in zip(self.parts, others, strict=True):
            found |= part.variables(Parameters(own_coef, parameters.aux[:, :0], hyper=parameters.hyper))
        own = model.own_parameters(parameters)
        if self.own_dims:
            found[model.family.absorbed_in] = (("cut",), np.column_stack(list(own.values())))
        elif priors.aux:
            found |= {name: ((), values) for name, values in own.items()}
        for term, (group, values) in enumerate(zip(model.schema.groups, parameters.groups, strict=True)):
            key, to_origin = model.group_keys[term], np.linalg.inv(priors.from_origin(term))
            found |= _group_variables(key, bool(model.pair_names(group)), values, to_origin, standardised)
        if (timeline := model.schema.timeline) and not self.prefix:
            found[STEP_CORRELATION] = ((), correlation := timeline.correlation(parameters.hyper["serial"]))
            found["rho"] = ((), timeline.rho(correlation))
            if timeline.latent and standardised:
                dims, z = found[name := f"z_{model.group_keys[-1]}"]
                a = timeline.over(parameters.hyper["serial"], timeline.gaps_before(timeline.points))[..., None]
                found[name] = (dims, (z - a * np.roll(z, 1, axis=1)) / np.sqrt(1 - a**2))
        if first:
            found[self.prefix + CENTRED] = (self.by_class, parameters.coef[..., 0] + slopes @ priors.means)
        for parameter, name, power in self.free_own:
            found[name] = (self.own_dims, np.exp(power * parameters.aux[:, self.places_of(parameter)]))
        if priors.all_classes:
            weights = np.insert(slopes, 0, 0.0, axis=1) + parameters.hyper["reference"][:, None]
        for number, component in enumerate(priors.slopes):
            name, dims = self.component(number)
            found[name] = (
                dims,
                weights if dims == self.weight_dims else weights.reshape(draws, -1)[:, component.places],
            )
            if isinstance(component.prior, Smoothed):
                found[f"sd_{name}"] = ((f"{dims[0]}_sd",), sds := component.prior.sds(parameters.hyper))
                found[f"z_{name}"] = (dims, found[name][1] / component.prior.scales(sds))
            elif isinstance(component.prior, Shares):
                found[f"shares_{name}"] = ((f"{dims[0]}_step",), monotone_shares(weights.reshape(draws, -1), component))
            elif isinstance(component.prior, Shrinkage) and "shrinkage" in parameters.hyper:
                shrinkage, local, shrunk = parameters.hyper["shrinkage"], parameters.hyper.get("local"), found[name][1]
                scales = component.prior.scales(shrinkage[:, None], model.family.dispersion(parameters.aux), local)
                found["shrinkage"] = ((), shrinkage)
                found["z_weights"] = (dims, shrunk / scales.reshape(shrunk.shape))
                if local is not None:
                    found["local"] = (dims, local.reshape(shrunk.shape))
        return found

    def parameters(self, values: dict[str, Array]) -> Parameters:
        """The inverse of `variables`, for draws that PyMC made."""
        model, priors, draws = self.model, self.priors, len(next(iter(values.values())))
        shape = (draws, *model.family.predictor_shape)
        coef = values.get(f"{self.prefix}beta", np.zeros((*shape, 0)))
        if model.schema.layout.intercept:
            coef = np.concatenate([(values[self.prefix + CENTRED] - coef @ priors.means)[..., None], coef], axis=-1)
        hyper: dict[str, Array] = {}
        for number, component in enumerate(priors.slopes):
            if isinstance(component.prior, Smoothed):
                hyper |= dict(zip(component.prior.names, values[f"sd_{self.component(number)[0]}"].T, strict=True))
        if self.prefix:
            return Parameters(coef, np.zeros((draws, 0)), hyper=hyper)
        for part in (part.parameters(values) for part in self.parts):
            coef, hyper = np.concatenate([coef, part.coef], axis=-1), hyper | part.hyper
        aux = np.full((draws, model.family.aux_size), np.log(priors.dispersion or 1.0))
        for own, name, power in self.free_own:
            aux[:, self.places_of(own)] = np.log(values[name]) / power
        groups = []
        for term, key in enumerate(model.group_keys):
            sd = values[f"sd_{key}"]
            cholesky = sd[..., None] * np.eye(sd.shape[-1])
            if f"cholesky_{key}" in values:
                cholesky[(slice(None), *np.tril_indices(sd.shape[-1]))] = values[f"cholesky_{key}"]
                cholesky = lower_factor(priors.from_origin(term) @ cholesky)
            groups.append(GroupParameters(cholesky, values[f"effects_{key}"]))
        if timeline := model.schema.timeline:
            hyper["serial"] = timeline.unconstrained(values[STEP_CORRELATION])
        hyper |= {"shrinkage": values["shrinkage"]} if "shrinkage" in values else {}
        hyper |= {"local": values["local"].reshape(draws, -1)} if "local" in values else {}
        hyper |= {"reference": values["weights"][:, 0]} if priors.all_classes else {}
        return Parameters(coef, aux, tuple(groups), hyper)


def _group_variables(
    key: str, correlated: bool, values: GroupParameters, to_origin: Array, standardised: bool
) -> Variables:
    """`to_origin` moves effects to the origin of the term's prior."""
    placed = (values if standardised else replace(values, effects=values.effects[:, :0])).changed(to_origin)
    by_level = (f"{key}_level", f"{key}_effect")
    found: Variables = {f"sd_{key}": (by_level[1:], values.sd)}
    if correlated:
        found[f"cor_{key}"] = ((f"{key}_pair",), values.correlations)
        found[f"cholesky_{key}"] = (
            (f"{key}_packed",),
            placed.cholesky[(slice(None), *np.tril_indices(values.sd.shape[-1]))],
        )
    found[f"effects_{key}"] = (by_level, values.effects)
    if not standardised:
        return found
    # A point estimate's covariance may be singular.
    inverse = np.linalg.inv(placed.cholesky) if len(placed.cholesky) > 1 else np.linalg.pinv(placed.cholesky)
    return found | {f"z_{key}": (by_level, placed.effects @ inverse.mT)}
