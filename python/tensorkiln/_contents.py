"""An engine as the bytes of its file."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tensorkiln import _native
from tensorkiln._log import Log
from tensorkiln._options import make_options


def contents_of(model: _native.Model) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "engine.kiln")
        model.save(str(path))
        return path.read_bytes()


@contextlib.contextmanager
def as_file(contents: bytes | bytearray | memoryview) -> Iterator[Path]:
    """An engine that is loaded from it maps it, and so outlives its name."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "engine.kiln")
        path.write_bytes(contents)
        yield path


def load_contents(contents: bytes) -> _native.Model:
    """With the defaults of `load`, since the machine that saved it may be another."""
    options = make_options(
        target="auto",
        device=None,
        tune="auto",
        threads=None,
        workspace=None,
        cache_dir=None,
        log=Log(None),
    )
    with as_file(contents) as path:
        return _native.load(str(path), options)
