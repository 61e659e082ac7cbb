"""The command socket and its handlers."""
