"""Markdown formatting for the generated pages."""

from collections.abc import Iterable, Sequence


def format_table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a table. Each cell becomes one line, with its vertical bars escaped."""
    header_line, *row_lines = map(_format_row, [headers, *rows])
    return "\n".join([header_line, "|---" * len(headers) + "|", *row_lines])


def join_blocks(blocks: Iterable[str]) -> str:
    """Return a page of the non-empty `blocks`, separated by blank lines."""
    return "\n\n".join(block.strip() for block in blocks if block) + "\n"


def _format_row(cells: Sequence[str]) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells) + " |"
