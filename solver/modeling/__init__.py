"""Models: variables, tracing, discretization, beliefs and simulation."""
