"""`dualctl check`."""
