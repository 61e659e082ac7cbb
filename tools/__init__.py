"""The command line and offline tools."""
