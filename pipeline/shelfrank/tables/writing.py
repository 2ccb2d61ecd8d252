"""Writing table files atomically."""

import json
from collections.abc import Iterable, Sequence
from operator import methodcaller
from pathlib import Path
from typing import IO

import pandas as pd
import pyarrow
from pydantic_core import PydanticSerializationError, to_json

from shelfrank.core.errors import InputError
from shelfrank.storage.files import write_atomically
from shelfrank.tables import formulas
from shelfrank.tables.cells import convert_to_text
from shelfrank.tables.compression import open_file
from shelfrank.tables.names import normalize_header
from shelfrank.tables.reading import JSON_LINES_SUFFIXES, get_table_format

NON_TEXT_DTYPE_KINDS = "biufmM"


def check_writable(path: Path, inputs: Sequence[Path] = ()) -> None:
    """Validate an output path before any work is done.

    Args:
        path: The output file.
        inputs: The input files and model directories.

    Raises:
        InputError: The extension is unsupported, or `path` is a directory, an input, or inside one.
    """
    is_text = get_table_format(path) in (".csv", *JSON_LINES_SUFFIXES)
    if not is_text and path.suffix.lower() != ".parquet":
        raise InputError(f"{path}: expected an output ending in .csv, .parquet or .jsonl")
    for directory in filter(Path.is_dir, inputs):
        if path.resolve().is_relative_to(directory.resolve()):
            raise InputError(
                f"{path}: is inside the input directory {directory}; choose another output file"
            )
    check_output_path(path, inputs)


def check_output_path(path: Path, inputs: Iterable[Path]) -> None:
    """Raise InputError if `path` is a directory, or the same file as one of `inputs`."""
    if path.is_dir():
        raise InputError(f"{path}: is a directory")
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise InputError(f"{path}: is also an input; choose another output file")


def write_table(frame: pd.DataFrame, path: Path, *, guard_formulas: bool = True) -> None:
    """Write one frame. The arguments and errors are those of `write_chunks`."""
    write_chunks([frame], path, guard_formulas=guard_formulas)


def write_chunks(
    frames: Iterable[pd.DataFrame], path: Path, *, guard_formulas: bool = True
) -> None:
    """Write frames with the same columns as one table, holding one in memory at a time.

    Args:
        frames: The chunks. Their indexes are not written.
        path: A `.parquet` file, or a `.csv` or `.jsonl` file with an optional compression suffix.
        guard_formulas: Whether CSV cells that a spreadsheet would evaluate get a leading
            apostrophe, which `read_table` removes. Disable it for files that only programs read.

    Raises:
        InputError: `path` is invalid, or its format cannot hold one of the values.
    """
    check_writable(path)
    suffix = get_table_format(path)
    if suffix != ".csv":
        frames = (frame.set_axis(_deduplicate_names(frame.columns), axis=1) for frame in frames)
    with write_atomically(path) as temporary_path:
        if suffix == ".parquet":
            from shelfrank.tables.parquet import write_parquet

            write_parquet(frames, temporary_path)
            return
        with open_file(temporary_path, "w") as text:
            if suffix == ".csv":
                _write_csv(frames, text, guard_formulas)
            else:
                text.writelines(map(_format_json_lines, frames))


def _write_csv(frames: Iterable[pd.DataFrame], text: IO[str], guard_formulas: bool) -> None:
    is_single_frame = isinstance(frames, Sequence) and len(frames) == 1
    for frame_index, frame in enumerate(frames):
        cells = _convert_objects_to_text(frame)
        guarded_cells = _add_formula_guards(cells) if guard_formulas else cells
        if frame_index == 0:
            header_text = guarded_cells[:0].to_csv(index=False, lineterminator="\n")
            # The header is written before it is known whether a later frame has guards.
            if (
                guard_formulas
                and formulas.OUTPUT_COLUMNS.isdisjoint(cells.columns)
                and not (is_single_frame and guarded_cells.equals(cells))
            ):
                header_text = formulas.mark_header(header_text)
            text.write(header_text)
        guarded_cells.to_csv(text, index=False, header=False, lineterminator="\n")


def _convert_objects_to_text(frame: pd.DataFrame) -> pd.DataFrame:
    """Return `frame` with string headers, and strings in all but numeric and time columns."""
    cells = frame.set_axis(pd.Index(map(str, frame.columns), dtype="str"), axis=1)
    for index, (_, column) in enumerate(frame.items()):
        if column.dtype.kind not in NON_TEXT_DTYPE_KINDS:
            cells.isetitem(index, convert_to_text(column, _format_object).array)
    return cells


def _format_object(value: object) -> str:
    if isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)


def _add_formula_guards(cells: pd.DataFrame) -> pd.DataFrame:
    header = formulas.add_guards(pyarrow.array(cells.columns.array))
    guarded_cells = cells.set_axis(pd.array(header, "str"), axis=1)
    for index, (name, column) in enumerate(cells.items()):
        if column.dtype.kind not in NON_TEXT_DTYPE_KINDS:
            is_identifier = normalize_header(name) in formulas.IDENTIFIER_COLUMNS
            values = formulas.add_guards(pyarrow.array(column), is_identifier)
            guarded_cells.isetitem(index, pd.array(values, "str"))
    return guarded_cells


def _format_json_lines(frame: pd.DataFrame) -> str:
    """Return one JSON object for each row. `DataFrame.to_json` would round to 15 decimal places."""
    names = frame.columns.tolist()
    columns = [_get_python_values(column) for _, column in frame.items()]
    records = (dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True))
    try:
        lines = [
            to_json(record, inf_nan_mode="null", fallback=methodcaller("tolist"))
            for record in records
        ]
    except PydanticSerializationError:
        raise InputError("JSON cannot hold a column of binary data; write parquet") from None
    return b"\n".join([*lines, b""]).decode()


def _get_python_values(column: pd.Series) -> Iterable[object]:
    if isinstance(column.dtype, pd.ArrowDtype):  # NumPy converts nested ids with nulls to floats
        return pyarrow.array(column).to_pylist()
    return column.to_numpy(object, na_value=None)


def _deduplicate_names(names: Iterable[object]) -> list[str]:
    """Append underscores to repeated names, which parquet and JSON cannot hold."""
    unique_names: dict[str, None] = {}
    for name in map(str, names):
        while name in unique_names:
            name += "_"
        unique_names[name] = None
    return list(unique_names)
