"""From a problem and a method to an estimate; and a fit's own model set on other rows."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from bayesglm.data.table import Frame
from bayesglm.design.design import Design, design_of_frame
from bayesglm.design.geometry import conditioned, with_whitened_parameters
from bayesglm.design.learning import Tally
from bayesglm.errors import BayesGLMError
from bayesglm.inference.estimate import Estimate
from bayesglm.inference.mcmc.chains import Settings
from bayesglm.inference.mcmc.choice import sample_posterior
from bayesglm.inference.optimize.active_bounds import maximise_within_bounds
from bayesglm.inference.optimize.point import fit_mle
from bayesglm.inference.problem import Problem
from bayesglm.model.baseline import fit_baseline
from bayesglm.model.model import Model
from bayesglm.priors.resolved import Penalised

if TYPE_CHECKING:
    from bayesglm.inference.optimize.gradient import Ascent


@dataclass(frozen=True)
class Procedure:
    """A method of `fit`, with its options."""

    method: str
    settings: Settings
    nuts_only: bool = False
    ascent: "Ascent | None" = None

    def run(self, problem: Problem) -> tuple[Problem, Estimate]:
        """With the problem that was solved, which may hold φ at a plug-in."""
        if self.method == "mcmc":
            problem = ready_to_sample(problem)
            return problem, sample_posterior(problem, self.settings, nuts_only=self.nuts_only)
        if problem.model.priors and problem.model.priors.bounded:
            if self.ascent or problem.model.penalty:
                raise BayesGLMError(
                    "The MAP under a prior with bounds needs optimizer='newton', and any penalty given by term, as in "
                    "prior={'x': Ridge(0.1)}."
                )
            return maximise_within_bounds(problem, self._maximise)
        return self._maximise(problem)

    def _maximise(self, problem: Problem) -> tuple[Problem, Estimate]:
        if problem.design.schema.formula.marginal:
            from bayesglm.inference.optimize.marginal.point import fit_marginal

            return problem, fit_marginal(problem, restricted=self.method == "reml")
        if (
            self.ascent
            and problem.model.priors
            and problem.model.priors.by_term
            and problem.model.priors.shared(Penalised)
        ):
            raise BayesGLMError("A penalty on some terms only needs optimizer='newton'.")
        if self.ascent:
            from bayesglm.inference.optimize.gradient import fit_by_gradient

            return fit_by_gradient(problem, self.ascent)
        if self.method == "map":
            from bayesglm.inference.optimize.penalised import fit_map

            return fit_map(problem)
        return problem, fit_mle(problem)


def ready_to_sample(problem: Problem) -> Problem:
    """A penalised fit that pooled the groups would overstate φ, so with group terms it is estimated."""
    if not problem.model.penalty or problem.design.schema.groups:
        return problem
    from bayesglm.inference.optimize.penalised import with_plug_in_dispersion

    return with_plug_in_dispersion(problem)


def problem_on(model: Model, frame: Frame, tally: Tally) -> Problem:
    """The model keeps its priors, its transforms and its levels, whether or not these rows have them all."""
    return problem_of(model, with_whitened_parameters(design_of_frame(model.schema, model.family, frame, tally)))


def problem_of(model: Model, design: Design) -> Problem:
    baseline = fit_baseline(design)
    if model.penalty:
        return Problem(design, baseline, model, None)
    design, geometry = conditioned(design)
    return Problem(design, baseline, model, geometry)
