"""The text of the user's program, for pages."""

import linecache
import os
import tokenize
from collections.abc import Iterable

from tensorkiln._errors import InputError
from tensorkiln._options import FilePath, path_text

# Only files whose code was seen running. A path in an engine or a .pt2 file may be a stranger's.
_CAPTURED: dict[str, list[str]] = {}


def remember_running_file(file: str) -> None:
    """Keeps its text as it is now, since it may be edited before a page is saved."""
    _CAPTURED[file] = linecache.getlines(file)


def source_texts(named: Iterable[FilePath] | FilePath) -> list[tuple[bytes, bytes]]:
    """The path and the text of the files that the user names, and of those that were captured."""
    paths = named if isinstance(named, Iterable) and not isinstance(named, str | bytes) else [named]
    texts = [(path, _read(path)) for path in (path_text("sources", each) for each in paths)]
    texts += [(path, "".join(lines)) for path, lines in list(_CAPTURED.items()) if lines]
    return [(os.fsencode(path), text.encode(errors="replace")) for path, text in texts]


def _read(path: str) -> str:
    try:
        with tokenize.open(path) as file:
            return file.read()
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"cannot read the source file {path}: {error}") from error
