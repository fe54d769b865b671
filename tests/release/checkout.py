"""Where the project's files are, and how these tests start programs."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("TENSORKILN_BUILD", ROOT / "build"))


def run(*arguments, **options) -> str:
    """Gives the standard output of a program that must succeed."""
    words = list(map(str, arguments))
    result = subprocess.run(words, capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, f"{words}\n{result.stdout}{result.stderr}"
    return result.stdout
