"""The controller step, and the real-time process around it."""
