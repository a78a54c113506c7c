"""A smooth function of each row's draws of (η, aux) as a polynomial, for tables of many rows.

Much data leaves η little room, so the function's values on `quadrature`'s grid give it everywhere. Each row's
polynomial is tested against the function beyond the furthest draws, and a row that fails is left to the draws
themselves. Only the draws' departures from their mean are in single precision, so that costs no digits of the result.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesglm.design.rows import Block, FormulaRows, tiles
from bayesglm.families import Family
from bayesglm.model.model import Parameters
from bayesglm.numerics import Array
from bayesglm.results.quadrature import ETA_NODES, Grid

type OfBlock = Callable[[Block], Array]
type Shortcut = Callable[[OfBlock, Block], Array]
"""A block's results, given a function that finds them from every draw, which it calls only for some rows."""

TOLERANCE = 1e-3
"""For the error beyond the furthest draw, in posterior sds. That of an average is far less."""
NEGLIGIBLE = 1e-6
"""Likewise, for a term that is not worth evaluating."""
MAX_REACH = 5.5
"""In sds of η. A row with a draw beyond it is rare, unless the posterior is far from normal."""
MIN_ROWS, MIN_ROWS_FOR_EACH = 1024, 64
"""In all and for each column. Fewer would not repay the factoring of the draws."""
MAX_COLUMNS = 128
"""With more, finding η outweighs any function of it."""


@dataclass(frozen=True)
class Expansion:
    """The coefficients' draws are centre + normals·root, where the normals have the identity as their covariance."""

    grid: Grid
    centre: Array
    root: Array
    normals: Array
    """(columns, draws)."""
    aux: Array

    @staticmethod
    def of(family: Family, parameters: Parameters, rows: FormulaRows, aux: Array) -> Expansion | None:
        """None unless the rows are many, and η is one number that is linear in the coefficients and has no limits."""
        draws, columns = len(parameters), parameters.coef.shape[-1]
        if family.constrained or family.modelled or family.predictor_names or parameters.groups:
            return None
        if "serial" in parameters.hyper:  # where η also follows the neighbouring rows
            return None
        few = rows.count < max(MIN_ROWS, MIN_ROWS_FOR_EACH * columns)
        if few or columns > MAX_COLUMNS or (grid := Grid.of(aux)) is None:
            return None
        coef = rows.basis.from_coef(parameters.coef)
        centre = coef.mean(axis=0)
        normals, root = np.linalg.qr(coef - centre)
        normals = (normals.T * np.sqrt(draws)).astype(np.float32, order="C")
        return Expansion(grid, centre, root / np.sqrt(draws), normals, aux)

    @cached_property
    def reach(self) -> float:
        """The sds from its mean at which a row's polynomial is tested. No draw of η is further out than its normals."""
        return min(float(np.linalg.norm(self.normals, axis=0).max()), MAX_REACH)

    @cached_property
    def _polynomials(self) -> Array:
        """Those of aux, at each draw."""
        return self.grid.polynomials * np.float32(len(self.aux))

    @cached_property
    def _points(self) -> tuple[Array, Array, Array]:
        """Standardised η and aux, for the nodes and then the tests; and the polynomial's terms at the tests."""
        ends = [self.aux[:, 0].argmin(), self.aux[:, 0].argmax()] if len(self._polynomials) > 1 else [0]
        sides = np.array([-self.reach, self.reach])
        terms = np.kron(self._polynomials[:, ends].T, np.vander(sides, ETA_NODES, increasing=True))
        aux = np.vstack([self.grid.aux, np.repeat(self.aux[ends], 2, axis=0)])
        return np.append(self.grid.standard_nodes, np.tile(sides, len(ends))), aux, terms

    def spread(self, block: Block) -> tuple[Array, Array, Array]:
        """Each row's mean η and its sd, and (rows, columns) of the directions that the normals move it in."""
        loadings = block.X.times(self.root)
        sd = np.linalg.norm(loadings, axis=0)
        return block.predictor(self.centre), sd, (loadings / np.where(sd > 0, sd, 1)).T.astype(np.float32, order="C")

    def points(self, mean: Array, sd: Array) -> tuple[Array, Array]:
        """The η and aux at which `fitted` needs a function."""
        standard, aux, _ = self._points
        return mean + standard[:, None] * sd, aux

    def fitted(self, values: Array) -> tuple[Array, Array]:
        """From (..., points, rows): the coefficients of the terms that `moments` averages, and which rows they suit."""
        at_nodes, at_tests = np.split(values, [len(self.grid.aux)], axis=-2)
        level = at_nodes[..., :1, :]
        series = self.grid.to_orthonormal @ (at_nodes - level)
        coefficients = self.grid.from_powers.T @ series
        errors = np.abs(self._points[2] @ coefficients - (at_tests - level)).max(axis=-2)
        coefficients[..., :1, :] += level
        return coefficients, errors < TOLERANCE * np.linalg.norm(series[..., 1:, :], axis=-2)

    def standardised(self, directions: Array, *, within_reach: bool = True) -> Iterator[tuple[slice, Array]]:
        """A few rows at a time, with their η as (rows, draws): NaN for a row that is not `within_reach`."""
        for part in tiles(len(directions), len(self.aux) // 2):
            standard = directions[part] @ self.normals
            if within_reach and self.reach == MAX_REACH:
                standard[np.maximum(standard.max(axis=1), -standard.min(axis=1)) > MAX_REACH] = np.nan
            yield part, standard

    def moments(self, directions: Array, *, within_reach: bool = True) -> Array:
        parts = self.standardised(directions, within_reach=within_reach)
        return np.hstack([self.grid.moments(standard) for _, standard in parts])

    def summary(self, block: Block) -> Array:
        """As `Grid.summarise`, whose nodes have an estimate of their own error."""
        mean, sd, directions = self.spread(block)
        return np.vstack([mean, sd, self.moments(directions, within_reach=False)])

    def departures(self, coefficients: Array) -> Callable[[slice, Array], Array]:
        """The polynomial less its constant, at each draw, as a function of the parts that `standardised` gives."""
        terms = coefficients.T.reshape(coefficients.shape[1], -1, ETA_NODES).copy()
        terms[:, 0, 0] = 0
        sizes = np.abs(terms).sum(axis=1) * self.reach ** np.arange(ETA_NODES)
        degree = np.flatnonzero((sizes > NEGLIGIBLE * sizes.max(axis=1, keepdims=True)).any(axis=0)).max(initial=1)
        by_power = np.moveaxis(terms[..., : degree + 1], -1, 0).astype(np.float32, order="C")

        def at_draws(part: slice, standard: Array) -> Array:
            several = len(self._polynomials) > 1
            factors = (each[part] @ self._polynomials if several else each[part] for each in by_power[::-1])
            total = next(factors) * standard
            for power, factor in zip(range(degree - 1, -1, -1), factors, strict=True):
                total += factor
                if power:
                    total *= standard
            return total

        return at_draws


def completed(block: Block, served: Array, values: Callable[[], Array], exactly: OfBlock) -> Array:
    """`values` gives the results for the rows that are `served`, and `exactly` those for the others and for any NaN."""
    if not served.any():
        return exactly(block)
    some = values()
    found = np.full((*some.shape[:-1], len(block)), np.nan)
    found[..., served] = some
    if len(rest := np.flatnonzero(np.isnan(found).reshape(-1, len(block)).any(axis=0))):
        found[..., rest] = exactly(block.take(rest))
    return found


def mean_shortcut(family: Family, parameters: Parameters, rows: FormulaRows) -> Shortcut | None:
    """For the posterior mean of E[y]."""
    aux = parameters.aux[:1].repeat(len(parameters), axis=0) if family.mean_is_location else parameters.aux
    if family.support == "classes" or (expansion := Expansion.of(family, parameters, rows, aux)) is None:
        return None

    def means(exactly: OfBlock, block: Block) -> Array:
        mean, sd, directions = expansion.spread(block)
        coefficients, served = expansion.fitted(
            family.for_rows(block.observed).expectation(*expansion.points(mean, sd))
        )
        return completed(
            block,
            served,
            lambda: (coefficients[:, served] * expansion.moments(directions[served])).sum(axis=0),
            exactly,
        )

    return means
