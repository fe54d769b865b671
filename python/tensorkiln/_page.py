"""The HTML page about an engine, and the reports that it can show."""

import abc
import json
import os
from collections.abc import Iterable

from tensorkiln import _native
from tensorkiln._errors import InputError
from tensorkiln._options import FilePath, path_text
from tensorkiln._sources import source_texts


class Report(abc.ABC):
    """What was found out about an engine. It is plain data, and does not keep the engine alive."""

    @abc.abstractmethod
    def _finding(self) -> tuple[str, object]:
        """Its name in `report::Findings`, and its data."""


def save_page(
    model: _native.Model,
    path: FilePath,
    reports: Iterable[Report],
    title: str,
    sources: Iterable[FilePath] | FilePath,
) -> None:
    file = os.fsencode(path_text("path", path))
    if not isinstance(title, str):
        raise InputError(f"title must be a string; got {type(title).__name__}")
    findings: dict[str, object] = {}
    for report in reports:
        if not isinstance(report, Report):
            raise InputError(
                "a page takes what benchmark, profile, verify and evaluate give; "
                f"got {type(report).__name__}"
            )
        name, data = report._finding()
        if name in findings:
            raise InputError(f"a page shows one {name}, and two were given")
        findings[name] = data
    texts = source_texts(sources)
    _native.save_page(model, file, title.encode(errors="replace"), texts, json.dumps(findings))
