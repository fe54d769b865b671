"""Runs clang-tidy on each source file that was compiled again since it last passed."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def check(build: Path, entry: dict[str, str]) -> bool:
    # The object file is newer whenever the source or any header that it includes has changed.
    words = entry["command"].split()
    compiled = Path(entry["directory"], words[words.index("-o") + 1])
    stamp = compiled.with_suffix(".tidy")
    newest = max(path.stat().st_mtime for path in (compiled, ROOT / ".clang-tidy"))
    if stamp.exists() and stamp.stat().st_mtime >= newest:
        return True
    command = ["clang-tidy", "--quiet", "-p", str(build), entry["file"]]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode == 0:
        stamp.touch()
    else:
        print(result.stdout + result.stderr, flush=True)
    return result.returncode == 0


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    folders = [ROOT / name for name in ("src", "python", "tests", "examples")]
    entries = [
        entry
        for entry in json.loads((build / "compile_commands.json").read_text())
        if any(Path(entry["file"]).is_relative_to(folder) for folder in folders)
    ]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = list(pool.map(lambda entry: check(build, entry), entries))
    print(f"clang-tidy: {sum(passed)} of {len(passed)} files are clean")
    return 0 if entries and all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
