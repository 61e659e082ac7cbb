"""From symbolic functions to cached machine code."""
