"""The methods that this layer adds to a fit. Each returns a Matplotlib figure, and imports its code when called."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from bayesglm.checks.methods import Checking
from bayesglm.design.schema import KeptGroups

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type Names = str | Sequence[str] | None


class Plotting(Checking):
    def plot_posterior(self, names: Names = None, *, prob: float = 0.95) -> "Figure":
        """Each parameter's posterior density, mean and interval. `names` chooses parameters or whole terms."""
        from bayesglm.plots.parameters import plot_posterior

        return plot_posterior(self, names, prob)

    def plot_forest(self, names: Names = None, *, prob: float = 0.95, exp: bool = False) -> "Figure":
        """The slopes and their intervals on one axis, for any method. `exp=True` gives odds or rate ratios."""
        from bayesglm.plots.parameters import plot_forest

        return plot_forest(self, names, prob, exp)

    def plot_trace(self, names: Names = None) -> "Figure":
        """Each chain's density and path."""
        from bayesglm.plots.parameters import plot_trace

        return plot_trace(self, names)

    def plot_pair(self, names: Names = None) -> "Figure":
        """The joint posterior, two parameters at a time."""
        from bayesglm.plots.parameters import plot_pair

        return plot_pair(self, names)

    def plot_prior_posterior(self, names: Names = None) -> "Figure":
        """Each parameter's prior beside its posterior."""
        from bayesglm.plots.parameters import plot_prior_posterior

        return plot_prior_posterior(self, names)

    def plot_groups(self, group: str | None = None, *, prob: float = 0.95) -> "Figure":
        """`group_effects` in order of size, with a panel for each effect."""
        from bayesglm.plots.parameters import plot_groups

        return plot_groups(self.group_effects(group, prob), group, prob)

    def plot_ppc(self, data: Any = None, *, kind: str | None = None, prob: float = 0.95, seed: Any = 0) -> "Figure":
        """The responses of the training rows, or of `data`, beside data sets simulated from the fit.

        `kind` is "density", "ecdf", "rootogram" or "calibration"; by default, the one that suits the response.
        """
        from bayesglm.plots.replication import plot_ppc

        return plot_ppc(self, data, kind, prob, seed)

    def plot_fit(
        self,
        predictor: str | None = None,
        *,
        by: str | None = None,
        at: Mapping[str, Any] | None = None,
        adjust: bool = False,
        prob: float = 0.95,
        data: Any = None,
    ) -> "Figure":
        """The data against a column, with the fitted mean, its band, and the band for a new response.

        `by` draws a curve or panel for each level, or quartile, of a second column. The others are held at the values
        in `at`, or at their median or commonest level. `adjust=True` moves the points to those values too.
        """
        from bayesglm.plots.curves import plot_fit
        from bayesglm.plots.observed import Scene

        return plot_fit(Scene.of(self, data, at), predictor, by, prob, adjust)

    def plot_predictive(
        self, new: Any, *, prob: float = 0.95, trials: Any = None, weights: Any = None, groups: KeptGroups = True
    ) -> "Figure":
        """P(t|x) at each of a few rows."""
        from bayesglm.plots.distributions import plot_predictive

        predictive = self.predictive(new, trials=trials, weights=weights, groups=groups)
        return plot_predictive(predictive, self._model.schema, prob)

    def plot_boundary(
        self, x: str, y: str, *, at: Mapping[str, Any] | None = None, prob: float = 0.95, data: Any = None
    ) -> "Figure":
        """A classifier's regions in the plane of two columns. The others are held as in `plot_fit`."""
        from bayesglm.plots.boundary import plot_boundary
        from bayesglm.plots.observed import Scene

        return plot_boundary(Scene.of(self, data, at), x, y, prob)

    def plot_assumptions(self) -> "Figure":
        """A panel for each check of `check_assumptions`."""
        from bayesglm.plots.assumptions import plot_assumptions

        return plot_assumptions(self.check_assumptions())
