"""One estimate from the fits to several imputed tables: their draws together, or Rubin's rules."""

from dataclasses import astuple, replace

import numpy as np

from bayesglm.inference.convergence import Convergence
from bayesglm.inference.estimate import Estimate, Pooling
from bayesglm.inference.statistics import Statistics
from bayesglm.model.model import Model, Parameters
from bayesglm.numerics import Array
from bayesglm.results.tables import standard_errors


class Pool:
    """Each fit is reduced as it arrives, so that memory does not grow with tables × draws."""

    def __init__(self, tables: int, draws: int) -> None:
        self.tables, self.draws = tables, draws
        self._estimates: list[Estimate] = []
        self._moments: list[list[Array]] = []

    def add(self, model: Model, estimate: Estimate) -> None:
        values = model.scalars(estimate.parameters)[1]
        sd = values.std(axis=0) if estimate.method == "mcmc" else standard_errors(model, estimate)
        self._moments.append([values.mean(axis=0), np.nan_to_num(sd) ** 2])
        self._estimates.append(
            estimate.thinned(-(-self.draws // self.tables)) if estimate.method == "mcmc" else estimate
        )

    def estimate(self, imputed: dict[str, int]) -> Estimate:
        estimates, (means, variances) = self._estimates, np.swapaxes(self._moments, 0, 1)
        between = (1 + 1 / self.tables) * means.var(axis=0, ddof=1)
        pooling = Pooling(self.tables, between / np.maximum(between + variances.mean(axis=0), 1e-300), 0, imputed)
        doubted = [(k, each.cautions) for k, each in enumerate(estimates, 1) if each.cautions]
        cautions = tuple(
            f"In {len(doubted)} of the {self.tables} imputed tables, such as number {k}: {text}"
            for k, texts in doubted[:1]
            for text in texts
        )
        names = [each.algorithm for each in estimates]
        algorithm = names[0] if len(set(names)) == 1 else " and ".join(dict.fromkeys(n.split(",")[0] for n in names))
        first = replace(estimates[0], algorithm=algorithm, cautions=cautions, pooling=pooling, history=None)
        return _mixture(first, estimates, self.draws) if first.method == "mcmc" else _rubin(first, estimates)


def _mixture(first: Estimate, estimates: list[Estimate], draws: int) -> Estimate:
    """Each chain takes its draws from the tables in turn. Convergence is the worst within any one table."""
    length = len(first.parameters) // first.chains
    order = np.arange(len(estimates) * len(first.parameters)).reshape(len(estimates), first.chains, length)
    order = order.transpose(1, 2, 0).reshape(first.chains, -1)[:, :draws]
    shared = [name for name in first.sample_stats if all(name in each.sample_stats for each in estimates)]
    checks = [each.convergence for each in estimates if each.convergence]
    worst = Convergence(
        checks[0].names,
        np.max([each.r_hat for each in checks], axis=0),
        np.min([each.ess_bulk for each in checks], axis=0),
        np.min([each.ess_tail for each in checks], axis=0),
        sum(each.divergences for each in checks),
        next((each.objection for each in checks if each.objection), None),
    )
    return replace(
        first,
        parameters=Parameters.joined([each.parameters for each in estimates]).take(order.ravel()),
        sample_stats={name: np.ravel([each.sample_stats[name] for each in estimates])[order] for name in shared},
        convergence=worst,
    )


def _rubin(first: Estimate, estimates: list[Estimate]) -> Estimate:
    """The covariance is the mean of the tables' own, plus 1 + 1/m times that of their estimates."""
    points, count = Parameters.joined([each.parameters for each in estimates]), len(estimates)
    statistics = Statistics(*np.mean([astuple(each.statistics) for each in estimates if each.statistics], axis=0))
    first, roots = replace(first, parameters=points.average(), statistics=statistics), [e.root for e in estimates]
    if first.freedom is not None:
        first = replace(first, freedom=np.mean([each.freedom for each in estimates], axis=0))
    if first.root is None or first.pooling is None or any(root is None for root in roots):
        return replace(first, root=None, effect_errors=None, growth=None)

    def spread(parts: list[Array]) -> Array:
        values = np.hstack([part.reshape(count, -1) for part in parts])
        return (values - values.mean(axis=0)).T * np.sqrt((1 + 1 / count) / (count - 1))

    stacked = np.hstack(roots) / np.sqrt(count)  # type: ignore[arg-type]
    mixing = _like(stacked, first.root)
    parts = [points.coef, points.aux, *(group.cholesky for group in points.groups), *points.other_variances.values()]
    root = np.hstack([stacked @ mixing, spread(parts)])
    if errors := [each.effect_errors for each in estimates if each.effect_errors]:
        moves = np.hstack([each.moves for each in errors]) / np.sqrt(count) @ mixing
        moves, variances = np.hstack([moves, spread([g.effects for g in points.groups])]), [e.variances for e in errors]
        first = replace(first, effect_errors=replace(errors[0], moves=moves, variances=np.mean(variances, axis=0)))
    return replace(first, root=root, pooling=replace(first.pooling, within=mixing.shape[1]))  # type: ignore[type-var]


def _like(stacked: Array, root: Array) -> Array:
    """Orthonormal columns that reduce a wide factor of a covariance to the narrow one that is nearest to `root`.

    What is stated along `root`'s columns, such as Satterthwaite's degrees of freedom, then still holds.
    """
    sizes = np.maximum(np.linalg.norm(stacked, axis=1, keepdims=True), 1e-300)
    basis, triangle = np.linalg.qr((stacked / sizes).T)
    padded = np.pad(root / sizes, [(0, 0), (0, max(len(triangle) - root.shape[1], 0))])
    left, _, right = np.linalg.svd(np.linalg.lstsq(triangle.T, padded)[0], full_matrices=False)
    return basis @ left @ right
