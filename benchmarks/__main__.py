"""`python -m benchmarks [NAME]...` runs the named benchmarks, or else those of speed."""

import os
import subprocess
import sys

SPEED_BENCHMARKS = ("solving", "iteration", "loop", "commands")

for name in sys.argv[1:] or SPEED_BENCHMARKS:
    # SciPy's BLAS threads would only slow the peers down at these sizes.
    subprocess.run(
        [sys.executable, "-m", f"benchmarks.{name}"],
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        check=True,
    )
