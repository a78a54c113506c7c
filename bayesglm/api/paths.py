"""`path`."""

from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesglm.api.fitting import design_for
from bayesglm.arguments import explains_arguments
from bayesglm.data.hints import Hint
from bayesglm.data.table import aligned, as_pandas, is_dask, require_columns
from bayesglm.design.design import Design
from bayesglm.errors import BayesGLMError, warn
from bayesglm.families import Family
from bayesglm.formula.functions import Functions
from bayesglm.formula.parsing import mentioned
from bayesglm.inference.optimize.penalised.folds import DEFAULT_FOLDS, Folds, LabelledFolds, random_folds
from bayesglm.inference.optimize.penalised.paths import DEFAULT_LAMS, fit_path
from bayesglm.model.model import Model
from bayesglm.numerics import Array
from bayesglm.priors import ElasticNet
from bayesglm.results.path import PathResult
from bayesglm.runtime import generator, numerical_work

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_LAMS = 1_000


class Path(PathResult):
    """A penalty's coefficients at each λ, and their cross-validation, as `path` returns them. It prints.

    Examples
    --------
    >>> ridge = bg.path("Sales ~ TV + Radio", ads, l1_ratio=0, seed=1)
    >>> posterior = bg.fit("Sales ~ TV + Radio", ads, prior=ridge.best, seed=1)
    """

    def plot(self) -> "Figure":
        """The path, above the validation curve if there is one.

        Returns
        -------
        Figure

        Examples
        --------
        >>> figure = path.plot()
        """
        return self._figure(path=True, validation=self._estimate.validation is not None)

    def plot_path(self) -> "Figure":
        """Each slope against λ, on the scale that the penalty applies to.

        Returns
        -------
        Figure

        Examples
        --------
        >>> figure = path.plot_path()
        """
        return self._figure(path=True, validation=False)

    def plot_validation(self) -> "Figure":
        """The held-out loss against λ, with `best` and `best_1se` marked.

        Returns
        -------
        Figure

        Examples
        --------
        >>> figure = path.plot_validation()
        """
        return self._figure(path=False, validation=True)

    def _figure(self, *, path: bool, validation: bool) -> "Figure":
        from bayesglm.plots.canvas import finished, new_figure
        from bayesglm.plots.paths import draw_counts, draw_path, draw_validation

        found = self._validation if validation else self._estimate.validation
        marks = {"best": self.lams[found.best], "best_1se": self.lams[found.best_1se]} if found else {}
        figure, axes = new_figure(path + validation, size=(8.0, 1.2 + 2.9 * (path + validation)), sharex=True)
        if path and self._penalty.standardize:
            deviations = self._estimate.deviations[int(self._model.schema.layout.intercept) :]
            slopes = self._slopes
            draw_path(axes[0], slopes * np.resize(deviations, slopes.shape[1]), "coefficient × sd(x)", marks)
        elif path:
            draw_path(axes[0], self._slopes, "coefficient", marks)
        if validation:
            draw_validation(axes[-1], self.validation, self.measure, marks)
        if path and validation:
            axes[0].set_xlabel("")
        if self._penalty.l1_ratio:
            draw_counts(axes[0], self.nonzero)
        figure.suptitle(f"{self._name} path" if path else f"{self._name} cross-validation")
        return finished(figure)


@explains_arguments
def path(
    formula: str,
    data: Any = None,
    family: str | Family = "gaussian",
    *,
    link: str | None = None,
    l1_ratio: float = 1.0,
    standardize: bool = True,
    lams: Any = DEFAULT_LAMS,
    folds: Any = DEFAULT_FOLDS,
    weights: Any = None,
    frequency: Any = None,
    seed: int | None = None,
    functions: Functions | None = None,
) -> Path:
    """The penalised fit at many values of λ, and their cross-validation.

    Parameters
    ----------
    formula, data, family, link, weights, frequency, functions
        As for `fit`.
    l1_ratio
        1 for the lasso, 0 for ridge, and between them for the elastic net.
    standardize
        Whether the penalty is on w·sd(x). Each fold takes sd(x) from its own training rows.
    lams
        How many values of λ to try, or the values.
    folds
        How many folds to draw, stratified where the response is a class. Or each row's fold, as a column's name, an
        array or a Series. None skips the validation.
    seed
        For drawing the folds.

    Returns
    -------
    Path
        Its `best` and `best_1se` are priors, ready for `fit`.

    Examples
    --------
    >>> path = bg.path("y ~ .", bg.datasets.sparse_signals(), seed=1)
    >>> sparse = bg.fit("y ~ .", bg.datasets.sparse_signals(), prior=path.best_1se, method="map")
    """
    penalty, grid, rng = ElasticNet(None, l1_ratio, standardize=standardize), _read_lams(lams), generator(seed)
    if isinstance(folds, str):
        formula, folds = _from_column(formula, data, folds)
    with numerical_work():
        design = design_for(formula, data, family, link, weights, frequency, functions)
        if design.schema.formula.marginal:
            raise BayesGLMError(
                "path() cannot take group terms such as (1|g), or s(), mo() or ar1(). Use fit() with prior=Ridge() or "
                "Lasso(), which learns the penalty's scale by MCMC."
            )
        estimate = fit_path(design, penalty, grid, None if folds is None else _read_folds(design, folds, rng))
    for caution in estimate.cautions:
        warn(caution)
    return Path(Model(design.schema, design.family, None), penalty, estimate, design.tally)


def _read_lams(lams: Any) -> Array | int:
    if isinstance(lams, Integral) and 2 <= int(lams) <= MAX_LAMS:
        return int(lams)
    if np.ndim(lams) == 1 and 0 < len(lams) <= MAX_LAMS:
        values = pd.to_numeric(pd.Series(list(lams)), errors="coerce").to_numpy(float)
        if (np.isfinite(values) & (values > 0)).all():
            return np.unique(values)[::-1].copy()
    raise BayesGLMError(f"lams must be a count from 2 to {MAX_LAMS:,}, or a list of up to as many numbers above zero.")


def _from_column(formula: str, data: Any, name: str) -> tuple[str, pd.Series]:
    """The folds' labels, and a formula whose dot leaves them out."""
    if data is None or is_dask(data):
        raise BayesGLMError(f"folds='{name}' needs a table in memory to hold that column. Give a number of folds.")
    table = as_pandas(data, lambda header: {name: Hint(identifier=True)} if name in header else header)
    require_columns([name], list(table.columns))
    dotted = isinstance(formula, str) and mentioned(formula) is None
    return f"{formula} - `{name}`" if dotted else formula, table[name]


def _read_folds(design: Design, folds: Any, rng: np.random.Generator) -> Folds:
    if isinstance(folds, Integral) and int(folds) >= 2:
        return random_folds(design, int(folds), rng)
    if np.isscalar(folds) or not hasattr(folds, "__len__"):
        raise BayesGLMError(f"folds must be a count of at least 2, a label for each row, or None, not {folds!r}.")
    if design.frame is None:
        raise BayesGLMError("With a Dask frame, folds must be a count or None.")
    given = aligned("folds", folds, design.frame.index)
    labels, names = pd.factorize(given if design.frame.kept is None else given.iloc[design.frame.kept])
    if labels.min() < 0:
        raise BayesGLMError(f"folds is missing for {(labels < 0).sum():,} of the rows used. Give every row a fold.")
    if len(names) < 2:
        raise BayesGLMError("folds puts every row in the same fold. Cross-validation needs at least two.")
    return LabelledFolds(len(names), "given", labels)
