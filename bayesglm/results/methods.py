"""The methods that this layer adds to a fit: P(t|x), scores and effects."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesglm.design.design import NOT_NEEDED, NewRows
from bayesglm.design.schema import KeptGroups
from bayesglm.errors import BayesGLMError
from bayesglm.numerics import Array, scaled
from bayesglm.results.approximate import mixture_of
from bayesglm.results.averages import Averager
from bayesglm.results.cases import given_trials, implied_trials, observation_counts, one_occurrence
from bayesglm.results.effects import Effects, explanatory, require_predictor
from bayesglm.results.levels import level_effects
from bayesglm.results.mixture import Mixture
from bayesglm.results.predictive import Predictive
from bayesglm.results.prior_draws import prior_draws
from bayesglm.results.quantities import MeanResponse
from bayesglm.results.result import Result
from bayesglm.results.sampling import latent_scores
from bayesglm.results.scores import scores
from bayesglm.runtime import generator, numerical_work


class Predicting(Result):
    def predictive(
        self, new: Any = None, *, trials: Any = None, weights: Any = None, groups: KeptGroups = True
    ) -> Predictive:
        """P(t|x) for each row of `new`, or of the training data.

        It averages over the posterior draws. For a Gaussian MLE it is Student's t, as in R, and for other point
        estimates it averages over the approximation that gives their standard errors. `trials` and `weights` are a
        number, a column's name or a value for each row. `groups` is as in `predict`.
        """
        rows = self._future_rows(new, trials, weights, groups)
        with numerical_work():
            mixture, method = mixture_of(self._model, self._estimate, rows.rows)
        return Predictive(mixture, rows, self._model.schema.response, method)

    def prior_predictive(
        self,
        new: Any = None,
        *,
        draws: int = 1000,
        seed: Any = None,
        trials: Any = None,
        weights: Any = None,
        groups: KeptGroups = True,
    ) -> Predictive:
        """What the priors alone say of the response, with the methods of `predictive`. A flat prior is refused."""
        with numerical_work():
            parameters = prior_draws(self._model, self._design, draws, generator(seed))
        rows = self._future_rows(new, trials, weights, groups)
        mixture = Mixture(self.family, parameters, rows.rows)
        return Predictive(mixture, rows, self._model.schema.response, f"averaged over {draws:,} prior draws")

    def score(
        self, new: Any = None, *, weights: Any = None, frequency: Any = None, groups: KeptGroups = True
    ) -> pd.Series:
        """How well `predict` matches the responses in `new`, or in the training data. Incomplete rows are left out.

        Numbers get `mse`, `rmse`, `mae` and `deviance`; classes get `log_loss`, `accuracy`, `brier` and `deviance`.
        """
        rows = self._rows(new, response=True, weights=weights, frequency=frequency, groups=groups)
        with numerical_work():
            return scores(self.family, self._estimate.parameters, rows.rows)

    def effects(
        self,
        name: str | None = None,
        new: Any = None,
        *,
        values: Sequence[Any] | None = None,
        prob: float = 0.95,
        weights: Any = None,
        frequency: Any = None,
        groups: KeptGroups | None = None,
    ) -> pd.DataFrame:
        """The average marginal effect of a column (or of each) on the mean, over the training rows or those of `new`.

        A number gets the average slope, and a factor or two-valued column each level against the first. `values`
        sets any values against the first of them. With several classes there is a row for each class's probability.

        A row counts by its trials, its frequency and any weight that repeats it, unless `weights` says otherwise.
        The training rows stand for the population of groups, and the rows of `new` for the groups that they name.
        `groups=True` keeps to the rows' own groups, and other values are as in `predict`.
        """
        schema, population = self._model.schema, groups is None and new is None and bool(self._model.schema.groups)
        groups = True if groups is None else groups
        known = [column for column in explanatory(schema) if column in schema.needed(groups=groups)]
        if name is not None:
            require_predictor(schema, name, known)
        elif values is not None or not known:
            raise BayesGLMError("values= needs the name of one column." if known else "This model has no predictors.")
        rows = self._rows(new, weights=weights, frequency=frequency, groups=groups)
        training = self._design.frame if self._design else None
        with numerical_work():
            if weights is None:
                counts = observation_counts(self._model, rows)
            else:
                counts = scaled(np.asarray(rows.frame.weights), None if frequency is None else rows.frame.frequency)
            averager = Averager(self._model, self._estimate, MeanResponse(self.family, population))
            effects = Effects(averager, rows, counts, training, groups)
            return effects.table(known if name is None else [name], values, prob)

    def latent(self, new: Any = None, n: int = 1000, *, seed: Any = None, groups: KeptGroups = True) -> Array:
        """n × rows draws of a binary fit's latent score, η + noise, which is above zero for a success.

        The noise is logistic under the logit, normal under the probit, and Gumbel under the cloglog.
        """
        if self.family.support != "binary" or not self.family.link.is_cdf:
            raise BayesGLMError(
                "A latent score needs a binary response with a logit, probit or cloglog link, "
                f"not the {self.family.name} family with the {self.family.link.name} link."
            )
        rows = self._rows(new, groups=groups)
        with numerical_work():
            return rows.restore(
                latent_scores(mixture_of(self._model, self._estimate, rows.rows)[0], n, generator(seed))
            )

    def group_effects(self, group: str | None = None, prob: float = 0.95) -> pd.DataFrame:
        """How far each level's coefficients lie from the population's, for every grouping factor or for one."""
        return level_effects(self._model, self._estimate.parameters, group, prob)

    def _future_rows(self, new: Any, trials: Any, weights: Any, groups: KeptGroups) -> NewRows:
        family = self.family
        if trials is not None and not family.has_trials:
            raise BayesGLMError(f"The {family.name} family has no trials. They suit 'binomial' and 'multinomial'.")
        if family.trials_in_weights and trials is None:
            trials, weights = weights, None
        if weights is not None and family.weights_repeat:
            advice = "Use trials=." if family.has_trials else "Leave them out; for an exposure, use an offset."
            raise BayesGLMError(f"In the {family.name} family, weights do not change one row's distribution. {advice}")
        weighted = not family.weights_repeat or (family.trials_in_weights and trials is None)
        rows = self._rows(new, weights=weights if weighted else NOT_NEEDED, groups=groups)
        with numerical_work():
            counts = self._own_trials(rows) if trials is None else given_trials(self._model, rows, trials)
            return one_occurrence(self._model, rows, counts)

    def _own_trials(self, rows: NewRows) -> Array | None:
        if not self.family.has_trials:
            return None
        if self._model.schema.counted:
            return implied_trials(self._model, rows)
        if not self.family.trials_in_weights:
            return None
        if rows.frame.weights is None:
            what = "a rate over an exposure" if self.family.takes_exposure else "a share of trials"
            raise BayesGLMError(f"The response is {what}. Pass trials=, as a number or a column's name.")
        return rows.frame.weights
