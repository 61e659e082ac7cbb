"""Reads log files into signals."""
