"""The time that `import tensorkiln` takes in a new process, beside that of NumPy alone."""

import os
import statistics
import subprocess
import sys
import tempfile

from timing import print_table

RUNS = 15
PROGRAM = "import time; start = time.perf_counter(); import {}; print(time.perf_counter() - start)"


def median_milliseconds(package: str) -> float:
    """The first run compiles the bytecode, as pip does when it installs, and is not counted."""
    with tempfile.TemporaryDirectory() as cache:
        variables = {**os.environ, "PYTHONPYCACHEPREFIX": cache, "PYTHONDONTWRITEBYTECODE": ""}
        command = [sys.executable, "-c", PROGRAM.format(package)]
        times = [float(subprocess.check_output(command, env=variables)) for _ in range(RUNS + 1)]
    return 1e3 * statistics.median(times[1:])


if __name__ == "__main__":
    rows = [[name, f"{median_milliseconds(name):.0f}"] for name in ("numpy", "tensorkiln")]
    print_table(["Import", "Median, ms"], rows)
