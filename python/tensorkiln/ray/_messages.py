"""The bodies of requests and answers: a JSON object or a `.npz` file, with tensors by name."""

import io
import json
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np

from tensorkiln._errors import InputError
from tensorkiln.ray._arrays import Array


def is_npz(body: bytes) -> bool:
    return body.startswith(b"PK")


def read_json(body: bytes) -> object:
    try:
        return json.loads(body, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise InputError(f"the body is neither JSON nor a .npz file: {error}") from error


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise InputError("the body has a name twice")
    return members


def read_npz(body: bytes, most_bytes: int) -> dict[str, Any]:
    try:
        with np.load(io.BytesIO(body), allow_pickle=False) as file:
            if sum(member.file_size for member in file.zip.infolist()) > most_bytes:
                raise InputError(f"the .npz file unpacks to more than {most_bytes} bytes")
            return dict(file)
    except InputError:
        raise
    except Exception as error:  # NumPy, zipfile and the decompressors have a dozen kinds.
        raise InputError(f"the body is a damaged .npz file: {error}") from error


def write_npz(arrays: Mapping[str, Array]) -> bytes:
    """`np.savez` would take an output named "file" for its own argument."""
    body = io.BytesIO()
    with zipfile.ZipFile(body, "w") as file:
        for name, array in arrays.items():
            with file.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array)
    return body.getvalue()


def write_json(arrays: Mapping[str, Array]) -> bytes:
    return json.dumps({name: _as_json(array) for name, array in arrays.items()}).encode()


def _as_json(array: Array) -> Any:
    """JSON has no such numbers, so they become strings, as in Protocol Buffers' JSON."""
    if np.isfinite(array).all():
        return array.tolist()
    values = array.astype(object)
    values[np.isnan(array)] = "NaN"
    values[np.isposinf(array)] = "Infinity"
    values[np.isneginf(array)] = "-Infinity"
    return values.tolist()
