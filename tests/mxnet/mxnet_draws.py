"""The arrays of a case. MXNet's environment and ours draw the same ones, so none is stored."""

import zlib

import numpy as np


def draw(seed, kind, shape, dtype="float32"):
    """Every value is exact in float16, so that rounding an input decides no comparison."""
    random = np.random.RandomState(zlib.crc32(seed.encode()))  # NumPy keeps this stream fixed.
    kind, *limits = kind.split(":")
    if kind == "normal":
        values = random.standard_normal(shape)
    elif kind == "weight":
        values = random.standard_normal(shape) / np.sqrt(np.prod(shape[1:]) if shape[1:] else 4)
    elif kind == "uniform":
        values = random.uniform(*map(float, limits), shape)
    elif kind == "integers":
        values = random.randint(*map(int, limits), shape)
    elif kind == "quarters":
        values = random.randint(-10, 11, shape) / 4
    elif kind == "distinct":
        count = int(np.prod(shape))
        values = random.permutation(count).reshape(shape) / 8 - count / 16
    elif kind == "detections":
        values = _detections(random, shape)
    else:
        raise ValueError(kind)
    return np.asarray(values).astype("float16").astype(dtype)


def _detections(random, shape):
    """Rows of a class, a score and a box. The scores differ, and many boxes overlap."""
    rows = shape[:-1]
    count = int(np.prod(rows))
    corners = random.uniform(0, 0.4, (*rows, 2))
    columns = [
        random.randint(-1, 3, (*rows, 1)),
        random.permutation(count).reshape(*rows, 1) / count - 0.1,
        corners,
        corners + random.uniform(0.3, 0.6, (*rows, 2)),
    ]
    return np.concatenate(columns, -1)


def draw_all(seed, arrays):
    return {name: draw(f"{seed}/{name}", *recipe) for name, recipe in arrays.items()}
