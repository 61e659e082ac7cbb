"""Charts and HTML pages, shared by `view`, `report` and `fit`."""
