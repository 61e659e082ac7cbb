"""Unit files."""
