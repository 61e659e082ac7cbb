"""Text generated from the schema's docstrings: config templates and the reference page."""
