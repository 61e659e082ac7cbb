"""Recordings: MCAP files of JSON messages."""
