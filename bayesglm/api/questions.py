"""Questions written as text, in a model file or on the command line, and their answers."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from bayesglm.api.fitted import Fit
from bayesglm.errors import BayesGLMError, suggestion
from bayesglm.results.answers import noted
from bayesglm.storage.atomic import local_path

_AVERAGING = ("new", "by", "at", "weights", "frequency", "groups", "balanced", "outcome", "prob")
ARGUMENTS = {
    "means": _AVERAGING,
    "effects": ("name", "values", "scale", "pairwise", "between", *_AVERAGING),
    "hypothesis": ("expressions", "rope", "prob"),
    "anova": (),
    "loo": ("budget", "seed"),
    "kfold": ("folds", "seed"),
    "log_evidence": ("seed",),
}
"""By the method of `Fit` that answers."""


@dataclass(frozen=True)
class Question:
    method: str
    arguments: dict[str, Any]

    def answer(self, fit: Fit) -> pd.DataFrame:
        arguments = dict(self.arguments)
        expressions = [arguments.pop("expressions")] if "expressions" in arguments else []
        found = getattr(fit, self.method)(*expressions, **arguments)
        if isinstance(found, pd.DataFrame):
            return found
        if isinstance(found, pd.Series):
            return noted(found.to_frame().T, "The log marginal likelihood, and its Monte Carlo error.")
        table = pd.DataFrame({"elpd": found.elpd, "se": found.se, "p": found.p}, [self.method])
        return noted(table, "The log predictive density of held-out rows. A higher elpd is better.")


def read_questions(keys: Mapping[str, Any], folder: Path) -> list[Question]:
    """From a model file's tables, such as [[means]]. A path in `new` is relative to the file's `folder`."""
    questions = []
    for method in (key for key in keys if key in ARGUMENTS):
        for table in keys[method] if isinstance(keys[method], list) else [keys[method]]:
            if not isinstance(table, dict):
                raise BayesGLMError(f"write [[{method}]] on a line of its own, with its arguments under it.")
            for key in (key for key in table if key not in ARGUMENTS[method]):
                advice = suggestion(key, ARGUMENTS[method], 20) or "It takes none."
                raise BayesGLMError(f"[[{method}]] has no key '{key}'. {advice} The model's own keys go above it.")
            if isinstance(table.get("new"), str):
                table["new"] = folder / local_path(table["new"])
            questions.append(Question(method, table))
    return questions
