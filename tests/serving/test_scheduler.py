from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import servers
from servers import PRODUCTS, QUERY, TIMEOUT_SECONDS, rank_products, wait_until
from shelfrank.core.errors import InputError
from shelfrank.serving.documents import PairBuilder
from shelfrank.serving.metrics import ServerMetrics
from shelfrank.serving.scheduler import THREAD_COUNT, BatchScheduler


class BlockedScheduler:
    """A scheduler whose threads each wait on a request of their own until `release` is set."""

    def __init__(self, scheduler, release, monkeypatch):
        self.scheduler, self.release, model = scheduler, release, scheduler.model
        self.builder = PairBuilder(model)
        self.batches, self.encoder_futures = [], []
        predict_pairs, backend = model.predict_pairs, model.engine.encoders[0].backend
        submit_task = backend.submit

        def record_batch(pairs, group_ids):
            self.batches.append(list(pairs["query"].unique()))
            if (pairs["query"] == "invalid").any():
                raise InputError("invalid query")
            return predict_pairs(pairs, group_ids)

        def record_task(*arguments):
            self.encoder_futures.append(future := submit_task(*arguments))
            return future

        monkeypatch.setattr(model, "predict_pairs", record_batch)
        monkeypatch.setattr(backend, "submit", record_task)
        self.running = []
        for _ in range(THREAD_COUNT):
            self.running.append(self.submit("running", PRODUCTS[:1]))
            wait_until(lambda: len(self.encoder_futures) == len(self.running))
        self.batches.clear()

    def submit(self, query, products=PRODUCTS):
        pairs = self.builder.build_pairs(query, products, "texts")
        return self.scheduler.submit(pairs, np.zeros(len(pairs), np.int64))


@pytest.fixture
def blocked(block_backend, monkeypatch):
    model = servers.load_model()
    with closing(BatchScheduler(model, ServerMetrics())) as scheduler:
        release = block_backend(model)
        yield BlockedScheduler(scheduler, release, monkeypatch)
        release.set()


def get_ranking(future):
    scores = pd.Series(future.result(TIMEOUT_SECONDS).score)
    return list(scores.sort_values(ascending=False, kind="stable").items())


def test_batched_requests_with_one_query_remain_separate_lists(blocked, model):
    lists = [PRODUCTS[:1], PRODUCTS[:5], PRODUCTS[3:], PRODUCTS[:5]]
    futures = [blocked.submit(QUERY, products) for products in lists]
    blocked.release.set()
    expected = [rank_products(model, products) for products in lists]
    assert list(map(get_ranking, futures)) == expected
    assert blocked.batches == [[QUERY]]
    merged = dict(rank_products(model, [product for items in lists for product in items]))
    assert merged[1] != dict(expected[1])[0]  # the stacker of this model does read the list


def test_batches_follow_arrival_order_within_the_row_limit(blocked):
    blocked.scheduler.max_batch_rows = 10
    sizes = {"a": 5, "b": 5, "c": 3, "d": 12, "e": 1}
    futures = [blocked.submit(query, PRODUCTS[:size]) for query, size in sizes.items()]
    blocked.release.set()
    assert [len(get_ranking(future)) for future in futures] == list(sizes.values())
    assert sorted(blocked.batches) == [["a", "b"], ["c"], ["d"], ["e"]]


def test_failing_request_does_not_fail_its_batch(blocked, model):
    first, invalid, last = map(blocked.submit, (QUERY, "invalid", QUERY))
    blocked.release.set()
    assert get_ranking(first) == get_ranking(last) == rank_products(model, PRODUCTS)
    assert isinstance(invalid.exception(TIMEOUT_SECONDS), InputError)
    assert blocked.batches[0] == [QUERY, "invalid"]


def test_cancelled_request_is_removed_from_the_queue(blocked):
    cancelled, retained = blocked.submit("cancelled"), blocked.submit(QUERY)
    assert cancelled.cancel()
    blocked.release.set()
    retained.result(TIMEOUT_SECONDS)
    assert blocked.batches == [[QUERY]]


def test_cancelling_a_running_request_cancels_only_its_encoder_tasks(blocked):
    blocked.running[0].cancel()
    wait_until(blocked.encoder_futures[0].cancelled)
    blocked.release.set()
    assert len(get_ranking(blocked.running[1])) == 1


def test_batch_finishes_while_one_of_its_requests_remains(blocked, model):
    cancelled, retained = blocked.submit("cancelled"), blocked.submit(QUERY)
    blocked.running[0].cancel()  # frees a thread, which takes both requests
    wait_until(lambda: len(blocked.encoder_futures) > THREAD_COUNT)
    cancelled.cancel()
    blocked.release.set()
    assert get_ranking(retained) == rank_products(model, PRODUCTS)
    assert blocked.batches == [["cancelled", QUERY]]
