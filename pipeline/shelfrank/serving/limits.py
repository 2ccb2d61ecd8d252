"""The server's limits. This module has no dependencies, so the command line can import it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RequestLimits:
    max_body_bytes: int = 4_000_000
    max_documents: int = 1000  # per request
    max_requests: int = 64  # queued or being scored
    body_timeout_seconds: float = 10
