"""Guarding CSV cells that a spreadsheet would evaluate, and removing the guard when reading.

The guard is a leading apostrophe. A cell that looks guarded already gets another, so removing one
restores every cell exactly. Guards are removed only from files that Shelfrank wrote.
"""

import re
from collections.abc import Sequence

import pyarrow
from pyarrow import compute

FORMULA_START = r"\s*[=+\-@]"
# A lone sign, or a signed number with any decimal and grouping marks, is not a formula.
SIGNED_NUMBER = r"^\s*[+\-]([.,]?\d[\d., ]*([eE][+\-]?\d+)?%?)?$"
# Ids such as `-Nx3_a` stay exact for joins; they cannot call a function or a program.
PLAIN_IDENTIFIER = r"^[+\-@][\w.\-]*$"
IDENTIFIER_COLUMNS = frozenset({"example_id", "query_id", "product_id"})
# A guarded file has one of these columns, or else a first header that is quoted unlike the second.
# A spreadsheet removes that mark when it saves the file, and retains the guards.
OUTPUT_COLUMNS = frozenset({"predicted_label", "suggested_label"})
MARKED_HEADER = re.compile(r'"[^",]*",(?!")')


def add_guards(cells: pyarrow.Array, is_identifier: bool = False) -> pyarrow.Array:
    """Return `cells` with an apostrophe before each one that starts like a formula."""
    needs_guard = compute.match_substring_regex(cells, f"^'*{FORMULA_START}")
    if not compute.any(needs_guard).as_py():
        return cells
    exempt_pattern = f"{SIGNED_NUMBER}|{PLAIN_IDENTIFIER}" if is_identifier else SIGNED_NUMBER
    needs_guard = compute.and_not(needs_guard, compute.match_substring_regex(cells, exempt_pattern))
    return compute.if_else(needs_guard, compute.utf8_replace_slice(cells, 0, 0, "'"), cells)


def remove_guards(cells: pyarrow.Array) -> pyarrow.Array:
    """Invert `add_guards`."""
    if not compute.any(compute.starts_with(cells, "'")).as_py():
        return cells
    is_guarded = compute.match_substring_regex(cells, f"^'+{FORMULA_START}")
    return compute.if_else(is_guarded, compute.utf8_replace_slice(cells, 0, 1, ""), cells)


def mark_header(header_text: str) -> str:
    """Quote the first cell of a CSV header. Any CSV parser reads the same cells."""
    return re.sub(r'^([^",]*),', r'"\1",', header_text)


def is_guarded_file(header: Sequence[str], header_text: str) -> bool:
    """Return whether Shelfrank wrote the file. Another program's apostrophes are data."""
    return not OUTPUT_COLUMNS.isdisjoint(header) or bool(MARKED_HEADER.match(header_text))
