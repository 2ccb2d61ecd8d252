"""Error responses, in a form that the clients of both TEI and Jina read."""

import traceback
from collections.abc import Mapping
from http import HTTPStatus

from starlette.exceptions import HTTPException
from starlette.responses import Response

from shelfrank.core.errors import InferenceError, InputError
from shelfrank.core.logging import logger
from shelfrank.serving.bodies import encode_response

# TEI's `error_type` by status. Any other status is a `Validation` error.
ERROR_TYPES = {424: "Backend", 429: "Overloaded", 500: "Backend", 503: "Unhealthy"}


def build_error_response(error: Exception) -> Response:
    """Return the response to a request that raised `error`, and log it if the server failed."""
    if isinstance(error, HTTPException):
        return _encode_error(error.status_code, error.detail, error.headers)
    if isinstance(error, InputError):
        return _encode_error(HTTPStatus.UNPROCESSABLE_CONTENT, str(error))
    if isinstance(error, InferenceError):
        logger.error("scoring failed: %s", error)
        return _encode_error(HTTPStatus.FAILED_DEPENDENCY, "scoring failed; see the server's log")
    # The exception's message is not logged, because it may quote the request.
    frames = "".join(traceback.format_tb(error.__traceback__))
    logger.error("a request raised %s:\n%s", type(error).__name__, frames)
    return _encode_error(HTTPStatus.INTERNAL_SERVER_ERROR, "internal error; see the server's log")


def _encode_error(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    error_type = ERROR_TYPES.get(status, "Validation")
    content = {"error": message, "error_type": error_type, "detail": message}
    return encode_response(content, status, headers)
