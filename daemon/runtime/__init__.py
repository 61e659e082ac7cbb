"""Clocks, threads, signals, sd_notify, and assembling the process."""
