"""Starting and stopping the server's process."""

import gc
import ipaddress
import logging
import os
import signal
import socket
import sys
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp

from shelfrank.core.errors import SettingsError, format_sample_values
from shelfrank.core.logging import logger
from shelfrank.core.read_options import ReadOptions
from shelfrank.core.types import Device
from shelfrank.inference.model import RelevanceModel
from shelfrank.serving.access import API_KEY_VARIABLE
from shelfrank.serving.app import create_app
from shelfrank.serving.documents import PairBuilder
from shelfrank.serving.limits import RequestLimits
from shelfrank.serving.service import RerankService
from shelfrank.serving.warm_up import warm_up_model
from shelfrank.tables.names import Headers
from shelfrank.tables.reading import read_table

DRAIN_TIMEOUT_SECONDS = 60
KEEP_ALIVE_SECONDS = 75  # above the 60 s after which load balancers close an idle connection
# A backend thread needs the GIL between batches, and by default waits up to 5 ms for it.
SWITCH_INTERVAL_SECONDS = 0.0005


@dataclass(frozen=True)
class ServerOptions:
    model: str
    host: str
    port: int
    products_file: Path | None = None
    headers: Headers = field(default_factory=dict)
    read_options: ReadOptions | None = None
    locale: str | None = None
    device: Device = "auto"
    threads: int | None = None
    limits: RequestLimits = field(default_factory=RequestLimits)


def serve_model(options: ServerOptions) -> None:
    """Serve until SIGTERM or SIGINT, then finish the accepted requests. Call on the main thread.

    Raises:
        SettingsError: The address is unavailable, or is not loopback and there is no API key.
        ModelFileError: The model cannot be loaded.
        InputError: The catalog is invalid.
    """
    api_key = os.fsencode(os.environ.get(API_KEY_VARIABLE, "")).strip() or None
    # The socket is bound first, so that a bad address fails at once. It accepts no connection
    # until the model is warm.
    with (
        bind_socket(options.host, options.port, has_api_key=api_key is not None) as listener,
        closing(load_service(options)) as service,
        suppress(KeyboardInterrupt),
    ):
        server = create_server(create_app(service, api_key))
        sys.setswitchinterval(SWITCH_INTERVAL_SECONDS)
        gc.freeze()  # a full collection of the model's objects would pause every request
        # After draining, uvicorn raises the signal again. This makes the exit status 0.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        listener.listen()
        host, port = listener.getsockname()[:2]
        address = f"[{host}]" if listener.family == socket.AF_INET6 else host
        logger.info("serving %s at http://%s:%d", options.model, address, port)
        logger.setLevel(logging.WARNING)  # disables progress bars
        server.run([listener])


def load_service(options: ServerOptions) -> RerankService:
    """Load the model and the catalog, and warm them up."""
    model = RelevanceModel.load(options.model, options.device, options.threads)
    locales = [locale for locale in model.schema.locales if locale]
    if options.locale and locales and options.locale.strip().lower() not in locales:
        raise SettingsError(
            f"locale must be one of {format_sample_values(locales, len(locales))}, "
            f"got {options.locale!r}"
        )
    products = None
    if options.products_file is not None:
        model_headers = list(model.schema.headers.values())
        products = read_table(
            options.products_file, options.headers, model_headers, options=options.read_options
        )
    builder = PairBuilder(model, products, options.locale)
    warm_up_model(builder)
    return RerankService(model, options.model, builder, options.limits)


def bind_socket(host: str, port: int, has_api_key: bool) -> socket.socket:
    """Return a bound socket that is not listening. A name resolves to IPv4 if it can."""
    try:
        candidates = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise SettingsError(f"cannot resolve the host {host!r}: {error}") from None
    family, kind, protocol, _, address = min(candidates, key=lambda c: c[0] != socket.AF_INET)
    if not (has_api_key or ipaddress.ip_address(address[0]).is_loopback):
        raise SettingsError(
            f"the host {host!r} is not a loopback address, so the server needs an API key: set the "
            f"environment variable {API_KEY_VARIABLE}"
        )
    listener = socket.socket(family, kind, protocol)
    try:
        if os.name == "posix":  # allows a restart while old connections are in TIME_WAIT
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except OSError as error:
        listener.close()
        raise SettingsError(f"cannot bind {host} port {port}: {error.strerror}") from None
    return listener


def create_server(app: ASGIApp) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        log_level="warning",
        access_log=False,  # a URL can contain a query or a key
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=DRAIN_TIMEOUT_SECONDS,
    )
    return uvicorn.Server(config)
