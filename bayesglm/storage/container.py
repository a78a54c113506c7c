"""A record of JSON values and arrays, kept in a netCDF file beside the groups that ArviZ reads."""

import hashlib
import json
import math
import os
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from bayesglm.errors import BayesGLMError
from bayesglm.numerics import Array
from bayesglm.storage.atomic import PathLike, local_path, replacing

if TYPE_CHECKING:
    import xarray

type Record = dict[str, Any]

FORMAT = 2
GROUP = "bayesglm"
FORMAT_ATTRIBUTE = "bayesglm_format"
EFFECTS = "posterior/effects_"
"""Variables so named are most of a multilevel fit. The record refers to ArviZ's copy, which the digest then covers."""
EFFECTS_AXES = 4
SLAB_BYTES = 2**23
HEADER_BYTES = 2**16
MAX_COMPRESSION = 1100
"""Deflate's limit. We write no compression, but a netCDF tool may add it."""
DAMAGED = "the file is damaged or incomplete. Copy it again, or refit the model."
FOREIGN = "it is not a fit saved by bayesglm. Pass a file that fit.save() or --save wrote."


def write_container(path: PathLike, record: Record, tree: "xarray.DataTree") -> None:
    import xarray as xr

    groups = {name: _nameable(group.to_dataset()) for name, group in tree.children.items()}
    effects = {
        name: values
        for name, values in groups.get("posterior", xr.Dataset()).variables.items()
        if f"posterior/{name}".startswith(EFFECTS) and values.ndim == EFFECTS_AXES
    }
    shared = {f"posterior/{name}": values.to_numpy() for name, values in effects.items()}
    if effects:
        groups["posterior"] = groups["posterior"].drop_vars(effects)
    variables = _packed(record, shared)
    variables["sha256"] = _digest(variables | shared)
    groups[GROUP] = xr.Dataset({name: (f"{name}_length", values) for name, values in variables.items()})
    groups["/"] = xr.Dataset(attrs={FORMAT_ATTRIBUTE: FORMAT})
    # Made in memory, because HDF5 does not recover from a failed write, as on a full disk.
    with xr.DataTree.from_dict(groups).to_netcdf(engine="h5netcdf") as content, replacing(path) as file:
        file.write(content)
        if effects:
            _append_to_posterior(file, effects)
        _close_readers(path)


def _append_to_posterior(file: BinaryIO, variables: Mapping[Hashable, "xarray.Variable"]) -> None:
    """For those too large to copy. Their room is claimed first, so that a full disk is met here and not in HDF5."""
    import h5netcdf

    room = sum(values.nbytes + HEADER_BYTES for values in variables.values())
    for start in range(0, room, SLAB_BYTES):
        file.write(bytes(min(SLAB_BYTES, room - start)))
    file.flush()
    with h5netcdf.File(file, "r+") as netcdf:
        for name, values in variables.items():
            stored = netcdf["posterior"].create_variable(name, values.dims, values.dtype)
            for slab in _slabs(values.to_numpy()):
                stored[slab] = values.data[slab]


def _slabs(values: Array) -> list[tuple[int, slice]]:
    """Parts of (chains, draws, ...), in row-major order, that are small enough to copy."""
    draws = max(SLAB_BYTES // max(values[0, 0].nbytes, 1), 1)
    return [(c, slice(start, start + draws)) for c in range(len(values)) for start in range(0, values.shape[1], draws)]


def _close_readers(path: PathLike) -> None:
    """xarray shares one handle among a path's readers, so while any is alive, it would go on opening the old file."""
    from xarray.backends.file_manager import FILE_CACHE

    target = os.path.realpath(local_path(path))
    for key in list(FILE_CACHE):
        _, arguments, *_ = key
        if any(isinstance(name, str) and os.path.realpath(name) == target for name in arguments):
            FILE_CACHE.pop(key).close()


@contextmanager
def reading_container(path: PathLike) -> Iterator[Record]:
    """The record. Whatever goes wrong in it, or in making sense of it, is reported as the file's fault."""
    try:
        yield _unpacked(_variables(path))
    except BayesGLMError as error:
        raise BayesGLMError(f"Cannot load '{path}': {error}") from None
    except (OSError, RuntimeError, LookupError, ValueError, TypeError, AttributeError, ArithmeticError) as error:
        reason = f"{error.strerror}." if isinstance(error, PermissionError) else DAMAGED
        raise BayesGLMError(f"Cannot load '{path}': {reason}") from error


def _packed(record: Record, shared: Mapping[str, Array]) -> dict[str, Array]:
    """All arrays of one type share a variable, since netCDF is slow with thousands of them."""
    pools, lengths = defaultdict[str, list[Array]](list), Counter[str]()

    def reference(value: Any) -> Any:
        if isinstance(value, np.generic) and value.dtype.kind in "biuf":
            return value.item()
        if not isinstance(value, np.ndarray) or value.dtype.kind not in "biuf":
            raise BayesGLMError(f"Cannot save the value {value!r:.80}. Give it to the formula as a number or as text.")
        for place, values in shared.items():
            if _same_memory(values, value):
                return {"array": place, "start": 0, "shape": value.shape}
        pool, start = value.dtype.name, lengths[value.dtype.name]
        pools[pool].append(value.ravel().view(np.int8) if pool == "bool" else value.ravel())
        lengths[pool] += value.size
        return {"array": pool, "start": start, "shape": value.shape}

    text = json.dumps(record, default=reference)
    arrays = {pool: np.concatenate(parts) for pool, parts in pools.items() if lengths[pool]}
    return {"record": np.frombuffer(text.encode("ascii"), np.uint8), **arrays}


def _same_memory(by_chain: Array, draws: Array) -> bool:
    alike = by_chain.size == draws.size and np.may_share_memory(by_chain, draws)
    return alike and all(map(np.array_equal, by_chain, np.array_split(draws, len(by_chain)), strict=True))


def _unpacked(variables: Mapping[str, Array]) -> Record:
    def resolved(item: Record) -> Any:
        if item.keys() != {"array", "start", "shape"}:
            return item
        pool, start, size = item["array"], item["start"], math.prod(item["shape"])
        if pool.startswith(EFFECTS):
            return variables[pool].astype(float, copy=False).reshape(item["shape"])
        values = variables[pool][start : start + size] if size else np.zeros(0)
        return values.astype(pool, copy=False).reshape(item["shape"])

    return json.loads(variables["record"].tobytes(), object_hook=resolved)


def _digest(variables: Mapping[str, Array]) -> Array:
    digest = hashlib.sha256()
    for _, values in sorted(variables.items()):
        for part in [values[slab] for slab in _slabs(values)] if values.ndim > 1 else [values]:
            digest.update(np.ascontiguousarray(part, values.dtype.newbyteorder("<")).data)
    return np.frombuffer(digest.digest(), np.uint8)


def _variables(path: PathLike) -> dict[str, Array]:
    import h5py

    if not (source := local_path(path)).is_file():
        raise BayesGLMError("it is a folder, not a saved fit." if source.is_dir() else "there is no such file.")
    with source.open("rb") as stream:
        if stream.read(8) != b"\x89HDF\r\n\x1a\n":
            raise BayesGLMError(FOREIGN)
    # By its path, HDF5 refuses a file that ArviZ has open with other locking flags.
    with source.open("rb") as stream, h5py.File(stream, "r") as file:
        if FORMAT_ATTRIBUTE not in file.attrs:
            raise BayesGLMError(FOREIGN)
        if (version := int(np.ravel(file.attrs[FORMAT_ATTRIBUTE])[0])) > FORMAT:
            raise BayesGLMError(
                f"a newer bayesglm saved it in format {version}, and this one reads up to {FORMAT}. Upgrade bayesglm."
            )
        group = _own(file, GROUP)
        variables = {name: _numbers(_own(group, name)) for name in group if not name.endswith("_length")}
        posterior = _own(file, "posterior") if version > 1 and "posterior" in file else {}
        found = {place: _own(posterior, n) for n in posterior if (place := f"posterior/{n}").startswith(EFFECTS)}
        variables |= {place: _numbers(values) for place, values in found.items() if values.ndim == EFFECTS_AXES}
    if not np.array_equal(variables.pop("sha256"), _digest(variables)):
        raise BayesGLMError(DAMAGED)
    return variables


def _own(parent: Any, name: str) -> Any:
    """HDF5 can link to other files, which a saved fit has no business reading."""
    import h5py

    if not isinstance(parent.get(name, getlink=True), h5py.HardLink):
        raise BayesGLMError(DAMAGED)
    return parent[name]


def _numbers(dataset: Any) -> Array:
    hollow = dataset.nbytes > MAX_COMPRESSION * dataset.id.get_storage_size()
    if dataset.external or dataset.is_virtual or dataset.dtype.kind not in "iuf" or hollow:
        raise BayesGLMError(DAMAGED)
    return dataset[()]


def escaped(text: str) -> str:
    """With Python's escapes for control characters, and any others that do not print."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def _nameable(dataset: "xarray.Dataset") -> "xarray.Dataset":
    """With escapes for the characters that netCDF cannot hold. Loading reads the exact names from the record."""
    labels = {
        name: [escaped(label) for label in values.to_numpy().tolist()]
        for name, values in dataset.coords.items()
        if values.dtype.kind in "OU"
    }
    names = {
        name: escaped(str(name)) if str(name).strip(".") else f"_{name}" for name in (*dataset.variables, *dataset.dims)
    }
    return dataset.assign_coords(labels).rename({name: new for name, new in names.items() if name != new})
