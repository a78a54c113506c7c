from bayesglm.results.result import Result


class Predicting(Result): ...
