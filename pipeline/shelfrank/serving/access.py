"""Which requests the server accepts: those with the API key, or without one, local ones."""

import hmac
import re
from http import HTTPStatus

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException

API_KEY_VARIABLE = "SHELFRANK_API_KEY"
_LOOPBACK_HOST = re.compile(r"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?", re.IGNORECASE)


def authorize_request(headers: Headers, api_key: bytes | None) -> None:
    """Raise HTTPException unless the request has `api_key` as its bearer token.

    Without a key, `Host` must be a loopback name. Otherwise a web page could call the server
    through a domain of its own that resolves to 127.0.0.1 (DNS rebinding).
    """
    if api_key is None:
        if not _LOOPBACK_HOST.fullmatch(headers.get("host", "localhost")):  # HTTP/1.0 has none
            message = (
                "the Host header must be localhost or a loopback address, unless the server is "
                f"started with {API_KEY_VARIABLE}"
            )
            raise HTTPException(HTTPStatus.FORBIDDEN, message)
        return
    scheme, _, token = headers.get("authorization", "").encode("latin-1").partition(b" ")
    if scheme.lower() != b"bearer" or not hmac.compare_digest(token.strip(), api_key):
        message = "the Authorization header must be 'Bearer' followed by the API key"
        raise HTTPException(HTTPStatus.UNAUTHORIZED, message, {"WWW-Authenticate": "Bearer"})
