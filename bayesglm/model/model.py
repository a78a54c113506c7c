"""A model, and the values of its parameters."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bayesglm.design.layout import Curve
from bayesglm.design.schema import Group, Schema
from bayesglm.families import Family
from bayesglm.families.distributional import OfParameter
from bayesglm.numerics import Array, lower_factor
from bayesglm.priors.resolved import Penalised, PriorSet


@dataclass(frozen=True)
class GroupParameters:
    """For one group term, with m effects for each level: the term's columns, for each linear predictor."""

    cholesky: Array
    """(draws, m, m), of the effects' covariance."""
    effects: Array
    """(draws, levels, m)."""

    @cached_property
    def sd(self) -> Array:
        return np.linalg.norm(self.cholesky, axis=-1)

    @cached_property
    def correlations(self) -> Array:
        """(draws, pairs), in the order of `np.triu_indices`."""
        unit = self.cholesky / np.where(self.sd, self.sd, np.nan)[..., None]
        first, second = np.triu_indices(self.sd.shape[-1], 1)
        return np.clip((unit[:, first] * unit[:, second]).sum(axis=-1), -1, 1)

    def changed(self, matrix: Array) -> GroupParameters:
        """For the effects times this matrix."""
        if np.array_equal(matrix, np.eye(len(matrix))):
            return self
        return GroupParameters(lower_factor(matrix @ self.cholesky), self.effects @ matrix.T)


@dataclass(frozen=True)
class Parameters:
    """Each array's first axis runs over draws, chain by chain. A point estimate is one draw."""

    coef: Array
    """(draws, columns), or (draws, predictors, columns), in the formula's own coordinates. Those of any parameters'
    formulas follow the main one's."""
    aux: Array
    """(draws, A), as families take it. A fixed dispersion is included."""
    groups: tuple[GroupParameters, ...] = ()
    hyper: dict[str, Array] = field(default_factory=dict)
    """Any of `shrinkage` and `local` (a learned prior's scales) and `reference` (the first class's weights), and
    `serial` (a `Timeline`'s h), and each smooth's sd under its reported name. Draws about a point estimate with a
    parameter's formula also have its coefficients, as `estimate`."""

    def __len__(self) -> int:
        return len(self.coef)

    @property
    def other_variances(self) -> dict[str, Array]:
        """Those that are no group term's: any serial correlation, and then the smooths' sds."""
        sds = {name: values for name, values in self.hyper.items() if name.startswith("sd(")}
        return {"serial": self.hyper["serial"], **sds} if "serial" in self.hyper else sds

    def take(self, draws: slice | Array) -> Parameters:
        return self._mapped(lambda values: values[draws])

    def repeated(self, count: int) -> Parameters:
        """A point estimate as so many draws, which share its memory."""
        return self._mapped(lambda values: np.broadcast_to(values, (count, *values.shape[1:])))

    @staticmethod
    def joined(parts: list[Parameters]) -> Parameters:
        groups = tuple(
            GroupParameters(np.concatenate([g.cholesky for g in same]), np.concatenate([g.effects for g in same]))
            for same in zip(*(part.groups for part in parts), strict=True)
        )
        hyper = {name: np.concatenate([part.hyper[name] for part in parts]) for name in parts[0].hyper}
        coef, aux = np.concatenate([part.coef for part in parts]), np.concatenate([part.aux for part in parts])
        return Parameters(coef, aux, groups, hyper)

    def _mapped(self, function: Callable[[Array], Array]) -> Parameters:
        groups = tuple(GroupParameters(function(group.cholesky), function(group.effects)) for group in self.groups)
        return Parameters(
            function(self.coef), function(self.aux), groups, {k: function(v) for k, v in self.hyper.items()}
        )

    def average(self) -> Parameters:
        """The posterior mean, as one draw. aux is averaged on its log scale."""
        return self._mapped(lambda values: values.mean(axis=0, keepdims=True))

    @property
    def effects(self) -> list[Array]:
        """As `Block.predictor` takes them: (draws, levels, columns), with any axis of predictors before the levels."""
        if self.coef.ndim == 2:
            return [group.effects for group in self.groups]
        split = [g.effects.reshape(*g.effects.shape[:2], self.coef.shape[1], -1) for g in self.groups]
        return [np.swapaxes(effects, 1, 2) for effects in split]


@dataclass(frozen=True)
class Model:
    """All that a fit knows apart from its rows and its estimate."""

    schema: Schema
    family: Family
    priors: PriorSet | None
    """None for the MLE."""
    dispersion: float | None = None
    """A φ that is held fixed: known, or a penalised fit's plug-in."""

    def for_each_predictor(self, names: list[str]) -> list[str]:
        levels = self.family.predictor_names
        return [f"{level}|{name}" for level in levels for name in names] if levels else names

    @cached_property
    def coef_names(self) -> list[str]:
        """Of `Parameters.coef` flattened, including an intercept that cutpoints absorb."""
        others = [f"{name}|{column}" for name, part in self.parts.items() for column in part.coef_names]
        return self.for_each_predictor(self.schema.layout.names) + others

    @cached_property
    def reported(self) -> Array:
        """The places of those that a fit reports. A smooth's mean nothing alone."""
        hidden = [np.append(curve.columns, curve.lines) for curve in self.curves if not curve.term.monotone]
        return np.setdiff1d(
            range(self.family.absorbs_intercept, len(self.coef_names)), np.hstack([[], *hidden])
        ).astype(int)

    @cached_property
    def reported_names(self) -> list[str]:
        return [self.coef_names[place] for place in self.reported]

    @property
    def reported_slopes(self) -> list[str]:
        """Of the main formula."""
        reported = set(self.reported_names)
        return [name for name in self.for_each_predictor(self.slope_names) if name in reported]

    @property
    def reports_intercept(self) -> bool:
        return self.schema.layout.intercept and not self.family.absorbs_intercept

    @cached_property
    def own_curves(self) -> list[Curve]:
        """The main formula's, for each of its predictors, with their places in `coef_names`."""
        layout, owners = self.schema.layout, self.family.predictor_names
        owners = (self.schema.response,) if isinstance(self.family, OfParameter) else owners
        return [
            _moved(replace(curve, name=f"{owner}|" * bool(owners) + curve.name), k * len(layout.names), k)
            for k, owner in enumerate(owners or [""])
            for curve in layout.curves
        ]

    @cached_property
    def curves(self) -> list[Curve]:
        """Those of every formula."""
        parts = enumerate(zip(self.parts.values(), self.schema.layout.plain_basis.spans[1:], strict=True), 1)
        return self.own_curves + [_moved(curve, span.start, k) for k, (part, span) in parts for curve in part.curves]

    @cached_property
    def smooth_sds(self) -> list[str]:
        return [name for curve in self.curves for name in curve.sd_names]

    @cached_property
    def coef_terms(self) -> list[str]:
        """The term that each of those belongs to."""
        others = [f"{name}|{term}" for name, part in self.parts.items() for term in part.coef_terms]
        return self.schema.layout.terms * self.family.predictor_count + others

    @cached_property
    def parts(self) -> dict[str, Model]:
        """For each parameter that has a formula, that formula's fixed effects as a model of their own."""
        return {
            own.name: Model(
                self.schema.parts[own.name],
                OfParameter(chosen_link=own.link),
                self.priors and self.priors.parts[own.name],
            )
            for own in self.family.modelled
        }

    def by_formula(self, coef: Array) -> list[Array]:
        """The main formula's coefficients, and then those of each of the `parts`."""
        return [coef[..., span] for span in self.schema.layout.plain_basis.spans]

    @cached_property
    def slope_names(self) -> list[str]:
        return self.schema.layout.names[int(self.schema.layout.intercept) :]

    def effect_names(self, group: Group) -> list[str]:
        if group.predictor:
            return [f"{self.family.modelled[group.predictor - 1].name}|{name}" for name in group.effects]
        return self.for_each_predictor(group.effects)

    def pair_names(self, group: Group) -> list[str]:
        names = self.effect_names(group)
        return [
            f"{names[a]},{names[b]}" for a, b in zip(*np.triu_indices(len(names), 1), strict=True) if group.correlated
        ]

    @cached_property
    def variance_scalars(self) -> int:
        """How many of `scalars`, at their end, are sds and correlations: the group terms', and then the smooths'."""
        of_groups = sum(len(self.effect_names(group)) + len(self.pair_names(group)) for group in self.schema.groups)
        return of_groups + len(self.smooth_sds)

    @cached_property
    def group_keys(self) -> list[str]:
        """A distinct name for each group term, fit for a variable in a netCDF file."""
        names = ["ar1" if group.serial else group.name.replace("/", "_") for group in self.schema.groups]
        return [f"{name}_{names[:k].count(name) + 1}" if name in names[:k] else name for k, name in enumerate(names)]

    @property
    def penalty(self) -> Penalised | None:
        """One that was given for all the slopes."""
        return self.priors.shared(Penalised) if self.priors and not self.priors.by_term else None

    def own_parameters(self, parameters: Parameters) -> dict[str, Array]:
        """The family's: sigma, shape, theta or the cutpoints. A φ that is held is no parameter."""
        if not self.family.parameters or self.dispersion is not None:
            return {}
        own = np.empty(parameters.aux.shape)
        for k, parameter in enumerate(self.family.aux_parameters):
            own[:, k] = parameter.value(parameters.aux[:, k])
        return self.family.own_parameters(own, parameters.coef.reshape(len(parameters), -1)[:, :1].sum(axis=1))

    def scalars(self, parameters: Parameters) -> tuple[list[str], Array, int]:
        """Every reported scalar: the names, the values as (draws, names), and how many of them are coefficients."""
        others = self.own_parameters(parameters)
        others |= {name: values for name, values in parameters.hyper.items() if name == "shrinkage"}
        if timeline := self.schema.timeline:
            others["rho"] = timeline.rho(timeline.correlation(parameters.hyper["serial"]))
        for key, group, values in zip(self.group_keys, self.schema.groups, parameters.groups, strict=True):
            by = (
                group.name
                if not any(f"sd({name}|{group.name})" in others for name in self.effect_names(group))
                else key
            )
            others |= {f"sd({name}|{by})": values.sd[:, k] for k, name in enumerate(self.effect_names(group))}
            others |= {f"cor({name}|{by})": values.correlations[:, k] for k, name in enumerate(self.pair_names(group))}
        others |= {name: parameters.hyper[name] for name in self.smooth_sds}
        names = [f"`{name}`" if name in others else name for name in self.reported_names]
        coef = parameters.coef.reshape(len(parameters), -1)[:, self.reported]
        return [*names, *others], np.column_stack([coef, *others.values()]), len(names)


def _moved(curve: Curve, start: int, predictor: int) -> Curve:
    return replace(curve, columns=curve.columns + start, lines=curve.lines + start, predictor=predictor)
