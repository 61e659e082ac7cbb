"""`dualctl view`: a browser page for a running daemon or a recording."""
