"""Terms whose margins the formula lacks, as in `0 + flag`. Their factors must span the constant themselves."""

import ast
from collections.abc import Collection, Mapping

from bayesglm.design.layout import Factor, margins_of
from bayesglm.formula.expression import Expression, callee
from bayesglm.formula.parsing import Formula, Term, Terms

CENTRED_SPLINES = ("cr", "cc")


def lacking_a_margin(formula: Formula, factors: Mapping[str, Factor], truth_values: set[str]) -> set[str]:
    """The truth values that need a column for False too, since one for True alone would pin False to zero."""
    categorical, found = truth_values | {name for name, factor in factors.items() if factor.levels}, set()
    for terms in _term_lists(formula) if truth_values else ():
        for _, crossed, earlier in margins_of(terms, categorical):
            places = range(len(crossed))
            found |= {crossed[k] for k in places if tuple(j for j in places if j != k) not in earlier}
    return found & truth_values


def uncentred_splines(formula: Formula, factors: Mapping[str, Factor], own_functions: Collection[str]) -> set[str]:
    """A spline is centred to keep it apart from its margin, so it is not where nothing else spans any of that."""

    def numeric(term: Term, without: Expression | None = None) -> frozenset[str]:
        return frozenset(factor.name for factor in term if factor != without and not factors[factor.name].levels)

    splines = [f for f in formula.factors if _is_centred_spline(f.node) and callee(f.node) not in own_functions]
    lists, found = _term_lists(formula) if splines else [], set()
    spanned = [{numeric(term) for term in (*terms.terms, *[()] * terms.intercept)} for terms in lists]
    for spline in splines:
        margins = [{numeric(term, spline) for term in terms.terms if spline in term} for terms in lists]
        if not any(own & others for own, others in zip(margins, spanned, strict=True)):
            found.add(spline.name)
            spanned = [own | others for own, others in zip(margins, spanned, strict=True)]
    return found


def _term_lists(formula: Formula) -> list[Terms]:
    return [formula.fixed, *(part.fixed for part in formula.parameters), *(group.effects for group in formula.groups)]


def _is_centred_spline(node: ast.expr | None) -> bool:
    """By default, rather than at the user's word."""
    is_spline = isinstance(node, ast.Call) and callee(node) in CENTRED_SPLINES
    return is_spline and all(word.arg != "constraints" for word in node.keywords)  # type: ignore[union-attr]
