"""Prometheus metrics, under the names of their counterparts in TEI."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

DURATION_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)  # seconds
BATCH_SIZE_BUCKETS = tuple(2**exponent for exponent in range(12))


class ServerMetrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.request_count = Counter(
            "te_request_count",
            "Scoring requests, by status. 499 is a client that disconnected.",
            ["route", "status"],
            registry=registry,
        )
        self.request_duration = Histogram(
            "te_request_duration",
            "Seconds from a successful request's headers to its response.",
            buckets=DURATION_BUCKETS,
            registry=registry,
        )
        self.queue_duration = Histogram(
            "te_request_queue_duration",
            "Seconds that a request waited for a batch.",
            buckets=DURATION_BUCKETS,
            registry=registry,
        )
        self.queue_size = Gauge(
            "te_queue_size", "Requests that are queued or being scored.", registry=registry
        )
        self.batch_size = Histogram(
            "te_batch_next_size", "Pairs per batch.", buckets=BATCH_SIZE_BUCKETS, registry=registry
        )
