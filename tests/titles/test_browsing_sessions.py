from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shelfrank.core.errors import ShelfrankError
from shelfrank.tables.columns import Table
from shelfrank.titles.browsing_sessions import BrowsingSessions, build_browsing_sessions
from shelfrank.titles.inputs import open_table
from shelfrank.titles.settings import TitleSettings
from titles.demo import DATA_DIRECTORY

CATALOG = Table(pd.DataFrame({"product_id": [*"abcde"], "title": [*"ABCD", ""]}), "catalog")
EVENTS = st.tuples(st.sampled_from("uv"), st.integers(0, 40), st.sampled_from("abcd"))
TIMES = [f"2024-02-01 09:0{minute}" for minute in range(4)]


def read_session_titles(directory, columns, *overrides):
    pd.DataFrame(columns).to_csv(directory / "log.csv", index=False)
    settings = TitleSettings.load(None, overrides)
    events = open_table(directory / "log.csv", "sessions", settings)
    sessions = build_browsing_sessions(events, CATALOG, settings)
    titles = sessions.products.get_text("title").to_numpy()[sessions.product_indices]
    return ["".join(part) for part in np.split(titles, sessions.session_lengths.cumsum()[:-1])]


@given(st.lists(EVENTS, unique_by=lambda event: event[:2]))
def test_event_log_sessions_match_reference_loop(tmp_path_factory, events):
    events = [*events, ("w", 0, "a"), ("w", 5, "b")]
    expected, previous_user, previous_minute = [], "", 0
    for user, minute, product in sorted(events):
        if user != previous_user or minute - previous_minute > 5:
            expected.append("")
        expected[-1] = expected[-1].removesuffix(product.upper()) + product.upper()
        previous_user, previous_minute = user, minute
    log = pd.DataFrame(events, columns=["user_id", "timestamp", "product_id"])
    log["timestamp"] = pd.Timestamp(TIMES[0], tz="UTC") + pd.to_timedelta(log["timestamp"], "min")
    actual = read_session_titles(tmp_path_factory.mktemp("log"), log)
    assert actual == [session for session in expected if len(session) > 1]


def test_session_table_is_ordered_by_position(tmp_path):
    log = {"Visit": [7, 8, 7, 7, 8, 7], "position": [10, 1, 2, 1, 2, 3], "product_id": [*"adbcze"]}
    assert read_session_titles(tmp_path, log, "columns.session_id=Visit") == ["CBA"]


def test_date_and_time_columns_are_joined(tmp_path):
    log = {"user_id": 1, "date": "2024-02-01", "time": ["9:00", "9:01", "12:00", "12:04"]}
    log |= {"product_id": [*"abcd"], "name": "view"}
    assert read_session_titles(tmp_path, log) == ["AB", "CD"]


def test_session_ids_are_scoped_to_users(tmp_path):
    log = {"user_id": [1, 1, 2, 2], "session_id": 1, "product_id": [*"abcd"]}
    assert read_session_titles(tmp_path, log) == ["AB", "CD"]


@pytest.mark.parametrize("column", ["user_id", "session_id"])
@pytest.mark.parametrize("placeholder", ["NULL", "\\N", "None", "(not set)", "Guest", "-1"])
def test_placeholder_id_does_not_group_events(tmp_path, column, placeholder):
    log = {column: [0, 0, placeholder, placeholder], "timestamp": TIMES, "product_id": [*"abcd"]}
    assert read_session_titles(tmp_path, log) == ["AB"]


def test_null_session_ids_fall_back_to_user_ids(tmp_path):
    log = {"user_id": [1, 1, 2, 2], "session_id": "NULL", "timestamp": TIMES}
    assert read_session_titles(tmp_path, log | {"product_id": [*"abcd"]}) == ["AB", "CD"]


def test_pretrain_refuses_log_of_anonymous_users(run_cli, tmp_path):
    path = DATA_DIRECTORY / "events_guest.csv"
    status, _, error = run_cli("titles", "pretrain", path, "--out", tmp_path / "encoder")
    assert status == 1 and "column 'user_id' has no id, only 'NULL'" in error


@pytest.mark.parametrize(
    ("columns", "overrides", "message"),
    [
        ({"session_id": [1, 1], "product_id": ["x", "y"]}, [], "no product id in common"),
        ({"session_id": [1, 2], "product_id": ["a", "b"]}, [], "no session has two"),
        ({"user_id": [1, 1], "product_id": ["a", "b"]}, [], "missing column 'time'"),
        ({"user_id": [1, 1], "date": "2024-02-01", "product_id": [*"ab"]}, [], "no time of day"),
        ({"who": [1, 1], "product_id": ["a", "b"]}, [], "expected session_id, or user_id"),
        (
            {"Visit": ["7", "1.23457E+11"], "product_id": ["a", "b"]},
            ["columns.session_id=Visit"],
            r"column 'Visit' has ids that a spreadsheet rounded.*\(row \d\)",
        ),
        (
            {"session_id": [1, 1], "product_id": ["a", "b"]},
            ["data.session_gap_minutes=30"],
            "'data.session_gap_minutes' has no effect",
        ),
    ],
)
def test_invalid_events_are_refused(tmp_path, columns, overrides, message):
    with pytest.raises(ShelfrankError, match=message):
        read_session_titles(tmp_path, columns, *overrides)


@given(st.lists(st.integers(2, 9), min_size=1, max_size=5), st.sampled_from([None, 1, 3]))
def test_sampled_pairs_are_exactly_those_within_session_and_window(lengths, window):
    session_indices = np.repeat(np.arange(len(lengths)), lengths)
    indices = np.arange(len(session_indices))
    sessions = BrowsingSessions(CATALOG, indices, np.array(lengths))
    expected = {
        (i, j)
        for i in indices
        for j in indices
        if session_indices[i] == session_indices[j] and 0 < abs(i - j) <= (window or 9)
    }
    assert (
        set(map(tuple, sessions.sample_pairs(8000, window, np.random.default_rng(0)))) == expected
    )


def test_sampling_does_not_enumerate_pairs_of_long_session():
    sessions = BrowsingSessions(CATALOG, np.arange(3_000_000), np.array([3_000_000]))
    assert sessions.sample_pairs(256, None, np.random.default_rng(0)).shape == (256, 2)


@pytest.mark.parametrize("window", [1, 2, 9])
def test_adjacency_counts_pairs_within_window(window):
    sessions = [[0, 1, 0, 2], [3, 1]]
    products = Table(pd.DataFrame({"title": [*"abcd"]}), "products")
    browsing_sessions = BrowsingSessions(products, np.concatenate(sessions), np.array([4, 2]))
    expected = np.zeros((4, 4))
    for session in sessions:
        for (i, first), (j, second) in permutations(enumerate(session), 2):
            expected[first, second] += first != second and abs(i - j) <= window
    np.testing.assert_array_equal(browsing_sessions.build_adjacency(window).toarray(), expected)
