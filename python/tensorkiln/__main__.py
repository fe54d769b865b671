"""The `tensorkiln` command: starts the native program, and tells it what only Python knows."""

import json
import os
import signal
import sys
from pathlib import Path

from tensorkiln._options import cuda_library_folders

_PROGRAM = Path(__file__).parent / "bin" / "tensorkiln"


def main() -> None:
    if not _PROGRAM.exists():
        sys.exit(
            "tensorkiln: the command is not built. In a checkout, run `make build`; else install "
            "CLI11 (libcli11-dev on Debian and Ubuntu), and then TensorKiln again"
        )
    arguments = sys.argv[1:]
    if arguments[:1] == ["doctor"]:
        from tensorkiln._doctor import python_sections

        arguments += ["--python-sections", json.dumps(python_sections())]
    folders = filter(None, [*cuda_library_folders(), os.environ.get("LD_LIBRARY_PATH")])
    environment = {**os.environ, "LD_LIBRARY_PATH": os.pathsep.join(folders)}
    # Python ignores it, and so would the program: `tensorkiln ops | head` would end in an error.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execve(_PROGRAM, ["tensorkiln", *arguments], environment)


if __name__ == "__main__":
    main()
