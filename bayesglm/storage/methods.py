from bayesglm.results.result import Result


class Saving(Result): ...
