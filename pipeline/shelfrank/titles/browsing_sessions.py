"""Browsing sessions, from a session table or an event log, and product pairs sampled from them.

A session table has a session id for each event. An event log has a user id and a time instead.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from shelfrank.core.errors import InputError, format_sample_values
from shelfrank.core.logging import logger
from shelfrank.datasets.labels import NULL_SPELLINGS
from shelfrank.datasets.pairs import hash_columns
from shelfrank.tables.columns import Table
from shelfrank.tables.timestamps import SECONDS_PER_DAY, read_times
from shelfrank.titles.settings import TitleSettings

# What databases and analytics tools export for a missing id, in lower case.
NULL_IDS = NULL_SPELLINGS | {"(null)", "none", "(none)", "nil", "undefined", "unknown", "(not set)"}
NULL_IDS |= {"-", "-1", "00000000-0000-0000-0000-000000000000"}
ANONYMOUS_IDS = NULL_IDS | {"guest", "anonymous", "anon"}
_ROUNDED_ID = r"\d[.,]\d+[eE]\+\d+"  # 1.23457E+11, as a spreadsheet saves a long number


@dataclass(frozen=True)
class BrowsingSessions:
    products: Table  # one row for each product that has an event, with all of its columns
    product_indices: np.ndarray  # [events], into `products`, ordered by session
    session_lengths: np.ndarray  # [sessions], each at least 2

    def compute_digest(self) -> list[str]:
        products = {name: self.products.get_text(name) for name in ("product_id", "title")}
        tables = ({"product": self.product_indices}, {"length": self.session_lengths}, products)
        return [hash_columns(pd.DataFrame(columns), tuple(columns)) for columns in tables]

    def build_adjacency(self, window: int) -> sparse.csr_array:
        """Return [products, products]: how often two are within `window` events in a session."""
        session_indices = np.repeat(np.arange(len(self.session_lengths)), self.session_lengths)
        counts = sparse.csr_array((len(self.products),) * 2, dtype=np.float32)
        for offset in range(1, window + 1):
            first, second = self.product_indices[:-offset], self.product_indices[offset:]
            is_edge = (session_indices[:-offset] == session_indices[offset:]) & (first != second)
            ones = np.ones(is_edge.sum(), np.float32)
            counts += sparse.csr_array((ones, (first[is_edge], second[is_edge])), counts.shape)
        return counts + counts.T

    def sample_pairs(
        self, pair_count: int, window: int | None, rng: np.random.Generator
    ) -> np.ndarray:
        """Return [pair_count, 2] products: a random event, and one of its session within `window`.

        Enumerating all pairs would take quadratic time, and one crawler's session would dominate.
        """
        session_ends = self.session_lengths.cumsum()
        first = rng.integers(len(self.product_indices), size=pair_count)
        session_indices = np.searchsorted(session_ends, first, side="right")
        end = session_ends[session_indices]
        start = end - self.session_lengths[session_indices]
        if window:
            start, end = np.maximum(start, first - window), np.minimum(end, first + window + 1)
        second = rng.integers(start, end - 1)
        return self.product_indices[np.stack([first, second + (second >= first)], axis=1)]


def build_browsing_sessions(
    events: Table, catalog: Table | None, settings: TitleSettings
) -> BrowsingSessions:
    """Group `events` into sessions. Titles come from `events`, else from `catalog` by id."""
    is_event_log = _detect_event_log(events, settings)
    group_column = "user_id" if is_event_log else "session_id"
    key_column = "title" if "title" in events and "product_id" not in events else "product_id"
    events.require(group_column, key_column, *(["time"] if is_event_log else []))
    events = _drop_events_without_ids(events, group_column, key_column)

    # Session ids may restart for each user.
    group_ids = events.get_identifiers("user_id") + "\t" + events.get_identifiers(group_column)
    groups = group_ids.factorize(sort=True)[0]
    sort_keys = _read_sort_keys(events, is_event_log, settings.data.day_first)
    order = np.lexsort((sort_keys, groups))
    is_session_start = np.diff(groups[order], prepend=-1) != 0
    if is_event_log:
        gap_seconds = np.diff(sort_keys[order]).round(3)
        is_session_start[1:] |= gap_seconds > settings.data.session_gap_minutes * 60
    products, product_indices = _join_products(events, key_column, catalog)

    session_indices, product_indices = is_session_start.cumsum(), product_indices[order]
    has_title = product_indices >= 0
    session_indices, product_indices = session_indices[has_title], product_indices[has_title]
    is_reload = np.r_[False, (np.diff(product_indices) == 0) & (np.diff(session_indices) == 0)]
    session_indices, product_indices = session_indices[~is_reload], product_indices[~is_reload]
    lengths = np.bincount(session_indices)
    product_indices = product_indices[lengths[session_indices] > 1]
    if not len(product_indices):
        raise InputError(f"{events.origin}: no session has two different products with titles")
    used_indices, product_indices = np.unique(product_indices, return_inverse=True)
    logger.info(
        "%s: %d sessions of %d products", events.origin, (lengths > 1).sum(), len(used_indices)
    )
    return BrowsingSessions(products.take(used_indices), product_indices, lengths[lengths > 1])


def _detect_event_log(events: Table, settings: TitleSettings) -> bool:
    """Return True for an event log and False for a session table."""
    has_session_ids = not events.get_keywords("session_id").isin(ANONYMOUS_IDS).all()
    if settings.columns.session_id or (has_session_ids and not settings.columns.user_id):
        reason = f"{events.origin} has session ids"
        settings.refuse_overrides("data.session_gap_minutes", reason=reason)
        return False
    if "user_id" not in events and not settings.columns.user_id:
        raise InputError(
            f"{events.origin}: expected session_id, or user_id and timestamp (found "
            f"{format_sample_values(events.frame.columns, 12)}); set columns.session_id or "
            "columns.user_id to its header"
        )
    settings.refuse_overrides("columns.position", reason=f"{events.origin} is an event log")
    return True


def _drop_events_without_ids(events: Table, group_column: str, key_column: str) -> Table:
    """A placeholder such as NULL is not an id: it would merge unrelated visitors or products."""
    if not len(events):
        raise InputError(f"{events.origin}: has no events")
    for name, placeholders in ((group_column, ANONYMOUS_IDS), (key_column, NULL_IDS)):
        ids, header = events.get_identifiers(name), events.describe_column(name)
        if (is_rounded := ids.str.fullmatch(_ROUNDED_ID)).any():
            raise InputError(
                f"{events.origin}: column '{header}' has ids that a spreadsheet rounded, such as "
                f"{format_sample_values(ids[is_rounded], 1)} ({events.format_rows(is_rounded)}); "
                "export the column as text"
            )
        is_missing = ids.str.lower().isin(placeholders)
        if not is_missing.any():
            continue
        values = format_sample_values(ids[is_missing].unique())
        if is_missing.all():
            raise InputError(f"{events.origin}: column '{header}' has no id, only {values}")
        logger.warning(
            "%s: skipped %d events whose '%s' is %s (%s)",
            *(events.origin, is_missing.sum(), header, values, events.format_rows(is_missing)),
        )
        events = events.filter_rows(~is_missing)
    return events


def _read_sort_keys(events: Table, is_event_log: bool, day_first: bool | None) -> np.ndarray:
    """Return seconds for an event log, and any values in event order for a session table."""
    name = "position" if not is_event_log and "position" in events else "time"
    if name not in events:
        return np.arange(len(events))
    sort_keys = read_times(events, name, day_first, order_only=not is_event_log)
    if is_event_log and not (sort_keys % SECONDS_PER_DAY).any():
        raise InputError(
            f"{events.origin}: column '{events.describe_column(name)}' has no time of day, "
            "which is required to separate sessions"
        )
    return sort_keys


def _join_products(
    events: Table, key_column: str, catalog: Table | None
) -> tuple[Table, np.ndarray]:
    """Return a table of products, and each event's index into it; -1 if it has no title."""
    if "title" in events:
        source = events
    elif catalog is None:
        raise InputError(
            f"{events.origin}: has no title column; set columns.title to its header, or pass "
            "`titles`, a table of product_id and title"
        )
    else:
        source = catalog
        source.require("product_id", "title")
    product_ids = source.get_identifiers(key_column)[source.get_identifiers("title") != ""]
    product_ids = product_ids.drop_duplicates().sort_values()
    event_product_ids = events.get_identifiers(key_column)
    product_indices = pd.Index(product_ids).get_indexer(pd.Index(event_product_ids))
    lacks_title = product_indices < 0
    if lacks_title.all():
        raise InputError(
            f"{events.origin}: has no product id in common with {source.origin}: the events have "
            f"{format_sample_values(event_product_ids.unique())} and the titles have "
            f"{format_sample_values(product_ids)}"
        )
    if lacks_title.any():
        logger.warning(
            "%s: %d of %d events have no title (%s)",
            *(events.origin, lacks_title.sum(), len(events), events.format_rows(lacks_title)),
        )
    return source.take(product_ids.index.to_numpy()), product_indices
