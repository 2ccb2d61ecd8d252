"""Reading, decoding and encoding JSON bodies."""

import asyncio
import json
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from shelfrank.core.errors import InputError
from shelfrank.serving.limits import RequestLimits
from shelfrank.tables.cells import format_cell

JSON_TYPE = "application/json"
MAX_DEPTH = 32  # of nested arrays and objects


async def read_body(request: Request, limits: RequestLimits) -> bytearray:
    """Return the body of `request`.

    Raises:
        HTTPException: The body is not declared as JSON, is too large, or arrives too slowly.
        ClientDisconnect: The connection closed before the end of the body.
    """
    # A web page can send a cross-origin form without a preflight request, but not this type.
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != JSON_TYPE:
        raise HTTPException(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, f"Content-Type must be {JSON_TYPE}")
    _check_size(int(request.headers.get("content-length", 0)), limits)
    body = bytearray()
    try:
        async with asyncio.timeout(limits.body_timeout_seconds):
            async for chunk in request.stream():
                body += chunk
                _check_size(len(body), limits)  # a chunked body has no Content-Length
    except TimeoutError:
        message = f"the body did not arrive within {limits.body_timeout_seconds:g} seconds"
        raise HTTPException(HTTPStatus.REQUEST_TIMEOUT, message, {"Connection": "close"}) from None
    return body


def _check_size(byte_count: int, limits: RequestLimits) -> None:
    if byte_count > limits.max_body_bytes:
        message = f"the body exceeds the limit of {limits.max_body_bytes} bytes"
        raise HTTPException(HTTPStatus.CONTENT_TOO_LARGE, message)


def decode_body[Schema](body: bytes | bytearray, schema: type[Schema]) -> Schema:
    """Parse and validate a JSON body.

    The standard library parses it, because msgspec rejects two things that clients send: NaN, from
    a DataFrame's missing cell, and a lone surrogate, from text that was cut inside an emoji.

    Raises:
        HTTPException: `body` is not JSON.
        InputError: `body` is nested too deeply, or does not match `schema`.
    """
    try:
        return msgspec.convert(_remove_surrogates(json.loads(body), 0), schema)
    except RecursionError:
        raise InputError(f"the body is nested more than {MAX_DEPTH} levels deep") from None
    except msgspec.ValidationError as error:
        raise InputError(str(error)) from None
    except ValueError as error:
        raise HTTPException(HTTPStatus.BAD_REQUEST, f"the body is not JSON: {error}") from None


def _remove_surrogates(value: Any, depth: int) -> Any:
    if isinstance(value, str):
        return format_cell(value)
    if depth > MAX_DEPTH:
        raise RecursionError
    if isinstance(value, list):
        return [_remove_surrogates(item, depth + 1) for item in value]
    if isinstance(value, dict):
        return {format_cell(key): _remove_surrogates(v, depth + 1) for key, v in value.items()}
    return value


def encode_response(
    content: object, status: int = HTTPStatus.OK, headers: Mapping[str, str] | None = None
) -> Response:
    """Return `content` as JSON. A float keeps all of its digits, and NaN becomes null."""
    return Response(msgspec.json.encode(content), status, headers, JSON_TYPE)
