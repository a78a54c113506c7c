"""Which columns a formula's terms make, what they are called, and how a block of them is filled."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from bayesglm.design.matrix import Basis, Matrix
from bayesglm.errors import BayesGLMError, listing, suggestion
from bayesglm.formula.parsing import Term, Terms, term_name
from bayesglm.formula.special import SmoothTerm
from bayesglm.numerics import Array

SPARSE_FROM = 48
"""Levels from which a factor's columns are sparse. Below it, expanding codes in cache is faster."""
MAX_COLUMNS_IN_A_TERM = 5_000
MAX_COLUMNS = 100_000
MAX_FACTORS_IN_A_TERM = 7


@dataclass(frozen=True)
class Factor:
    """What one expression turned out to be in the training data."""

    levels: tuple[Any, ...] = ()
    """If it is categorical."""
    fields: tuple[str, ...] = ()
    """If it is several numeric columns."""
    two_valued: bool = False
    """If it is one column of two numbers or truth values. The latter have `levels` where a margin is lacking."""

    @property
    def width(self) -> int:
        return len(self.levels or self.fields) or 1


@dataclass(frozen=True)
class Part:
    """One factor's columns within a product."""

    name: str
    labels: tuple[str, ...]
    indicated: Array | None = None
    """For dummies, the level that each column indicates."""
    coding: Array | None = None
    """For other contrasts, (columns, levels)."""

    @property
    def is_numeric(self) -> bool:
        return self.indicated is None and self.coding is None

    def columns(self, values: Array) -> Array:
        if self.indicated is not None:
            return values == self.indicated[:, None]
        return np.atleast_2d(values) if self.coding is None else self.coding[:, values]


@dataclass(frozen=True)
class Piece:
    """The products of some factors' columns, the first factor's varying fastest."""

    term: str
    parts: tuple[Part, ...]
    discrete: bool

    @cached_property
    def names(self) -> list[str]:
        if len(self.parts) < 2:
            return list(self.parts[0].labels) if self.parts else ["Intercept"]
        return [":".join(labels[::-1]) for labels in itertools.product(*(part.labels for part in self.parts[::-1]))]

    @cached_property
    def is_sparse(self) -> bool:
        return math.prod([len(part.labels) for part in self.parts if part.indicated is not None]) >= SPARSE_FROM

    def dense(self, values: Mapping[str, Array], rows: slice | Array, count: int) -> Array:
        result: Array = np.ones(0 if self.parts else count)
        for place, part in enumerate(self.parts):
            columns = part.columns(values[part.name][..., rows])
            result = (columns[:, None] * result).reshape(-1, columns.shape[-1]) if place else columns
        return result

    def sparse(self, values: Mapping[str, Array], rows: slice | Array, count: int) -> sparse.csr_array:
        entries, places, stride = np.ones((1, count)), np.zeros((1, count), np.int64), 1
        for part in self.parts:
            chosen = values[part.name][..., rows]
            if part.indicated is None:
                new_entries, new_places = part.columns(chosen), np.arange(len(part.labels))[:, None]
            else:
                column_of_level = np.full(len(part.labels) + 1, -1)
                column_of_level[part.indicated] = np.arange(len(part.labels))
                found = column_of_level[chosen][None]
                new_entries, new_places = found >= 0, np.maximum(found, 0)
            entries = (new_entries[:, None] * entries).reshape(-1, count)
            places = (stride * new_places[:, None] + places).reshape(-1, count)
            stride *= len(part.labels)
        starts = np.arange(count + 1) * len(entries)
        return sparse.csr_array((entries.T.ravel(), places.T.ravel(), starts), (count, stride))


@dataclass(frozen=True)
class Curve:
    """A smooth or a monotone effect, for one level of any factor that it is by."""

    name: str
    term: SmoothTerm
    level: int | None
    columns: Array
    """Those under its own prior."""
    lines: Array
    """The others."""
    penalties: Array
    """(sds, columns). A monotone effect has no sd."""
    predictor: int = 0

    @property
    def sd_names(self) -> list[str]:
        if len(self.penalties) < 2:
            return [f"sd({self.name})"] * len(self.penalties)
        return [f"sd({self.name}[{argument.name}])" for argument in self.term.arguments]


@dataclass(frozen=True)
class Layout:
    pieces: tuple[Piece, ...]
    others: tuple[Layout, ...] = ()
    """Those of the parameters' formulas. All else here is of this formula alone."""
    offsets: tuple[str, ...] = ()
    """The factors whose sum is the offset of a parameter's formula."""
    curves: tuple[Curve, ...] = ()

    @cached_property
    def plain(self) -> int:
        """How many columns come before those of the `curves`."""
        return len(self.names) - sum(len(curve.columns) for curve in self.curves)

    @staticmethod
    def intercept_only() -> Layout:
        return Layout((Piece("Intercept", (), True),))

    @cached_property
    def names(self) -> list[str]:
        return [name for piece in self.pieces for name in piece.names]

    @cached_property
    def terms(self) -> list[str]:
        """The term that each column belongs to."""
        return [piece.term for piece in self.pieces for _ in piece.names]

    @cached_property
    def discrete(self) -> Array:
        """Which columns are made of factors and two-valued predictors alone."""
        return np.array([piece.discrete for piece in self.pieces for _ in piece.names], bool)

    @property
    def intercept(self) -> bool:
        return bool(self.pieces) and not self.pieces[0].parts

    @cached_property
    def plain_basis(self) -> Basis:
        is_sparse = np.array([piece.is_sparse for piece in self.pieces for _ in piece.names], bool)
        others = tuple(other.plain_basis for other in self.others)
        return Basis(np.argsort(is_sparse, kind="stable"), np.zeros((~is_sparse).sum()), None, others)

    @cached_property
    def _dense_sources(self) -> list[str | Piece]:
        """A piece that is a numeric factor as it stands is given by that factor's name."""
        return [
            piece.parts[0].name if len(piece.parts) == 1 and piece.parts[0].is_numeric else piece
            for piece in self.pieces
            if not piece.is_sparse
        ]

    def matrix(self, values: Mapping[str, Array], rows: slice | Array, count: int, basis: Basis) -> Matrix:
        if not count:
            return Matrix(np.zeros((len(self.names), 0)))
        # One call copies every column, so threads hardly hold the GIL.
        dense = np.empty((len(basis.shift), count))
        columns = [
            values[source][..., rows] if isinstance(source, str) else source.dense(values, rows, count)
            for source in self._dense_sources
        ]
        if columns:
            np.concatenate(columns, axis=None, out=dense.reshape(-1))
        if basis.shift.any():
            dense -= basis.shift[:, None]
        if basis.triangle is not None:
            dense = linalg.blas.dtrsm(1.0, basis.triangle, dense.T, side=1, overwrite_b=True).T
        wide = [piece.sparse(values, rows, count) for piece in self.pieces if piece.is_sparse]
        return Matrix(dense, sparse.hstack(wide, format="csr") if len(wide) > 1 else wide[0] if wide else None)


def lay_out(
    terms: Terms, factors: Mapping[str, Factor], contrasts: Mapping[str, Any], states: Mapping[str, Any]
) -> Layout:
    categorical = {factor.name for factor in terms.factors if factors[factor.name].levels}
    for term in (*terms.terms, *(smooth.factors for smooth in terms.smooths)):
        if len(term) > 1 or term[0].name in categorical:
            _require_room(term, factors)
    scopes = _scopes(terms, categorical) if categorical else {}
    pieces = list(Layout.intercept_only().pieces) if terms.intercept else []
    for term in terms.terms:
        name = term_name(term)
        for scope in scopes[term] if scopes else [[(factor.name, False) for factor in term]]:
            parts = tuple([_part(key, factors[key], reduced, contrasts.get(key)) for key, reduced in scope])
            pieces.append(Piece(name, parts, all(key in categorical or factors[key].two_valued for key, _ in scope)))
    curves: list[Curve] = []
    for smooth in terms.smooths:
        parts = tuple(_part(each.name, factors[each.name], smooth.monotone, None) for each in smooth.factors)
        pieces.append(Piece(smooth.name, parts, smooth.monotone))
        curves += _curves(smooth, pieces, factors, states)
    layout = Layout(tuple(pieces), curves=tuple(curves))
    if sum(math.prod([len(part.labels) for part in piece.parts]) for piece in pieces) > MAX_COLUMNS:
        raise BayesGLMError(f"The formula makes more than {MAX_COLUMNS:,} columns, which is the limit.")
    if len(set(layout.names)) < len(layout.names):
        names = pd.Index(layout.names)
        raise BayesGLMError(f"Two columns would both be called {listing(names[names.duplicated()], 3)}. Rename one.")
    return layout


def _curves(
    smooth: SmoothTerm, pieces: list[Piece], factors: Mapping[str, Factor], states: Mapping[str, Any]
) -> Iterator[Curve]:
    """Of the smooth whose own columns are the last of the `pieces`."""
    starts, lines = np.cumsum([0, *(len(piece.names) for piece in pieces)]), {term_name(line) for line in smooth.lines}
    levels = factors[smooth.by.name].levels if smooth.by else ()
    own = np.arange(starts[-2], starts[-1]).reshape(len(levels) or 1, -1)
    penalties = np.zeros((0, own.shape[1])) if smooth.monotone else states[smooth.basis.name]["penalties"]
    straight = [(start, piece.parts[-1]) for start, piece in zip(starts, pieces, strict=False) if piece.term in lines]
    for k, columns in enumerate(own):
        found = [
            start + place
            for start, part in straight
            for place in (range(len(part.labels)) if part.indicated is None else np.flatnonzero(part.indicated == k))
        ]
        name = f"{smooth.name}[{levels[k]}]" if levels else smooth.name
        yield Curve(name, smooth, k if levels else None, columns, np.array(found, np.intp), penalties)


def _require_room(term: Term, factors: Mapping[str, Factor]) -> None:
    width = math.prod(factors[factor.name].width for factor in term)
    if width > MAX_COLUMNS_IN_A_TERM:
        raise BayesGLMError(
            f"The term '{term_name(term)}' would make {width:,} columns, and the limit is {MAX_COLUMNS_IN_A_TERM:,}. "
            "Leave out a column that only identifies rows; for many real levels, use a group term such as (1|g)."
        )


def margins_of(terms: Terms, categorical: set[str]) -> Iterator[tuple[Term, list[str], tuple[tuple[int, ...], ...]]]:
    """Each term, its categorical factors, and the subsets of those (by position) that earlier terms span."""
    # A product is its numeric factors and its categorical ones. Those of earlier terms, and their margins, are spanned.
    spanned: set[tuple[frozenset[str], frozenset[str]]] = {(frozenset(), frozenset())} if terms.intercept else set()
    for term in terms.terms:
        names = [factor.name for factor in term]
        numeric, crossed = frozenset(names) - categorical, [name for name in names if name in categorical]
        if len(crossed) > MAX_FACTORS_IN_A_TERM:
            raise BayesGLMError(
                f"The term '{term_name(term)}' crosses more than {MAX_FACTORS_IN_A_TERM} factors, which is the limit. "
                "Use fewer interactions."
            )
        margins = {
            places: (numeric, frozenset(crossed[place] for place in places))
            for size in range(len(crossed) + 1)
            for places in itertools.combinations(range(len(crossed)), size)
        }
        yield term, crossed, tuple(places for places, margin in margins.items() if margin in spanned)
        spanned.update(margins.values())


def _scopes(terms: Terms, categorical: set[str]) -> dict[Term, list[list[tuple[str, bool]]]]:
    """For each term: its products, and in each which factors drop a level to keep full rank."""
    found = {}
    for term, crossed, earlier in margins_of(terms, categorical):
        names = [factor.name for factor in term]
        numeric = set(names) - categorical
        if len(earlier) == 2 ** len(crossed) - 1:
            found[term] = [[(name, name in categorical) for name in names]]
            continue
        scopes = [
            {crossed[place]: drops for place, drops in scope} for scope in _formulaic_scopes(len(crossed), earlier)
        ]
        found[term] = [[(n, scope.get(n, False)) for n in names if n in scope or n in numeric] for scope in scopes]
    return found


@lru_cache(maxsize=256)
def _formulaic_scopes(count: int, earlier: tuple[tuple[int, ...], ...]) -> list[list[tuple[int, bool]]]:
    """How formulaic codes a crossing of `count` factors, given its `earlier` margins. Two made-up rows reveal it."""
    import formulaic

    crossings = [":".join(f"f{place}" for place in places) or "1" for places in (*earlier, range(count))]
    rows = pd.DataFrame({f"f{place}": pd.Categorical(["a", "b"]) for place in range(count)})
    matrix = formulaic.Formula(" + ".join(["0", *crossings])).get_model_matrix(rows, output="numpy")
    scopes = matrix.model_spec.structure[-1].scoped_terms
    return [[(int(part.factor.expr[1:]), part.reduced) for part in scope.factors] for scope in scopes]


def reference_level(name: str, contrasts: Any, levels: tuple[Any, ...]) -> Any:
    from formulaic.transforms.contrasts import TreatmentContrasts

    if not isinstance(contrasts, TreatmentContrasts):
        raise BayesGLMError(f"The response '{name}' takes no contrasts but a reference level, as in Treatment('a').")
    indicated = _part(name, Factor(levels), True, contrasts).indicated
    return levels[np.setdiff1d(range(len(levels)), indicated)[0]]  # type: ignore[arg-type]


def _part(name: str, factor: Factor, reduced: bool, contrasts: Any) -> Part:
    if not factor.levels:
        return Part(name, tuple(f"{name}[{field}]" for field in factor.fields) if factor.fields else (name,))
    if factor.two_valued and reduced:
        return Part(name, (name,), indicated=np.ones(1, np.int32))
    from formulaic.transforms.contrasts import TreatmentContrasts

    levels, contrasts = list(factor.levels), contrasts or TreatmentContrasts()
    if isinstance(base := getattr(contrasts, "base", None), str | int | float) and base not in levels:
        spelt = {str(level): level for level in levels}
        advice = f"Write it as {spelt[str(base)]!r}." if str(base) in spelt else suggestion(base, spelt)
        raise BayesGLMError(f"The reference level {base!r} is not among the levels of '{name}'. {advice}")
    try:
        fields = contrasts.get_coding_column_names(levels, reduced_rank=reduced)
        pattern = contrasts.get_factor_format(levels, reduced_rank=reduced)
        labels = tuple(pattern.format(name=name, field=field) for field in fields)
        if isinstance(contrasts, TreatmentContrasts) or not reduced:
            place = {level: position for position, level in enumerate(levels)}
            return Part(name, labels, indicated=np.array([place[field] for field in fields], dtype=np.int32))
        return Part(name, labels, coding=contrasts.get_coding_matrix(levels).to_numpy(float).T.copy())
    except (ValueError, TypeError, AttributeError) as error:
        raise BayesGLMError(f"Cannot code the factor '{name}' with those contrasts: {error}") from error
