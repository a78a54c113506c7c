"""A fit's record, written to one file."""

from bayesglm.errors import BayesGLMError
from bayesglm.results.result import Result
from bayesglm.results.tree import data_tree
from bayesglm.runtime import numerical_work
from bayesglm.storage.atomic import PathLike, writable
from bayesglm.storage.container import write_container
from bayesglm.storage.estimate import write_estimate
from bayesglm.storage.model import write_model
from bayesglm.storage.rows import write_rows, write_tally


def save(result: Result, path: PathLike, rows: bool | None) -> None:

    if rows not in (True, False, None):
        raise BayesGLMError(f"rows must be True or False, not {rows!r}.")
    writable(path)
    design = result.training("rows=True") if rows else result.design
    if design is not None and design.frame is None and rows:
        raise BayesGLMError("This fit's rows are in a Dask frame, which is never collected. Use rows=False.")
    if design is None or design.frame is None or (rows is not None and not rows):
        design = None
    with numerical_work("Saving"):
        record = {
            "model": write_model(result.model),
            "estimate": write_estimate(result.estimate, result.statistics),
            "row_counts": write_tally(result.tally),
            "rows": design and write_rows(design),
        }
        write_container(path, record, data_tree(result.model, result.estimate, design, lean=True))
