"""The object that every method returns. Each layer of the package adds its own methods to it."""

from bayesglm.plots.methods import Plotting
from bayesglm.storage.methods import Saving


class Fit(Plotting, Saving):
    """A fitted model. No call changes it."""
