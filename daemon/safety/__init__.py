"""The supervisor, limits, plausibility monitor and stop controller."""
