"""A regressor and a classifier for scikit-learn's pipelines and searches."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import narwhals as nw
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_consistent_length, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from bayesglm import families
from bayesglm.api.fitting import fit
from bayesglm.arguments import CheckedArguments
from bayesglm.design.design import build_design
from bayesglm.errors import BayesGLMError, listing
from bayesglm.families import Family
from bayesglm.formula.parsing import mentioned, parse_formula
from bayesglm.model.baseline import fit_baseline
from bayesglm.model.default_prior import WIDTH
from bayesglm.numerics import Array
from bayesglm.priors import ElasticNet, Prior, Ridge

__all__ = ["BayesGLMClassifier", "BayesGLMRegressor"]


def _is_survival(y: Any) -> bool:
    """Whether it is a structured array of events and times, as scikit-survival has them."""
    names = getattr(getattr(y, "dtype", None), "names", None)
    if names and (len(names) != 2 or y.dtype[0].kind != "b"):
        raise BayesGLMError("A structured y needs two fields: whether there was an event, as booleans, and the time.")
    return bool(names)


class _Estimator(CheckedArguments, BaseEstimator):
    def __init__(
        self,
        family: str | Family | None = None,
        *,
        link: str | None = None,
        terms: str | None = None,
        method: str = "map",
        prior: Prior | dict[str, Prior] | str | None = "weak",
        intercept_prior: Prior | None = None,
        aux_prior: Prior | None = None,
        group_prior: Prior | None = None,
        dispersion: float | None = None,
        draws: int = 1000,
        chains: int = 4,
        random_state: Any = None,
    ) -> None:
        self.family, self.link, self.terms, self.method = family, link, terms, method
        self.prior, self.intercept_prior, self.aux_prior = prior, intercept_prior, aux_prior
        self.group_prior, self.dispersion = group_prior, dispersion
        self.draws, self.chains, self.random_state = draws, chains, random_state

    def _table(self, X: Any, *, reset: bool) -> pd.DataFrame:
        """Numbers, as scikit-learn checks them; or, for `terms`, a data frame with its own types."""
        typed = self.terms is not None and hasattr(X, "columns")
        X = validate_data(self, X, reset=reset, skip_check_array=typed, ensure_min_samples=1 + reset)
        names = getattr(self, "feature_names_in_", [f"x{k}" for k in range(self.n_features_in_)])
        if not typed:
            return pd.DataFrame(X, columns=names)
        table = (X if isinstance(X, pd.DataFrame) else X.to_pandas()).set_axis(names, axis=1).reset_index(drop=True)
        used = mentioned(str(self.terms)) or set(names)
        if incomplete := [name for name in names if name in used and table[name].isna().any()]:
            raise BayesGLMError(f"X has missing values (NaN) in {listing(incomplete)}. Impute them or drop those rows.")
        return table

    def _targets(self, y: Any, dtype: str | None) -> Array:
        if y is None:
            raise BayesGLMError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        if isinstance(y, pd.Series) and isinstance(y.dtype, np.dtype):
            y = y.to_numpy()  # which scikit-learn checks in half the time
        return column_or_1d(check_array(y, ensure_2d=False, dtype=dtype, input_name="y"), warn=True)

    def _fit(self, table: pd.DataFrame, y: Any, sample_weight: Any, family: str | Family) -> Self:
        check_consistent_length(table, y)
        name = "y"
        while {name, f"{name}_event"} & set(table):
            name += "_"
        response, columns = name, {name: y}
        if _is_survival(y):
            event, time = y.dtype.names
            response, columns = f"Surv({name}, {name}_event)", {name: y[time], f"{name}_event": y[event]}
        formula, weights = f"{response} ~ {self.terms or '.'}", _sample_weights(sample_weight, len(table))
        are_exposures = families.get(family).support == "counts" and bool((columns[name] % 1).any())
        repeats = not (weights % 1).any() and not are_exposures
        if not (repeats or are_exposures) and self.dispersion is None:
            # Otherwise their scale would set how much data there seems to be, and how noisy a new row is.
            weights = weights / weights[weights > 0].mean()
        prior, total = self.prior, float(weights.sum())
        if isinstance(prior, str) and prior == "weak":
            marginal = self.terms is not None and parse_formula(formula, [*columns, *table], ()).marginal
            prior = (
                None
                if self.method in ("mle", "reml") or marginal
                else self._weak(formula, table.assign(**columns), family, weights)
            )
        if isinstance(prior, ElasticNet) and prior.lam is not None and not repeats:
            # The loss stays a weighted mean, as it is for whole weights.
            prior = replace(prior, lam=prior.lam * total / np.count_nonzero(weights))
        weighting: dict[str, Any] = {} if sample_weight is None else {"frequency" if repeats else "weights": weights}
        self.fit_ = fit(
            formula,
            table.assign(**columns),
            family,
            link=self.link,
            method=self.method,
            prior=prior,  # type: ignore[arg-type]
            intercept_prior=self.intercept_prior,
            aux_prior=self.aux_prior,
            group_prior=self.group_prior,
            dispersion=self.dispersion,
            draws=self.draws,
            chains=self.chains,
            seed=self._seed(),
            **weighting,
        )
        self._keep_coefficients(list(table.columns))
        return self

    def _weak(self, formula: str, table: pd.DataFrame, family: str | Family, weights: Array) -> Ridge:
        """Its sd is 2.5 of the predictor's units, whatever the response's are."""
        chosen, ratio = families.get(family, self.link), 1.0
        if not (chosen.discrete and chosen.link.unitless) and not (chosen.quadratic and ";" not in formula):
            design = build_design(re.sub(r"~[^;]*", "~ 1", formula), table, chosen, weights)
            baseline = fit_baseline(design)
            ratio = (baseline.dispersion if design.family.dispersed else 1.0) / (baseline.unit or 1.0) ** 2
        return Ridge(ratio / (WIDTH**2 * float(weights.sum())), standardize=True)

    def _seed(self) -> int:
        """A whole number is passed on as it is, so that the same call of `fit` gives the same draws."""
        whole = isinstance(self.random_state, int | np.integer)
        return int(self.random_state if whole else check_random_state(self.random_state).randint(2**31 - 1))

    def _new_table(self, X: Any) -> pd.DataFrame:
        check_is_fitted(self, "fit_")
        return self._table(X, reset=False)

    def _keep_coefficients(self, features: list[str]) -> None:
        """A row for each linear predictor. Slopes follow X's columns, with a zero for one that has none of its own."""
        model, schema = self.fit_._model, self.fit_._model.schema
        layout, count = schema.layout, model.family.predictor_count
        values: Array = np.zeros(len(model.coef_names))
        values[model.reported] = self.fit_._result.scalars[1][:, : len(model.reported)].mean(axis=0)
        values, first = values[: count * len(layout.names)].reshape(count, -1), int(layout.intercept)
        variables = {factor.name: schema.columns_of([factor]) for factor in schema.formula.factors}
        pieces = [piece for piece in layout.pieces for _ in piece.names][first:]
        # A smooth's basis columns mean nothing alone, and the fit does not report them.
        shown = model.reported[(model.reported >= first) & (model.reported < len(layout.names))] - first
        own: dict[str, list[int]] = {name: [] for name in features}
        joint: list[int] = []
        for place in shown:
            sources = {name for part in pieces[place].parts for name in variables[part.name]}
            (own[sources.pop()] if len(sources) == 1 else joint).append(place)
        entries = [(name, place) for name, places in own.items() for place in places or [-1]] + [("", k) for k in joint]
        self.coef_names_ = np.array([name if k < 0 else model.slope_names[k] for name, k in entries], object)
        self.coef_: Any = np.pad(values[:, first:], [(0, 0), (0, 1)])[:, [place for _, place in entries]]
        self.intercept_: Any = values[:, 0].copy() if first else np.zeros(len(values))


def _sample_weights(given: Any, rows: int) -> Array:
    if given is None:
        return np.ones(rows)
    if np.isscalar(given):
        given = np.full(rows, given)
    weights = check_array(
        given, ensure_2d=False, dtype=np.float64, ensure_non_negative=True, input_name="sample_weight"
    )
    if weights.shape != (rows,):
        raise BayesGLMError(f"sample_weight has the shape {weights.shape}, but X has {rows:,} rows.")
    if not weights.any():
        raise BayesGLMError("Every sample_weight is zero. At least one must be above zero.")
    return weights


class BayesGLMRegressor(RegressorMixin, _Estimator):
    """A GLM for a numeric response, Gaussian by default. `fit_` is the whole fit, with its summaries and plots.

    Parameters
    ----------
    terms
        The right side of a formula, over X's column names or x0, x1, ...; by default, every column as a number.
    prior
        "weak" is a slight ridge on standardised slopes, which takes collinear and one-hot columns. None is the
        default of `bayesglm.fit`.
    family, link, method, intercept_prior, aux_prior, group_prior, dispersion, draws, chains
        As in `bayesglm.fit`, except that `method` is "map" by default.
    random_state
        The seed.

    Examples
    --------
    >>> from bayesglm.sklearn import BayesGLMRegressor
    >>> X, y = ads[["TV", "Radio"]], ads["Sales"]
    >>> table = BayesGLMRegressor(terms="s(TV) + Radio").fit(X, y).fit_.summary()
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X
            An array or a data frame.
        y
            Numbers, or a structured array of events and times.
        sample_weight
            Whole numbers repeat their rows. Others are scaled to a mean of 1, and divide the variance.

        Returns
        -------
        self

        Examples
        --------
        >>> from bayesglm.sklearn import BayesGLMRegressor
        >>> X, y = ads[["TV", "Radio"]], ads["Sales"]
        >>> BayesGLMRegressor().fit(X, y).coef_.round(2).tolist()
        [0.04, 0.2]
        """
        family = families.get(self.family or "gaussian")
        if family.support in ("binary", "classes"):
            raise BayesGLMError(f"The {family.name} family is for classes. Use BayesGLMClassifier.")
        self._fit(
            self._table(X, reset=True), y if _is_survival(y) else self._targets(y, "numeric"), sample_weight, family
        )
        (self.intercept_,), (self.coef_,) = self.intercept_, self.coef_
        return self

    def predict(self, X: Any) -> Array:
        """E[y|x].

        Parameters
        ----------
        X
            An array or a data frame.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> from bayesglm.sklearn import BayesGLMRegressor
        >>> X, y = ads[["TV", "Radio"]], ads["Sales"]
        >>> BayesGLMRegressor().fit(X, y).predict(X).shape
        (200,)
        """
        table = self._new_table(X)
        return self.fit_.predict(table).to_numpy(copy=True)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², or the concordance if y is a structured array of events and times.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.

        Returns
        -------
        float

        Examples
        --------
        >>> from bayesglm.sklearn import BayesGLMRegressor
        >>> X, y = ads[["TV", "Radio"]], ads["Sales"]
        >>> round(BayesGLMRegressor().fit(X, y).score(X, y), 1)
        0.9
        """
        if not _is_survival(y):
            return float(super().score(X, y, sample_weight))
        table, (event, time) = self._new_table(X), (y[name] for name in y.dtype.names)
        check_consistent_length(table, y)
        columns = dict(zip(self.fit_._model.schema.formula.response.variables, (time, event), strict=False))
        if len(columns) < 2:
            raise BayesGLMError("This estimator was fitted to plain numbers. Fit it to events and times.")
        return float(self.fit_.score(table.assign(**columns), weights=sample_weight)["concordance"])

    def predict_interval(self, X: Any, prob: float = 0.95) -> Array:
        """Where a new response falls.

        Parameters
        ----------
        X
            An array or a data frame.
        prob
            The interval's probability.

        Returns
        -------
        ndarray
            The lower and the upper end for each row.

        Examples
        --------
        >>> from bayesglm.sklearn import BayesGLMRegressor
        >>> X, y = ads[["TV", "Radio"]], ads["Sales"]
        >>> BayesGLMRegressor().fit(X, y).predict_interval(X, 0.9).shape
        (200, 2)
        """
        table = self._new_table(X)
        exposure = 1 if self.fit_.family.trials_in_weights else None
        return self.fit_.predictive(table, trials=exposure).interval(prob).to_numpy(float, copy=True)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        family = families.BUILT_IN.get(self.family) if isinstance(self.family, str) else self.family
        tags.target_tags.positive_only = getattr(family, "support", "real") != "real"
        return tags


class BayesGLMClassifier(ClassifierMixin, _Estimator):
    """Logistic regression for two classes and softmax for more, or `family="ordinal"`. `fit_` is the whole fit.

    Parameters
    ----------
    order
        An ordinal response's classes, from the lowest to the highest.
    family, link, terms, method, prior, intercept_prior, aux_prior, group_prior, dispersion
        As in `BayesGLMRegressor`.
    draws, chains, random_state
        For MCMC.

    Examples
    --------
    >>> from bayesglm.sklearn import BayesGLMClassifier
    >>> students = bg.datasets.exams()
    >>> X, y = students[["study", "sleep"]], students["passed"]
    >>> odds_ratios = BayesGLMClassifier().fit(X, y).fit_.summary(exp=True)
    """

    def __init__(
        self,
        family: str | Family | None = None,
        *,
        order: Sequence[Any] | None = None,
        link: str | None = None,
        terms: str | None = None,
        method: str = "map",
        prior: Prior | dict[str, Prior] | str | None = "weak",
        intercept_prior: Prior | None = None,
        aux_prior: Prior | None = None,
        group_prior: Prior | None = None,
        dispersion: float | None = None,
        draws: int = 1000,
        chains: int = 4,
        random_state: Any = None,
    ) -> None:
        # scikit-learn reads an estimator's parameters from this signature, so it cannot take **options.
        super().__init__(
            family,
            link=link,
            terms=terms,
            method=method,
            prior=prior,
            intercept_prior=intercept_prior,
            aux_prior=aux_prior,
            group_prior=group_prior,
            dispersion=dispersion,
            draws=draws,
            chains=chains,
            random_state=random_state,
        )
        self.order = order

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X
            An array or a data frame.
        y
            Each row's class.
        sample_weight
            Whole numbers repeat their rows. Others are scaled to a mean of 1, and multiply the log likelihood.

        Returns
        -------
        self

        Examples
        --------
        >>> from bayesglm.sklearn import BayesGLMClassifier
        >>> students = bg.datasets.exams()
        >>> X, y = students[["study", "sleep"]], students["passed"]
        >>> BayesGLMClassifier().fit(X, y).coef_.shape
        (1, 2)
        """
        if self.family is not None and families.get(self.family).support not in ("binary", "classes"):
            raise BayesGLMError(f"The {families.get(self.family).name} family has no classes. Use BayesGLMRegressor.")
        table, labels = self._table(X, reset=True), self._targets(y, None)
        check_classification_targets(labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        counted = _sample_weights(sample_weight, len(codes))
        self._fitted_classes = np.flatnonzero(np.bincount(codes, counted))
        if len(self._fitted_classes) < 2:
            raise BayesGLMError("y has only one class among the rows that have weight. A classifier needs two or more.")
        family = self.family or ("bernoulli" if len(self._fitted_classes) == 2 else "categorical")
        if families.get(family).ordered:
            order = _own_order(y) if self.order is None else list(self.order)
            self._fitted_classes = self._fitted_classes[_ranking(order, self.classes_[self._fitted_classes])]
        elif self.order is not None:
            raise BayesGLMError("order= is that of an ordinal response's classes. Give family='ordinal' with it.")
        names = np.array([str(label) for label in self.classes_], object)
        places = [*self._fitted_classes, *np.setdiff1d(np.arange(len(names)), self._fitted_classes)]
        responses = pd.Categorical.from_codes(codes, names).reorder_categories(names[places], ordered=True)
        self._fit(table, responses, sample_weight, family)
        if len(self.coef_) > 1:
            self.intercept_, self.coef_ = np.insert(self.intercept_, 0, 0.0), np.insert(self.coef_, 0, 0.0, axis=0)
        return self

    def predict_proba(self, X: Any) -> Array:
        """Each class's probability.

        Parameters
        ----------
        X
            An array or a data frame.

        Returns
        -------
        ndarray
            A column for each of `classes_`.

        Examples
        --------
        >>> from bayesglm.sklearn import BayesGLMClassifier
        >>> students = bg.datasets.exams()
        >>> X, y = students[["study", "sleep"]], students["passed"]
        >>> BayesGLMClassifier().fit(X, y).predict_proba(X[:3]).shape
        (3, 2)
        """
        table = self._new_table(X)
        found, chances = self.fit_.predict(table).to_numpy(), np.zeros((len(table), len(self.classes_)))
        chances[:, self._fitted_classes] = found if found.ndim == 2 else np.column_stack([1 - found, found])
        return chances

    def predict(self, X: Any) -> Array:
        """The most probable class.

        Parameters
        ----------
        X
            An array or a data frame.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> from bayesglm.sklearn import BayesGLMClassifier
        >>> students = bg.datasets.exams()
        >>> X, y = students[["study", "sleep"]], students["passed"]
        >>> classes = BayesGLMClassifier().fit(X, y).predict(X)
        """
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]


def _own_order(y: Any) -> list[Any] | None:
    """The levels of an ordered categorical or an Enum, alone or as a table's one column."""
    column = nw.from_native(pd.Series(y) if isinstance(y, pd.Categorical) else y, allow_series=True, pass_through=True)
    column = column[:, 0] if isinstance(column, nw.DataFrame) else column
    if isinstance(column, nw.Series) and isinstance(column.dtype, nw.Enum):
        return list(column.dtype.categories)
    return None


def _ranking(order: list[Any] | None, classes: Array) -> Array:
    """The places of an ordinal response's sorted classes, from the lowest class to the highest."""
    if order is None:
        if any(isinstance(label, str) for label in classes):
            raise BayesGLMError(
                f"The ordinal family needs the order of y's classes ({listing(classes, 5)}), and the alphabet's may be "
                "wrong. Give it as order=[lowest, ..., highest], or make y numbers or an ordered categorical."
            )
        return np.arange(len(classes))
    if len(set(order)) < len(order):
        raise BayesGLMError(f"order= must name each class once, not {listing(order)}.")
    labels = classes.tolist()
    if not set(labels) <= set(order) and set(labels) <= set(range(len(order))):
        # cross_val_predict has replaced each class by its place among the sorted ones.
        labels = [sorted(order)[int(code)] for code in labels]
    if absent := [label for label in labels if label not in order]:
        raise BayesGLMError(f"y has the class {listing(absent)}, which is not in order= ({listing(order)}).")
    return np.argsort([order.index(label) for label in labels])
