"""The method that this layer adds to a fit."""

from bayesglm.errors import BayesGLMError
from bayesglm.results.result import Result
from bayesglm.runtime import numerical_work
from bayesglm.storage.atomic import PathLike, writable


class Saving(Result):
    def save(self, path: PathLike, *, rows: bool | None = None) -> None:
        """Write the fit to one netCDF file, which `load` and ArviZ open. A file already there is replaced whole.

        The training rows are stored, in the columns that the model used, unless they are in a Dask frame.
        `rows=False` leaves them out: the loaded fit then summarises, and predicts for new data.
        """
        from bayesglm.results.tree import data_tree
        from bayesglm.storage.container import write_container
        from bayesglm.storage.estimate import write_estimate
        from bayesglm.storage.model import write_model
        from bayesglm.storage.rows import write_rows, write_tally

        if rows not in (True, False, None):
            raise BayesGLMError(f"rows must be True or False, not {rows!r}.")
        writable(path)
        design = self._training("rows=True") if rows else self._design
        if design is not None and design.frame is None and rows:
            raise BayesGLMError("This fit's rows are in a Dask frame, which is never collected. Use rows=False.")
        if design is None or design.frame is None or (rows is not None and not rows):
            design = None
        with numerical_work():
            record = {
                "model": write_model(self._model),
                "estimate": write_estimate(self._estimate, self._statistics),
                "row_counts": write_tally(self._tally),
                "rows": design and write_rows(design),
            }
            write_container(path, record, data_tree(self._model, self._estimate, design))
