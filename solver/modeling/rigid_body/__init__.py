"""Models of fixed-base robots, derived from a URDF or MJCF file."""
