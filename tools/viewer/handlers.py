"""The view's HTTP interface. The page polls, so a slow or stalled browser has no queue to fill."""

import asyncio
import functools
import math
import secrets
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from pathlib import Path
from typing import Any, cast, override

from bokeh.settings import settings as bokeh_settings
from pydantic import ValidationError
from tornado.template import Template
from tornado.web import Application, HTTPError, RequestHandler

from ...daemon.text import to_json
from ..client import CommandError
from ..plotting.chart import STYLES
from ..report.recorded_run import RecordedRun
from .access import AccessPolicy
from .commands import CommandRelay, CommandRequest
from .forms import build_forms
from .live_source import LiveSource
from .snapshot import Snapshot, TimeWindows, build_live_snapshot, build_recorded_snapshot

_STATIC_DIRECTORY = Path(str(files(__package__) / "static"))
_MODULE_NAMES = sorted(path.name for path in _STATIC_DIRECTORY.glob("*.js"))
_ASSET_PATHS = {name: _STATIC_DIRECTORY / name for name in (*_MODULE_NAMES, "view.css")} | {
    name: bokeh_settings.bokehjs_path() / "js" / name for name in ("bokeh.min.js", "bokeh-api.min.js")
}
_MAX_SECONDS = 1e12
_SNAPSHOT_INTERVAL = 0.2  # s for which all pages share one live snapshot


class Backend:
    """What the handlers share. Snapshots are built on one thread, so the event loop stays free for a stop."""

    def __init__(self, source: LiveSource | RecordedRun, access_policy: AccessPolicy) -> None:
        self.source, self.access_policy = source, access_policy
        self.relay = CommandRelay(source) if isinstance(source, LiveSource) else None
        self.executor = ThreadPoolExecutor(1)
        self._get_snapshot = functools.lru_cache(maxsize=4)(self._build_snapshot)

    def encode_snapshot(self, position: float, windows: TimeWindows, visible_keys: set[str]) -> str:
        if self.relay:
            position = time.monotonic() // _SNAPSHOT_INTERVAL
        return to_json(self._get_snapshot(position, windows).encode(visible_keys))

    def encode_forms(self) -> str:
        source = self.source
        if not isinstance(source, LiveSource) or source.history is None:
            raise HTTPError(404, "there is no daemon to configure")
        with source.lock:
            description, config = source.history.get_description(math.inf), source.config
        return to_json(build_forms(description, config))

    def _build_snapshot(self, position: float, windows: TimeWindows) -> Snapshot:
        if isinstance(self.source, RecordedRun):
            return build_recorded_snapshot(self.source, position, windows)
        snapshot_time, snapshot = time.monotonic(), build_live_snapshot(self.source, windows)
        return snapshot._replace(fields=snapshot.fields | {"snapshot_time": snapshot_time})


class _GuardedHandler(RequestHandler):
    """The base of every route, including the one for unknown paths."""

    @property
    def backend(self) -> Backend:
        return self.settings["backend"]

    @override
    def set_default_headers(self) -> None:
        self.set_header("Content-Type", "application/json")
        self.set_header("Cache-Control", "no-store")
        self.set_header("Referrer-Policy", "same-origin")
        self.set_header("X-Content-Type-Options", "nosniff")

    @override
    def prepare(self) -> None:
        local_address = cast(Any, self.request.connection).stream.socket.getsockname()[0]
        token = self.get_query_argument("token", "")
        if refusal := self.backend.access_policy.find_refusal(token, self.request.headers, local_address):
            raise HTTPError(403, refusal)

    @override
    def compute_etag(self) -> None:
        """Nothing is cached."""

    @override
    def log_exception(self, typ: Any, value: Any, tb: Any) -> None:
        if not isinstance(value, HTTPError):
            super().log_exception(typ, value, tb)

    @override
    def write_error(self, status_code: int, **details: Any) -> None:
        error = details.get("exc_info", (None, None))[1]
        message = error.get_message() if isinstance(error, HTTPError) else f"the view has failed: {error!r}"
        self.finish(to_json({"error": message or f"HTTP status {status_code}"}))


class _PageHandler(_GuardedHandler):
    def get(self) -> None:
        nonce, query = secrets.token_urlsafe(16), f"?token={self.backend.access_policy.token}"
        self.set_header("Content-Type", "text/html; charset=utf-8")
        self.set_header(
            "Content-Security-Policy",
            f"default-src 'self'; script-src 'self' 'nonce-{nonce}'; style-src 'self' 'unsafe-inline'; "
            "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
        )
        page = Template((_STATIC_DIRECTORY / "index.html").read_bytes()).generate(
            nonce=nonce,
            query=query,
            is_live=self.backend.relay is not None,
            import_map=to_json(
                {"imports": {f"/assets/{name}": f"/assets/{name}{query}" for name in _MODULE_NAMES}}
            ),
            styles=to_json({layer: style._asdict() for layer, style in STYLES.items()}),
        )
        self.write(page)


class _AssetHandler(_GuardedHandler):
    def get(self, name: str = "") -> None:
        if name not in _ASSET_PATHS:
            raise HTTPError(404)
        self.set_header(
            "Content-Type", f"text/{'css' if name.endswith('.css') else 'javascript'}; charset=utf-8"
        )
        self.write(_ASSET_PATHS[name].read_bytes())


class _SnapshotHandler(_GuardedHandler):
    async def get(self) -> None:
        windows = TimeWindows(
            max(self._parse_number("window", 5.0), 0.1),
            max(self._parse_number("parameter_window", _MAX_SECONDS), 0.1),
        )
        arguments = (
            self._parse_number("time", _MAX_SECONDS),
            windows,
            set(self.get_query_argument("charts", "").split(",")),
        )
        future = self.backend.executor.submit(self.backend.encode_snapshot, *arguments)
        self.write(await asyncio.wrap_future(future))

    def _parse_number(self, name: str, default: float) -> float:
        try:
            value = float(self.get_query_argument(name, "") or default)
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise HTTPError(400, f"{name} must be a finite number of seconds")
        return value


class _FormsHandler(_GuardedHandler):
    async def get(self) -> None:
        self.write(await asyncio.wrap_future(self.backend.executor.submit(self.backend.encode_forms)))


class _CommandHandler(_GuardedHandler):
    async def post(self) -> None:
        if self.backend.relay is None:
            raise HTTPError(404, "a recording takes no commands")
        try:
            request = CommandRequest.model_validate_json(self.request.body)
            self.write(to_json(await asyncio.wrap_future(self.backend.relay.submit_request(request))))
        except ValidationError as error:
            raise HTTPError(400, "%s", error.errors()[0]["msg"]) from None
        except CommandError as error:
            raise HTTPError(409, "%s", error) from None


def create_application(backend: Backend) -> Application:
    routes: Any = [
        ("/", _PageHandler),
        ("/assets/([^/]+)", _AssetHandler),
        ("/snapshot", _SnapshotHandler),
        ("/forms", _FormsHandler),
        ("/command", _CommandHandler),
    ]
    # An access log would hold the token.
    return Application(
        routes, default_handler_class=_AssetHandler, log_function=lambda _: None, backend=backend
    )
