"""The tick, the control laws, and building them from a config."""
