"""Prediction-error identification, for the daemon and for `fit`."""
