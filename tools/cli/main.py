"""The `dualctl` command."""

import atexit
import gc
import os
import sys

from .errors import exit_with_error
from .fast_commands import run_fast_command
lazy from .app import run_app


def main() -> None:
    # Set before numpy loads: the matrices are small, and BLAS threads would compete with the planner.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    atexit.register(gc.freeze)  # skips the final collection, a fifth of a short command's run time
    arguments = sys.argv[1:]
    as_json = "--json" in arguments
    try:
        if not run_fast_command(arguments):
            run_app(arguments, as_json=as_json)
    except Exception as error:
        # User-facing errors carry `exit_status`. Importing their classes here would load the solver.
        exit_status = getattr(error, "exit_status", None)
        if exit_status is None:
            raise
        exit_with_error(str(error), exit_status, as_json=as_json)
