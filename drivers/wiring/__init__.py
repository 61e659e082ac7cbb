"""Wiring tests: short scripted motions that check signs and scales before feedback starts."""
