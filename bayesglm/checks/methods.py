"""The methods that this layer adds to a fit."""

from bayesglm.checks.diagnosis import Diagnosis, diagnose
from bayesglm.results.methods import Predicting


class Checking(Predicting):
    def diagnose(self) -> Diagnosis:
        """Whether the sampler or optimiser converged, by ArviZ's R-hat and effective sample sizes."""
        return diagnose(self._estimate)
