"""The ASGI application: routes, admission control, and cancellation on disconnect."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from http import HTTPStatus
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from shelfrank.serving.access import authorize_request
from shelfrank.serving.bodies import encode_response, read_body
from shelfrank.serving.errors import build_error_response
from shelfrank.serving.service import RerankService

CLIENT_CLOSED_REQUEST = 499  # nginx's status; it is counted, and no client receives it
type BodyHandler = Callable[[bytearray], Coroutine[Any, Any, object]]


def create_app(service: RerankService, api_key: bytes | None = None) -> Starlette:
    """Return the application for a warmed-up `service`. `/health` needs no `api_key`."""
    endpoints = Endpoints(service, api_key)
    handlers: dict[str, BodyHandler] = {
        "/rerank": service.rerank,
        "/v1/rerank": service.rerank,
        "/v2/rerank": service.rerank,
        # Infinity's and vLLM's clients send the same request, and expect different responses.
        "/infinity/rerank": partial(service.rerank, has_string_documents=True),
        "/predict": service.predict,
    }
    routes = [
        *(
            Route(path, partial(endpoints.score_request, path, handler), methods=["POST"])
            for path, handler in handlers.items()
        ),
        Route("/health", endpoints.get_health),
        Route("/info", endpoints.get_info),
        Route("/metrics", endpoints.get_metrics),
    ]
    return Starlette(routes=routes, exception_handlers={HTTPException: _handle_http_error})


class Endpoints:
    """Used only on the event loop's thread."""

    def __init__(self, service: RerankService, api_key: bytes | None) -> None:
        self._service, self._api_key = service, api_key
        self._request_count = 0  # queued or being scored
        service.metrics.queue_size.set_function(lambda: self._request_count)

    async def get_health(self, request: Request) -> Response:
        return encode_response({"status": "ok"})

    async def get_info(self, request: Request) -> Response:
        authorize_request(request.headers, self._api_key)
        return encode_response(self._service.get_info())

    async def get_metrics(self, request: Request) -> Response:
        authorize_request(request.headers, self._api_key)
        content = generate_latest(self._service.metrics.registry)
        return Response(content, media_type=CONTENT_TYPE_LATEST)

    async def score_request(
        self, route: str, handle_body: BodyHandler, request: Request
    ) -> Response:
        start_time, metrics = time.perf_counter(), self._service.metrics
        try:
            response = encode_response(await self._admit_and_run(handle_body, request))
            metrics.request_duration.observe(time.perf_counter() - start_time)
        except ClientDisconnect:
            response = Response(status_code=CLIENT_CLOSED_REQUEST)
        except asyncio.CancelledError:  # by uvicorn, when draining times out
            status = HTTPStatus.SERVICE_UNAVAILABLE
            response = build_error_response(HTTPException(status, "the server is shutting down"))
        except Exception as error:
            response = build_error_response(error)
        metrics.request_count.labels(route, int(response.status_code)).inc()
        return response

    async def _admit_and_run(self, handle_body: BodyHandler, request: Request) -> object:
        authorize_request(request.headers, self._api_key)
        # Before it is counted, so that slow uploads cannot fill the queue.
        body = await read_body(request, self._service.limits)
        if self._request_count >= (limit := self._service.limits.max_requests):
            message = f"the queue is at its limit of {limit} requests"
            raise HTTPException(HTTPStatus.TOO_MANY_REQUESTS, message, {"Retry-After": "1"})
        self._request_count += 1
        try:
            return await _run_until_disconnect(handle_body(body), request)
        finally:
            self._request_count -= 1


async def _run_until_disconnect(work: Awaitable[object], request: Request) -> object:
    """Return the result of `work`, or cancel it and raise ClientDisconnect."""

    async def wait_for_disconnect() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    task, watcher = asyncio.ensure_future(work), asyncio.ensure_future(wait_for_disconnect())
    try:
        await asyncio.wait([task, watcher], return_when=asyncio.FIRST_COMPLETED)
        if not task.done():
            raise ClientDisconnect
        return task.result()
    finally:
        task.cancel()
        watcher.cancel()


async def _handle_http_error(request: Request, error: Exception) -> Response:
    return build_error_response(error)
