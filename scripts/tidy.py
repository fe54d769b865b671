"""Runs clang-tidy on each source file that was compiled again since it last passed."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# From 22 on it skips system headers, which makes it several times as fast.
VERSION = "-22" if shutil.which("clang-tidy-22") else ""


def flags_of(entry: dict[str, str]) -> list[str]:
    """The compiler's arguments, without its files."""
    words = shlex.split(entry["command"])[1:]
    for option in ("-o", "-c", "-include"):
        if option in words:
            del words[words.index(option) : words.index(option) + 2]
    return [*words, "-Wno-unknown-warning-option"]


def precompile(build: Path, entries: list[dict[str, str]]) -> list[str]:
    """The arguments that give clang its own form of the build's precompiled header."""
    source = next(each for each in entries if each["file"].endswith("core.dir/cmake_pch.hxx.cxx"))
    compiler, result = shutil.which(f"clang++{VERSION}"), build / "tidy.pch"
    if compiler is None:
        return []
    header = source["file"].removesuffix(".cxx")
    options = ["-fpch-instantiate-templates", "-x", "c++-header", header, "-o", str(result)]
    subprocess.run([compiler, *flags_of(source), *options], check=True)
    return ["-include-pch", str(result)]


def check(entry: dict[str, str], precompiled: list[str]) -> bool:
    # The object file is newer whenever the source or any header that it includes has changed.
    words = entry["command"].split()
    compiled = Path(entry["directory"], words[words.index("-o") + 1])
    stamp = compiled.with_suffix(".tidy")
    newest = max(path.stat().st_mtime for path in (compiled, ROOT / ".clang-tidy"))
    if stamp.exists() and stamp.stat().st_mtime >= newest:
        return True
    flags = flags_of(entry) + precompiled * ("core.dir/cmake_pch" in entry["command"])
    command = [f"clang-tidy{VERSION}", "--quiet", entry["file"], "--", *flags]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode == 0:
        stamp.touch()
    else:
        print(result.stdout + result.stderr, flush=True)
    return result.returncode == 0


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    folders = [ROOT / name for name in ("src", "python", "tests", "examples")]
    everything = json.loads((build / "compile_commands.json").read_text())
    precompiled = precompile(build, everything)
    entries = [
        entry
        for entry in everything
        if any(Path(entry["file"]).is_relative_to(folder) for folder in folders)
    ]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = list(pool.map(lambda entry: check(entry, precompiled), entries))
    print(f"clang-tidy: {sum(passed)} of {len(passed)} files are clean")
    return 0 if entries and all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
