"""A fit as the DataTree that ArviZ and PyMC take."""

import numpy as np
import xarray as xr

from bayesglm.design.design import Design
from bayesglm.inference.estimate import Estimate
from bayesglm.model.model import Model, Parameters
from bayesglm.model.variables import ROW, Naming


def data_tree(model: Model, estimate: Estimate, design: Design | None, *, lean: bool = False) -> xr.DataTree:
    """A `lean` one, for a file, shares the estimate's memory and has the group effects on their own scale alone."""
    posterior = draws_dataset(model, estimate.parameters, estimate.chains, lean=lean)
    posterior.attrs |= {"inference_library": "bayesglm", "method": estimate.method, "algorithm": estimate.algorithm}
    groups = {"posterior": posterior}
    if estimate.sample_stats:
        statistics = {name: (("chain", "draw"), values.copy()) for name, values in estimate.sample_stats.items()}
        groups["sample_stats"] = xr.Dataset(statistics, {dim: posterior[dim] for dim in ("chain", "draw")})
    if design is not None and design.rows.in_memory:
        naming = Naming(model)
        values = model.family.as_observed(design.rows.without_predictors().whole().observed)
        dims = (ROW, "level")[: values.ndim]
        coords = {dim: naming.coords.get(dim, np.arange(len(values))) for dim in dims}
        groups["observed_data"] = xr.Dataset({naming.response: (dims, values.copy())}, coords)
    return xr.DataTree.from_dict(groups)


def draws_dataset(model: Model, parameters: Parameters, chains: int, *, lean: bool = False) -> xr.Dataset:
    naming = Naming(model)
    variables = {
        name: (("chain", "draw", *dims), by_chain if lean else by_chain.copy())
        for name, (dims, values) in naming.variables(parameters, standardised=not lean).items()
        for by_chain in [values.reshape(chains, len(values) // chains, *values.shape[1:])]
    }
    used = {dim for dims, _ in variables.values() for dim in dims}
    coords = {dim: labels for dim, labels in naming.coords.items() if dim in used}
    return xr.Dataset(variables, {"chain": np.arange(chains), "draw": np.arange(len(parameters) // chains), **coords})
