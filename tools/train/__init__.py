"""`dualctl train`."""
