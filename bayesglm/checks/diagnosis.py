"""The report on a fit's convergence."""

from dataclasses import dataclass

import pandas as pd

from bayesglm.inference.estimate import Estimate
from bayesglm.results.page import Displayed, Page


@dataclass(frozen=True, repr=False)
class Diagnosis(Displayed):
    ok: bool
    algorithm: str
    table: pd.DataFrame
    """R-hat, bulk ESS and tail ESS of every parameter."""
    divergences: int
    problems: list[str]

    def page(self) -> Page:
        title = "Converged" if self.ok else "NOT converged"
        return Page(title, {"Algorithm": self.algorithm}, {"": self.table}, cautions=self.problems)


def diagnose(estimate: Estimate) -> Diagnosis:
    checks, table = estimate.convergence, pd.DataFrame()
    if checks is not None:
        table = pd.DataFrame(
            {"r_hat": checks.r_hat, "ess_bulk": checks.ess_bulk, "ess_tail": checks.ess_tail}, checks.names
        )
    return Diagnosis(
        not estimate.cautions, estimate.algorithm, table, checks.divergences if checks else 0, list(estimate.cautions)
    )
