"""All parameters but the group effects as one unconstrained vector, and its prior density with every constant."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from bayesglm.model.model import GroupParameters, Model, Parameters
from bayesglm.model.smooth_priors import monotone_shares
from bayesglm.model.variables import Naming
from bayesglm.numerics import LOG_2PI, Array
from bayesglm.priors.distributions import Distribution, HalfCauchy, Laplace, Normal, Prior
from bayesglm.priors.resolved import JointNormal, JointStudentT, Penalised, PriorSet, Shares, Shrinkage, Smoothed

UNBOUNDED = ("reference", "serial")


@dataclass(frozen=True)
class Unconstrained:
    """The coefficients, any free aux, the hyperparameters, and each group term's log sds and partial correlations."""

    model: Model
    like: Parameters
    """Any draws, for their shapes."""

    @property
    def priors(self) -> PriorSet:
        assert self.model.priors is not None
        return self.model.priors

    def _pieces(self, parameters: Parameters) -> list[Array]:
        pieces = [parameters.coef, parameters.aux if self.model.dispersion is None else parameters.aux[:, :0]]
        pieces += [values if name in UNBOUNDED else np.log(values) for name, values in parameters.hyper.items()]
        for term, values in enumerate(parameters.groups):
            placed = GroupParameters(values.cholesky, values.effects[:, :0])
            placed, (rows, columns) = placed.changed(np.linalg.inv(self.priors.from_origin(term))), self._pairs(term)
            # Each entry over the length of the rest of its row is sinh of the partial correlation's atanh.
            rest = np.sqrt(np.cumsum(placed.cholesky[..., ::-1] ** 2, axis=-1))[..., ::-1]
            pieces += [np.log(placed.sd), np.arcsinh(placed.cholesky[:, rows, columns] / rest[:, rows, columns + 1])]
        return pieces

    def _pairs(self, term: int) -> tuple[Array, ...]:
        return np.tril_indices(len(self.priors.groups[term]) * self.model.schema.groups[term].correlated, -1)

    def vectors(self, parameters: Parameters) -> Array:
        return np.hstack([piece.reshape(len(parameters), -1) for piece in self._pieces(parameters)])

    def parameters(self, vectors: Array) -> tuple[Parameters, Array]:
        """With no effects; and the log prior density of each vector."""
        count, shapes = len(vectors), [piece[0] for piece in self._pieces(self.like.take(slice(1)))]
        flat = np.hsplit(vectors, np.cumsum([shape.size for shape in shapes])[:-1])
        pieces = (piece.reshape(count, *shape.shape) for piece, shape in zip(flat, shapes, strict=True))
        coef, aux, naming = next(pieces), next(pieces), Naming(self.model)
        aux = aux if self.model.dispersion is None else np.full((count, 1), np.log(self.model.dispersion))
        hyper = {name: next(pieces) if name in UNBOUNDED else np.exp(next(pieces)) for name in self.like.hyper}
        total, groups = _of_coefficients(self.model, Parameters(coef, aux, hyper=hyper)), []
        if "serial" in hyper:
            total += np.log(2) - 2 * np.logaddexp(hyper["serial"], -hyper["serial"])
        for own, _, power in naming.free_own:
            logs = power * aux[:, naming.places_of(own)].reshape(count, -1)
            total += _of_logarithms(self.priors.aux[own.name], logs) + logs.shape[1] * np.log(abs(power))
        for term, sds in enumerate(self.priors.groups):
            logs, angles, (rows, columns) = next(pieces), next(pieces), self._pairs(term)
            total += sum(_of_logarithms(prior, logs[:, k, None]) for k, prior in enumerate(sds))
            # Under LKJ(1) the partial correlations are independent symmetric betas (Lewandowski and others, 2009).
            shape, log_cosh = (len(sds) - columns) / 2, np.logaddexp(angles, -angles) - np.log(2)
            total -= (2 * shape * log_cosh + special.betaln(0.5, shape)).sum(axis=1)
            factor = np.exp(logs)[..., None] * np.eye(len(sds))
            for row, column, angle in zip(rows, columns, angles.T, strict=True):
                factor[:, row, column] = factor[:, row, row] * np.tanh(angle)
                factor[:, row, row] /= np.cosh(angle)
            groups.append(GroupParameters(self.priors.from_origin(term) @ factor, np.zeros((count, 0, len(sds)))))
        return Parameters(coef, aux, tuple(groups), hyper), total


def _of_logarithms(prior: Distribution, logs: Array) -> Array:
    return (prior.logpdf(np.exp(logs)) + logs).sum(axis=1)


def _of_coefficients(model: Model, values: Parameters) -> Array:
    """Centring the intercept and adding the reference class's weights are shears, whose Jacobian is 1."""
    priors, count, (coef, *others) = model.priors, len(values), model.by_formula(values.coef)
    assert priors is not None
    total, weights = np.zeros(count), coef[..., int(model.schema.layout.intercept) :]
    if priors.intercept is not None:
        total += _log_density(priors.intercept, (coef[..., 0] + weights @ priors.means).reshape(count, -1))
    if priors.all_classes:
        weights = np.insert(weights, 0, 0.0, axis=1) + values.hyper["reference"][:, None]
    for part in priors.slopes:
        prior, own = part.prior, weights.reshape(count, -1)[:, part.places]
        if isinstance(prior, Penalised):
            l1, l2 = prior.rates(phi := model.family.dispersion(values.aux))
            total -= (l1 * np.abs(own) + l2 * own**2 / 2 + prior.log_normaliser(phi)).sum(axis=1)
        elif isinstance(prior, Shrinkage):
            shrinkage, local = values.hyper["shrinkage"][:, None], values.hyper.get("local")
            scales = prior.scales(shrinkage, model.family.dispersion(values.aux), local)
            total += ((Laplace() if prior.name == "lasso" else Normal()).logpdf(own / scales) - np.log(scales)).sum(1)
            total += _of_logarithms(prior.hyperprior, np.log(shrinkage))
            total += 0 if local is None else _of_logarithms(HalfCauchy(), np.log(local))
        elif isinstance(prior, Smoothed):
            scales = prior.scales(sds := prior.sds(values.hyper))
            total += (Normal().logpdf(own / scales) - np.log(scales)).sum(1) + _of_logarithms(
                prior.hyperprior, np.log(sds)
            )
        elif isinstance(prior, Shares):
            flat, steps = weights.reshape(count, -1), len(part.places)
            inside = special.gammaln(steps + 1) - steps * np.log(np.abs(flat[:, part.places[-1] + 1]))
            total += np.where((monotone_shares(flat, part) >= 0).all(axis=1), inside, -np.inf)
        else:
            total += _log_density(prior, own)
    parts = zip(model.parts.values(), others, strict=True)
    return total + sum(_of_coefficients(part, replace(values, coef=own)) for part, own in parts)


def _log_density(prior: Prior, x: Array) -> Array:
    if isinstance(prior, JointNormal):
        z = np.linalg.solve(prior.cholesky, (x - prior.mean).T)
        return -(z**2 + LOG_2PI).sum(axis=0) / 2 - np.linalg.slogdet(prior.cholesky)[1]
    if isinstance(prior, JointStudentT):
        sizes, nu = np.array([rows.stop - rows.start for rows in prior.blocks]), prior.nu
        constant = special.gammaln((nu + sizes) / 2) - special.gammaln(nu / 2) - sizes / 2 * np.log(nu * np.pi)
        return prior.log_density(x) + constant.sum() + np.linalg.slogdet(prior.root)[1]
    assert isinstance(prior, Distribution)
    return prior.logpdf(x).sum(axis=1)
