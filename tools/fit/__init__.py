"""`dualctl fit`: from logs as they come to parameters, intervals and a verdict."""
