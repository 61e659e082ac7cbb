"""What `fit` knows of particular built-in models, so that they need no config."""
