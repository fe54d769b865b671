"""Runs the PyTorch tests under several PyTorch versions, all with the extension that is built now.

Arguments that it does not know go to pytest, in place of the usual selection.
"""

import argparse
import importlib.metadata
import os
import re
import subprocess
import sys
import tempfile
import venv
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parent.parent
VERSIONS = ("oldest", "2.11", "newest")
# These build or lint, or belong to one PyTorch version.
_NOT_SHARED = re.compile(r"(torch|torchvision|nanobind|mypy|ruff|tensorrt)\W|nvidia-")
_NOT_ABOUT_PYTORCH = ("onnx", "mxnet", "cli", "cuda", "tensorrt", "int8_kernels", "int8_onnx")
_SELECTION = [
    *(f"--ignore-glob=*/test_{name}*" for name in _NOT_ABOUT_PYTORCH),
    *("-k", "not plan- and not cuda-"),
    *("-m", "not thorough"),
]


def requirement_for(version: str) -> str:
    if version == "newest":
        return "torch"
    if version == "oldest":
        version = re.findall(r'"torch>=([\d.]+)"', (ROOT / "pyproject.toml").read_text())[0]
    return f"torch=={version}.*"


def python_with(version: str, environments: Path) -> Path:
    """The running interpreter if it has that version, or else one in an environment of its own."""
    if f"{importlib.metadata.version('torch')}.".startswith(f"{version}."):
        return Path(sys.executable)
    folder = environments / version
    python = folder / "bin" / "python"
    if not python.exists():
        venv.create(folder, with_pip=True)
    lines = (ROOT / "requirements-dev.txt").read_text().splitlines()
    shared = [line for line in lines if line[:1].isalpha() and not _NOT_SHARED.match(line)]
    install = [python, "-m", "pip", "install", "--quiet", "--no-compile", "--upgrade"]
    subprocess.run([*install, requirement_for(version), "torchvision", *shared], check=True)
    return python


def version_of(package: str, python: Path) -> str:
    code = f"import importlib.metadata as m; print(m.version('{package}'))"
    return subprocess.check_output([python, "-c", code], text=True).strip()


def run_tests(python: Path, arguments: list[str]) -> tuple[bool, list[int]]:
    """Whether pytest succeeded, and how many tests passed, were skipped and failed."""
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.xml")
        status = subprocess.run(
            [python, "-m", "pytest", "-q", f"--junitxml={report}", *arguments],
            cwd=ROOT,
            env={**os.environ, "PYTHONPATH": str(ROOT / "python")},
        ).returncode
        if not report.exists():
            sys.exit(f"pytest ended with status {status} and no report, under {python}")
        counts = ElementTree.parse(report).getroot()[0].attrib
    skipped, failed = int(counts["skipped"]), int(counts["failures"]) + int(counts["errors"])
    return status == 0, [int(counts["tests"]) - skipped - failed, skipped, failed]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument(
        "--torch",
        action="append",
        metavar="VERSION",
        help=f"such as 2.9, and may be repeated; by default {', '.join(VERSIONS)}",
    )
    parser.add_argument("--jobs", type=int, default=1, help="test processes")
    parser.add_argument("--environments", type=Path, default=ROOT / "build" / "torch-versions")
    parser.add_argument("--install-only", action="store_true")
    options, selection = parser.parse_known_args()
    workers = [f"--numprocesses={options.jobs}"] if options.jobs > 1 else []

    pythons = [
        python_with(version, options.environments.resolve())
        for version in options.torch or VERSIONS
    ]
    if options.install_only:
        return 0
    outcomes = [run_tests(python, [*workers, *(selection or _SELECTION)]) for python in pythons]
    print("\n| PyTorch | torchvision | Passed | Skipped | Failed |\n|---|---|---|---|---|")
    for python, (_, counts) in zip(pythons, outcomes, strict=True):
        cells = [version_of("torch", python), version_of("torchvision", python), *counts]
        print(f"| {' | '.join(map(str, cells))} |")
    return 0 if all(succeeded for succeeded, _ in outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
