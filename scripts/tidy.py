"""Runs clang-tidy on each translation unit that was compiled again since it last passed."""

import functools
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

Entry = dict[str, str]


def flags_of(entry: Entry) -> list[str]:
    """The compiler's arguments, without its files and those that only shape the code it writes."""
    compiler, *words = shlex.split(entry["command"])
    for option in ("-o", "-c", "-include"):
        if option in words:
            del words[words.index(option) : words.index(option) + 2]
    kept = [word for word in words if not word.startswith(("-O", "-f"))]
    return [*kept, "-Wno-unknown-warning-option", "-idirafter", own_headers(compiler)]


@functools.cache
def own_headers(compiler: str) -> str:
    """Where the build's compiler keeps such as omp.h, which clang may lack."""
    return subprocess.check_output([compiler, "-print-file-name=include"], text=True).strip()


def precompile(build: Path, entries: list[Entry]) -> list[str]:
    """The arguments that give clang its own form of the build's precompiled header."""
    source = next(each for each in entries if each["file"].endswith("core.dir/cmake_pch.hxx.cxx"))
    compiler, result = shutil.which(f"clang++{VERSION}"), build / "tidy.pch"
    if compiler is None:
        return []
    header = source["file"].removesuffix(".cxx")
    options = ["-w", "-fpch-instantiate-templates", "-x", "c++-header", header, "-o", str(result)]
    subprocess.run([compiler, *flags_of(source), *options], check=True)
    return ["-include-pch", str(result)]


def stamp_of(entry: Entry) -> Path:
    words = entry["command"].split()
    return Path(entry["directory"], words[words.index("-o") + 1]).with_suffix(".tidy")


def has_passed(entry: Entry) -> bool:
    # The object file is newer whenever the source or any header that it includes has changed.
    stamp = stamp_of(entry)
    newest = max(path.stat().st_mtime for path in (stamp.with_suffix(".o"), ROOT / ".clang-tidy"))
    return stamp.exists() and stamp.stat().st_mtime >= newest


def check(entry: Entry, precompiled: list[str]) -> None:
    flags = flags_of(entry) + precompiled * ("cmake_pch" in entry["command"])
    options = ["--quiet", f"--config-file={ROOT / '.clang-tidy'}"]
    command = [f"clang-tidy{VERSION}", *options, entry["file"], "--", *flags]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode == 0:
        stamp_of(entry).touch()
    else:
        print(result.stdout + result.stderr, flush=True)


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    folders = [build / "unity", *(ROOT / name for name in ("src", "python", "tests", "examples"))]
    everything = json.loads((build / "compile_commands.json").read_text())
    precompiled = precompile(build, everything)
    entries = [
        entry
        for entry in everything
        if any(Path(entry["file"]).is_relative_to(folder) for folder in folders)
    ]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        due = [entry for entry in entries if not has_passed(entry)]
        list(pool.map(lambda entry: check(entry, precompiled), due))
    passed = [has_passed(entry) for entry in entries]
    print(f"clang-tidy: {sum(passed)} of {len(passed)} translation units are clean")
    return 0 if entries and all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
