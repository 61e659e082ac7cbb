"""Plants, rigs and fixtures shared by tests and benchmarks."""
