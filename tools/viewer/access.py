"""Decides which HTTP requests may see and move the robot."""

import secrets
from collections.abc import Mapping
from urllib.parse import urlsplit


class AccessPolicy:
    def __init__(self, host: str) -> None:
        """`host` is the name or address that the server binds."""
        self.token, self._host = secrets.token_urlsafe(24), host.lower()

    def find_refusal(self, token: str, headers: Mapping[str, str], local_address: str) -> str | None:
        """The reason to refuse a request that arrived at `local_address`, or None.

        The Host check stops DNS rebinding. It ignores the port, which an SSH tunnel may change.
        """
        host = headers.get("Host", "")
        try:
            host_name = urlsplit(f"//{host}").hostname
        except ValueError:
            host_name = None
        if host_name not in ("localhost", "127.0.0.1", "::1", self._host, local_address):
            return "foreign Host header; open the URL that `dualctl view` printed"
        if headers.get("Origin", f"http://{host}") != f"http://{host}":
            return "foreign Origin header; only the view's own page may send requests"
        if not secrets.compare_digest(token.encode(), self.token.encode()):
            return "missing or wrong token; open the URL that `dualctl view` printed"
        return None
