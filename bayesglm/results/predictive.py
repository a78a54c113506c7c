"""P(t|x) as the user meets it: under the rows' own index, and in the response's own labels."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.data.columns import as_labels, as_numbers, read_column
from bayesglm.data.table import aligned
from bayesglm.design.design import NewRows
from bayesglm.design.rows import Block
from bayesglm.design.schema import codes_among
from bayesglm.errors import BayesGLMError, listing, warn
from bayesglm.families import Family
from bayesglm.numerics import Array, scaled
from bayesglm.results.cases import kept, subset
from bayesglm.results.mixture import Mixture, class_quantiles
from bayesglm.results.page import Displayed, Page
from bayesglm.results.predictors import warn_of_undefined
from bayesglm.results.sampling import joint_draws, responses
from bayesglm.results.tables import tail_probabilities
from bayesglm.runtime import generator, numerical_work

ENDS = ["lower", "upper"]
MIN_VALID = 0.02


@dataclass(frozen=True, repr=False, eq=False)
class Predictive(Displayed):
    """The distribution of a new response at each row. Every result keeps all the rows, with NaN for incomplete ones.

    Examples
    --------
    >>> future = sales.predictive(plans)
    >>> len(future)
    2
    """

    _mixture: Mixture
    _new: NewRows
    response: str
    method: str
    """How the parameters' uncertainty enters."""

    def __len__(self) -> int:
        return len(self.index)

    @property
    def index(self) -> pd.Index:
        """The rows' labels.

        Returns
        -------
        Index

        Examples
        --------
        >>> list(sales.predictive(plans).index)
        [0, 1]
        """
        return self._new.frame.index

    @property
    def _family(self) -> Family:
        return self._mixture.family

    @property
    def _counts_classes(self) -> bool:
        return self._family.support == "classes" and not self._mixture.of_labels

    def mean(self) -> Any:
        """What `predict` gives, times the trials if there are any.

        Returns
        -------
        Series or DataFrame
            A DataFrame has a column for each class.

        Examples
        --------
        >>> ols.predictive(plans).mean().round().tolist()
        [7.0, 22.0]
        """
        with numerical_work():
            means = self._mixture.mean()
        warn_of_undefined(self._family, means)
        return self._by_row(scaled(means, self._mixture.trials))

    def mean_interval(self, prob: float = 0.95) -> pd.DataFrame:
        """Where the mean lies.

        Parameters
        ----------
        prob
            The interval's probability.

        Returns
        -------
        DataFrame
            `lower` and `upper`, each with a column for every class if there are several.

        Examples
        --------
        >>> narrow = sales.predictive(plans).mean_interval(0.9)
        """
        with numerical_work():
            ends = scaled(self._mixture.mean_quantiles(tail_probabilities(prob)), self._mixture.trials)
        self._warn_of_few_draws()
        return pd.concat([self._by_row(end) for end in ends], axis=1, keys=ENDS)

    def mean_draws(self, scale: str = "response") -> Array:
        """E[t|x] under each draw of the parameters, or η for `scale="link"`.

        A point estimate's draws are from the approximation behind its standard errors.

        Parameters
        ----------
        scale
            "response" or "link".

        Returns
        -------
        ndarray
            draws × rows, and × classes if there are several. A softmax's η leaves out the reference class.

        Examples
        --------
        >>> sales.predictive(plans).mean_draws().shape
        (4000, 2)
        """
        if scale not in ("response", "link"):
            raise BayesGLMError(f"scale must be 'response' or 'link', not {scale!r}.")
        with numerical_work():
            values = joint_draws(self._mixture, self._mean_of if scale == "response" else self._reported_eta)
        return np.moveaxis(self._new.restore(values), -1, 1)

    def _mean_of(self, tile: Block, eta: Array) -> Array:
        return scaled(
            self._family.for_rows(tile.observed).expectation(eta, self._mixture.parameters.aux), tile.observed.trials
        )

    def _reported_eta(self, _: Block, eta: Array) -> Array:
        """Cutpoints are reported with the intercept in them."""
        return eta - self._mixture.parameters.coef[:, :1] if self._family.absorbs_intercept else self._family.main(eta)

    def interval(self, prob: float = 0.95) -> pd.DataFrame:
        """Where a new response falls, with equal tails. For counts and classes it holds at least `prob`.

        Parameters
        ----------
        prob
            The interval's probability.

        Returns
        -------
        DataFrame
            `lower` and `upper`.

        Examples
        --------
        >>> wide = sales.predictive(plans).interval(0.9)
        """
        return pd.concat(self._quantiles(tail_probabilities(prob)), axis=1, keys=ENDS)

    def parameter(self, name: str, prob: float = 0.95) -> pd.DataFrame:
        """One of the family's own parameters at each row, such as "sigma": its `mean`, `sd`, `lower` and `upper`.

        A point estimate gives its own value as the mean. The parameter is that of a row with a weight of 1.

        Parameters
        ----------
        name
            The parameter.
        prob
            The interval's probability.

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> spread = sales.predictive(plans).parameter("sigma")
        """
        known = [own.name for own in self._family.without_formulas.parameters if own.takes_formula]
        if not isinstance(name, str) or name not in known:
            has = f"It has {listing(known)}." if known else "It has none that belongs to a row."
            raise BayesGLMError(f"{name!r} is not a parameter of the {self._family.name} family. {has}")
        with numerical_work():
            found = self._mixture.parameter(name, tail_probabilities(prob))
        return pd.DataFrame(self._new.restore(found).T, self.index, ["mean", "sd", *ENDS])

    def quantile(self, q: Any) -> Any:
        """The least t with `cdf(t)` ≥ q.

        Parameters
        ----------
        q
            A probability, or a list of them.

        Returns
        -------
        Series or DataFrame
            A DataFrame has a column for each q.

        Examples
        --------
        >>> sales.predictive(plans).quantile([0.1, 0.5, 0.9]).shape
        (2, 3)
        """
        levels = np.atleast_1d(q)
        if (
            levels.dtype.kind not in "fiu"
            or levels.ndim > 1
            or not levels.size
            or not ((levels > 0) & (levels < 1)).all()
        ):
            raise BayesGLMError(f"q must lie between 0 and 1, such as 0.5 or [0.05, 0.95], not {q!r}.")
        columns = self._quantiles(levels)
        return pd.concat(columns, axis=1, keys=levels.tolist()) if np.ndim(q) else columns[0]

    def _quantiles(self, levels: Array) -> list[Any]:
        if self._mixture.of_labels and len(self._family.levels) > 2 and not self._family.ordered:
            raise BayesGLMError(
                f"The classes of '{self.response}' have no order, and so no quantiles. mean() and mean_interval() give "
                "each class's probability; for ordered classes, use family='ordinal'."
            )
        with numerical_work():
            found = class_quantiles(self._mixture, levels) if self._counts_classes else self._mixture.quantiles(levels)
        self._warn_of_few_draws()
        return [self._as_responses(values) for values in found]

    def _warn_of_few_draws(self) -> None:
        if not self._family.constrained:
            return
        with numerical_work():
            count = int((self._mixture.valid_draws() < MIN_VALID * len(self._mixture.parameters)).sum())
        if count:
            warn(
                f"Under the {self._family.link.name} link, fewer than {MIN_VALID:.0%} of the draws give a valid mean "
                f"for {count:,} of {len(self):,} rows. The model does not reach them: their quantiles rest on those "
                f"draws, or are NaN. Refit with link='{self._family.free_link}'."
            )

    def logpdf(self, t: Any) -> Any:
        """The log density, or log probability.

        Parameters
        ----------
        t
            One value, one for each row, several for a single row, or an array of (values, rows).

        Returns
        -------
        Series or DataFrame
            Several values for a single row give a Series over them, and an array gives a DataFrame.

        Examples
        --------
        >>> density = sales.predictive(plans).logpdf([7, 20])
        """
        values, shaped = self._read(t)
        support, trials = self._family.support, self._mixture.trials
        with numerical_work():
            possible = np.isfinite(values) & (
                (support == "real") | (values > 0 if support == "positive" else values >= 0)
            )
            if self._family.discrete:
                possible &= values % 1 == 0
            if self._counts_classes:
                possible = possible.all(axis=1, keepdims=True) & (values.sum(axis=1, keepdims=True) == trials)
            else:
                possible &= values <= self._mixture.most(trials)
            found = self._mixture.logpdf(np.where(possible, values, float(support == "positive")))
        possible, missing = possible.reshape(found.shape), np.isnan(values)
        missing = missing.any(axis=1) if self._counts_classes else missing
        return shaped(np.where(missing, np.nan, np.where(possible, found, -np.inf)))

    def cdf(self, t: Any) -> Any:
        """P(response ≤ t). Classes count in the order of their levels.

        Parameters
        ----------
        t
            As in `logpdf`.

        Returns
        -------
        Series or DataFrame

        Examples
        --------
        >>> chance_of_over_20 = 1 - sales.predictive(plans).cdf(20)
        """
        if self._counts_classes:
            raise BayesGLMError("Counts of several classes have no order, and so no cdf. Use logpdf() or sample().")
        values, shaped = self._read(t)
        surely = values >= self._mixture.most(self._mixture.trials)
        with numerical_work():
            found = self._mixture.cdf(np.where(np.isfinite(values), values, 1.0))
        found = np.where(np.isfinite(values) & ~surely, np.clip(found, 0, 1), surely)
        never = values < self._family.least
        return shaped(np.where(np.isnan(values), np.nan, np.where(never, 0.0, found)))

    def sample(self, n: int = 1000, seed: Any = None) -> Array:
        """Simulated responses.

        Parameters
        ----------
        n
            How many data sets. Each uses one draw of the parameters for all its rows.
        seed
            One seed gives one result.

        Returns
        -------
        ndarray
            n × rows, and × classes for counts of several.

        Examples
        --------
        >>> sales.predictive(plans).sample(500, seed=1).shape
        (500, 2)
        """
        with numerical_work():
            values = responses(self._mixture, n, generator(seed))
            values = self._new.restore(values.astype(float, copy=False))
        if self._mixture.of_labels:
            return self._labels(values.ravel()).to_numpy().reshape(values.shape)
        whole = self._family.discrete and bool((values < 2**62).all())
        return np.moveaxis(values.astype(np.int64) if whole else values, -1, 1)

    def summary(self, prob: float = 0.95) -> pd.DataFrame:
        """The mean, its interval (`mean_lower`, `mean_upper`) and a new response's; for classes, a row for each.

        Parameters
        ----------
        prob
            The interval's probability.

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> list(sales.predictive(plans).summary().columns)
        ['mean', 'mean_lower', 'mean_upper', 'lower', 'upper']
        """
        mean, inner = self.mean(), self.mean_interval(prob)
        columns = {"mean": mean, "mean_lower": inner["lower"], "mean_upper": inner["upper"]}
        if not self._mixture.of_labels:
            columns |= {end: outer[end] for outer in [self.interval(prob)] for end in ENDS}
        if mean.ndim == 1:
            return pd.DataFrame({name: values.to_numpy() for name, values in columns.items()}, self.index)
        index = mean.stack().index.set_names(self.response, level=-1)
        return pd.DataFrame({name: values.to_numpy().ravel() for name, values in columns.items()}, index)

    def page(self) -> Page:
        first = self.head(10)
        notes = ["mean_lower to mean_upper is the 95% interval for the mean"]
        notes += [] if self._mixture.of_labels else ["lower to upper is that for a new response"]
        facts = {"Rows": f"{len(self):,}" + ", the first 10 shown" * (len(first) < len(self)), "Method": self.method}
        return Page(
            f"Predictive distribution of {self.response}", facts, {"": first.summary()}, [f"{'; '.join(notes)}."]
        )

    def head(self, rows: int = 5) -> Predictive:
        """For the first rows only.

        Parameters
        ----------
        rows
            How many.

        Returns
        -------
        Predictive

        Examples
        --------
        >>> len(sales.predictive().head(3))
        3
        """
        frame, index = self._new.frame, self.index[:rows]
        positions = kept(self._new, np.arange(len(self)))
        complete = np.flatnonzero(positions < len(index))
        mixture = replace(self._mixture, rows=subset(self._mixture.rows, complete))
        new = replace(self._new, rows=mixture.rows, frame=replace(frame.take(complete), index=index))
        return replace(self, _mixture=mixture, _new=new)

    def _by_row(self, values: Array) -> Any:
        if values.ndim == 1:
            return pd.Series(self._new.restore(values), self.index, name=self.response)
        return pd.DataFrame(self._new.restore(values).T, self.index, list(self._family.levels))

    def _as_responses(self, values: Array) -> Any:
        by_row = self._by_row(values)
        if not self._mixture.of_labels:
            return by_row
        labels = self._labels(by_row.to_numpy()).set_axis(self.index).rename(self.response)
        is_text = any(isinstance(level, str) for level in self._family.levels)
        return labels.astype(pd.CategoricalDtype(list(self._family.levels), ordered=True)) if is_text else labels

    def _labels(self, codes: Array) -> pd.Series:
        return pd.Series(list(self._family.levels)).reindex(np.nan_to_num(codes, nan=-1).astype(np.intp))

    def _read(self, t: Any) -> tuple[Array, Any]:
        """`t` as numbers shaped (values, [classes,] complete rows), and what gives results the shape that suits it."""
        if self._counts_classes:
            values = self._class_counts(t)[None]
        elif np.ndim(t) == 2:
            if np.shape(t)[1] not in (1, len(self)):
                raise BayesGLMError(f"t has {np.shape(t)[1]:,} columns, but there are {len(self):,} rows.")
            values = self._numbers(pd.Series(np.asarray(t).ravel())).reshape(np.shape(t)) + np.zeros(len(self))
            return kept(self._new, values), lambda found: pd.DataFrame(self._new.restore(found), columns=self.index)
        elif np.ndim(t) == 1 and len(self) == 1 < len(t):
            values = kept(self._new, self._numbers(pd.Series(t))[:, None])
            return values, lambda found: pd.Series(self._new.restore(found)[:, 0], np.asarray(t), name=self.response)
        else:
            values = self._numbers(aligned("t", t, self.index) if np.ndim(t) else pd.Series([t])) + np.zeros(
                (1, len(self))
            )
        return kept(self._new, values), lambda found: self._by_row(found[0])

    def _numbers(self, t: pd.Series) -> Array:
        """NaN where `t` is missing."""
        if not self._mixture.of_labels and t.dtype.kind == "f":
            return t.to_numpy(float, na_value=np.nan)
        column, missing = read_column("t", t)
        present, values = slice(None) if missing is None else np.flatnonzero(~missing), np.full(len(t), np.nan)
        if self._mixture.of_labels:
            values[present] = codes_among(self.response, as_labels(column[present]), self._family.levels)
        else:
            values[present] = as_numbers("t", column[present])
        return values

    def _class_counts(self, t: Any) -> Array:
        levels = list(self._family.levels)
        if isinstance(t, pd.DataFrame) and set(levels) <= set(t.columns):
            columns = [aligned("t", t[level], self.index) for level in levels]
        elif np.shape(t) in ((len(levels),), (len(self), len(levels))):
            columns = [pd.Series(column) for column in np.broadcast_to(t, (len(self), len(levels))).T]
        else:
            raise BayesGLMError(f"t needs a count of each of {listing(levels)}, for all rows at once or for each row.")
        return np.stack([self._numbers(column) for column in columns])
