from bayesglm.checks.methods import Checking


class Plotting(Checking): ...
