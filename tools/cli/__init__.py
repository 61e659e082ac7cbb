"""The `dualctl` command line."""
