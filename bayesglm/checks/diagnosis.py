"""The report on a fit's convergence, and on what its priors do to it."""

from dataclasses import dataclass

import pandas as pd

from bayesglm.checks.prior_influence import DOMINANT, contradicted, prior_influence
from bayesglm.errors import listing
from bayesglm.inference.convergence import MAX_R_HAT, MIN_ESS
from bayesglm.inference.estimate import Estimate
from bayesglm.model.model import Model
from bayesglm.results.page import Displayed, Page

MAX_SHOWN = 15


@dataclass(frozen=True, repr=False, eq=False)
class Diagnosis(Displayed):
    """What `diagnose` found: whether the algorithm converged, and how the prior sits with the data.

    Examples
    --------
    >>> sales.diagnose().ok
    True
    """

    ok: bool
    """Whether the algorithm converged. A strong prior is a choice, and does not count against it."""
    algorithm: str
    table: pd.DataFrame
    """R-hat, bulk ESS and tail ESS of every parameter. A point estimate has none."""
    divergences: int
    problems: list[str]
    prior: pd.DataFrame
    """For each coefficient, the prior's `share` of the posterior, and its `conflict` with the data in sds."""
    contradicted: list[str]
    """The parameters that the data put where the prior does not expect them."""

    @property
    def dominated(self) -> list[str]:
        """The coefficients about which the prior says more than the data.

        Returns
        -------
        list of str

        Examples
        --------
        >>> sales.diagnose().dominated
        []
        """
        return list(self.prior.index[self.prior["share"] > DOMINANT])

    def page(self) -> Page:
        facts, tables, notes, table = {"Algorithm": self.algorithm}, {}, [], self.table
        if len(table):
            ess = table[["ess_bulk", "ess_tail"]].min(axis=1)
            facts["R-hat"] = f"at most {table['r_hat'].max():.3f} (the limit is {MAX_R_HAT})"
            facts["Effective draws"] = f"at least {ess.min():,.0f} ({MIN_ESS} are needed)"
            facts["Divergences"] = f"{self.divergences:,}"
            worst = table.iloc[(ess * (table["r_hat"] <= MAX_R_HAT)).argsort().iloc[:MAX_SHOWN]]
            heading = f"The worst {MAX_SHOWN} of {len(table):,} parameters"
            tables = {heading: worst} if len(table) > MAX_SHOWN else {"": table}
        if len(self.prior) or self.contradicted:
            found = {"dominates": self.dominated, "contradicts the data on": self.contradicted}
            lines = [f"{verb} {listing(names)}" for verb, names in found.items() if names]
            facts["Prior"] = "\n".join(lines) or "neither dominates nor contradicts the data on any coefficient"
        if self.dominated:
            notes.append("Where the prior dominates, it gives more of the precision than the data do.")
        if self.contradicted:
            notes.append(
                "Where it contradicts them, the data's own estimate lies far outside what the prior predicts. "
                "Check the prior's units, or widen it."
            )
        return Page("Converged" if self.ok else "NOT converged", facts, tables, notes, self.problems)


def diagnose(model: Model, estimate: Estimate) -> Diagnosis:
    checks, influence = estimate.convergence, prior_influence(model, estimate)
    columns = {name: getattr(checks, name, []) for name in ("r_hat", "ess_bulk", "ess_tail")}
    return Diagnosis(
        not estimate.cautions,
        estimate.algorithm,
        pd.DataFrame(columns, checks.names if checks else None),
        checks.divergences if checks else 0,
        list(estimate.cautions),
        influence,
        contradicted(model, influence),
    )
