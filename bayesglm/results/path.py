"""A penalty's path: the coefficients at each λ, and the λ that cross-validation prefers."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesglm.design.learning import Tally
from bayesglm.errors import BayesGLMError, listing
from bayesglm.families import Family
from bayesglm.inference.optimize.penalised.paths import PathEstimate, Validation
from bayesglm.model.model import Model
from bayesglm.numerics import Array
from bayesglm.priors import ElasticNet
from bayesglm.priors.penalties import penalty
from bayesglm.results.description import opening_facts
from bayesglm.results.page import Displayed, Page

SHOWN_LAMS = 10


@dataclass(frozen=True, repr=False, eq=False)
class PathResult(Displayed):
    _model: Model
    _penalty: ElasticNet
    _estimate: PathEstimate
    _tally: Tally

    @property
    def formula(self) -> str:
        """The formula, as it was given.

        Returns
        -------
        str

        Examples
        --------
        >>> path.formula
        'y ~ .'
        """
        return self._model.schema.formula.text

    @property
    def family(self) -> Family:
        """The response's distribution, with its link.

        Returns
        -------
        Family

        Examples
        --------
        >>> path.family.name
        'gaussian'
        """
        return self._model.family

    @property
    def lams(self) -> Array:
        """The values of λ, from the largest down.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> print(path.lams[0] > path.lams[-1])
        True
        """
        return self._estimate.lams.copy()

    @property
    def _index(self) -> pd.Index:
        return pd.Index(self.lams, name="lam")

    @property
    def coef(self) -> pd.DataFrame:
        """The coefficients along the path, on the predictors' own scales.

        Returns
        -------
        DataFrame
            A row for each λ, and a column for each of a fit's `coef`.

        Examples
        --------
        >>> path.coef.shape
        (100, 31)
        """
        reported, values = self._model.reported, self._estimate.parameters.coef
        names = self._model.reported_names
        return pd.DataFrame(values.reshape(len(values), -1)[:, reported], self._index, names, copy=True)

    @property
    def params(self) -> pd.DataFrame:
        """`coef`, with θ or the cutpoints where the family has them. A path does not estimate a dispersion.

        Returns
        -------
        DataFrame
            A row for each λ.

        Examples
        --------
        >>> list(path.params.columns[:3])
        ['Intercept', 'x1', 'x2']
        """
        if self.family.dispersed:
            return self.coef
        names, values, _ = self._model.scalars(self._estimate.parameters)
        return pd.DataFrame(values, self._index, names)

    @property
    def _slopes(self) -> pd.DataFrame:
        return self.coef[self._model.for_each_predictor(self._model.slope_names)]

    @property
    def nonzero(self) -> pd.Series:
        """How many slopes are not zero at each λ.

        Returns
        -------
        Series
            Indexed by λ.

        Examples
        --------
        >>> path.nonzero.iloc[[0, -1]].tolist()
        [0, 29]
        """
        return (self._slopes != 0).sum(axis=1).rename("nonzero")

    @property
    def measure(self) -> str:
        """What `validation` averages over the held-out rows.

        Returns
        -------
        str

        Examples
        --------
        >>> path.measure
        'squared error'
        """
        if self.family.deviance_is_relative:
            return "−2 × log likelihood"
        return "squared error" if self.family.quadratic else "deviance"

    @property
    def _validation(self) -> Validation:
        if self._estimate.validation is None:
            raise BayesGLMError("This path was made with folds=None, so it has no validation. Use folds=10.")
        return self._estimate.validation

    @property
    def validation(self) -> pd.DataFrame:
        """The loss of the held-out rows.

        Returns
        -------
        DataFrame
            For each λ: the `mean` loss, its standard error `se` over the folds, and `nonzero`.

        Examples
        --------
        >>> list(path.validation.columns)
        ['mean', 'se', 'nonzero']
        """
        found = self._validation
        return pd.DataFrame({"mean": found.mean, "se": found.se, "nonzero": self.nonzero}, self._index, copy=True)

    def prior(self, lam: float | None) -> ElasticNet:
        """The path's penalty at any λ, ready for `fit`.

        Parameters
        ----------
        lam
            The penalty's strength. None leaves `fit` to choose or learn it.

        Returns
        -------
        ElasticNet
            A `Lasso` or a `Ridge`, where it is one.

        Examples
        --------
        >>> path.prior(0.5)
        Lasso(0.5, standardize=True)
        """
        return penalty(lam, self._penalty.l1_ratio, standardize=bool(self._penalty.standardize))

    @property
    def best(self) -> ElasticNet:
        """The penalty with the least cross-validated loss.

        Returns
        -------
        ElasticNet
            A prior, ready for `fit`.

        Examples
        --------
        >>> lasso = bg.fit("y ~ .", bg.datasets.sparse_signals(), prior=path.best, method="map")
        """
        return self.prior(float(self.lams[self._validation.best]))

    @property
    def best_1se(self) -> ElasticNet:
        """The strongest penalty whose loss is within one standard error of the least.

        Returns
        -------
        ElasticNet
            A prior, ready for `fit`.

        Examples
        --------
        >>> path.best_1se.lam >= path.best.lam
        True
        """
        return self.prior(float(self.lams[self._validation.best_1se]))

    @property
    def _name(self) -> str:
        return {0.0: "Ridge", 1.0: "Lasso"}.get(self._penalty.l1_ratio, "Elastic net")

    def page(self) -> Page:
        family, lams, found, share = self.family, self.lams, self._estimate.validation, self._penalty.l1_ratio
        target = "w·sd(x)" if self._penalty.standardize else "w"
        facts = opening_facts(self._model.schema, family, self._tally) | {
            "Penalty": f"on {target}{f', l1_ratio {share:g}' * (0 < share < 1)}; "
            f"{len(lams):,} values of λ from {lams[0]:.4g} to {lams[-1]:.4g}",
        }
        table = (self.nonzero.to_frame() if found is None else self.validation).reset_index()
        shown = set(np.linspace(0, len(lams) - 1, SHOWN_LAMS).round().astype(int))
        notes, labels = [], dict[int, str]()
        if found is not None:
            facts["Validation"] = f"mean {self.measure} of held-out rows, in {found.folds:,} {found.kind} folds"
            for name, place, prior in (("best", found.best, self.best), ("best_1se", found.best_1se, self.best_1se)):
                slopes = self._slopes.iloc[place]
                kept = slopes.index[slopes != 0]
                selection = f" keeps {len(kept):,} of {len(slopes):,}{': ' * bool(len(kept))}{listing(kept, 12)}"
                facts[name] = f"{prior}{selection * bool(share)}"
                labels[place] = f"{labels[place]}, {name}" if place in labels else name
            notes.append("Pass best or best_1se to fit() as its prior.")
            if found.best == len(lams) - 1 > 0:
                notes.append("The loss is least at the smallest λ. To look further down, pass lams=.")
            if np.isinf(found.mean).any():
                notes.append(f"inf marks a λ at which the {family.link.name} link gave some row an impossible mean.")
        places = sorted(shown | set(labels))
        table = table.iloc[places].set_axis([labels.get(place, "") for place in places])
        title = f"{self._name} path: {family.name.replace('_', ' ')} GLM, {family.link.name} link"
        return Page(title, facts, {"": table}, notes, list(self._estimate.cautions))
