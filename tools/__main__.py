"""`python -m dualctl.tools` is the `dualctl` command."""

from .cli.main import main

main()
