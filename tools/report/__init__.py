"""`dualctl report` and `dualctl replay`."""
