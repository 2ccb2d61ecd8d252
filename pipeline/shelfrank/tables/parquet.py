"""Reading and writing parquet files in chunks."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import median

import pandas as pd
import pyarrow
from pyarrow import parquet

from shelfrank.tables import limits

SAMPLE_ROWS = 64
MAX_EXACT_FLOAT = 2**53


def read_parquet(path: Path, chunk_rows: int) -> Iterator[pd.DataFrame]:
    """Yield chunks of Arrow-typed columns, indexed by 1-based position."""
    with parquet.ParquetFile(path, pre_buffer=False, buffer_size=2**20) as file:
        row_bytes, row_count = _estimate_row_bytes(file), file.metadata.num_rows
        if chunk_rows == limits.ALL_ROWS:
            limits.check_table_size(row_bytes * row_count)
        chunk_rows = limits.limit_chunk_rows(chunk_rows, row_bytes)
        chunks = file.iter_batches(chunk_rows) if row_count > chunk_rows else [file.read()]
        indexes = (file.schema_arrow.pandas_metadata or {}).get("index_columns", ())
        # pandas stores an index of evenly spaced ids as a range in the metadata, not as a column.
        range_indexes = [index for index in indexes if isinstance(index, dict) and index["name"]]
        start = 0
        for chunk in chunks:
            for column in chunk.columns:
                limits.check_column_cell_sizes(column)
            # With Arrow dtypes, an integer column that has nulls stays an integer column.
            frame = chunk.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)
            stop = start + len(frame)
            frame.index = pd.RangeIndex(start + 1, stop + 1)
            for index in range_indexes:
                ids = range(index["start"], index["stop"], index["step"])[start:stop]
                frame.insert(0, index["name"], pyarrow.array(ids).to_numpy())
            start = stop
            yield frame.drop(columns="__index_level_0__", errors="ignore")


def write_parquet(frames: Iterable[pd.DataFrame], path: Path) -> None:
    """Write `frames` through part files: a column's type is known only after its last value."""
    part_paths, schemas = [], []
    for part_index, frame in enumerate(frames):
        # pandas metadata is omitted, since pandas cannot read it back for every dtype.
        table = pyarrow.table({name: _convert_column(column) for name, column in frame.items()})
        part_paths.append(path.with_name(f"{path.name}.{part_index}"))
        schemas.append(table.schema)
        parquet.write_table(table, part_paths[-1])
    if len(part_paths) == 1:
        part_paths[0].rename(path)
        return
    schema = pyarrow.schema(
        _unify_fields(fields, part_paths) for fields in zip(*schemas, strict=True)
    )
    with parquet.ParquetWriter(path, schema) as writer:
        for part_path in part_paths:
            columns = map(
                _cast_column, parquet.read_table(part_path).columns, schema.types, strict=True
            )
            writer.write_table(pyarrow.table(list(columns), schema=schema))
            part_path.unlink()


def _estimate_row_bytes(file: parquet.ParquetFile) -> float:
    """Sample the first rows too: dictionary encoding stores a repeated long value only once."""
    row_groups = map(file.metadata.row_group, range(file.num_row_groups))
    stored_bytes = sum(group.total_byte_size for group in row_groups)
    sample = next(file.iter_batches(SAMPLE_ROWS), None)
    columns = sample.columns if sample else []
    columns = [column for column in columns if not pyarrow.types.is_dictionary(column.type)]
    sample_row_bytes = [
        sum(column[index : index + 1].nbytes for column in columns)
        for index in range(len(sample or ()))
    ]
    return max(1, stored_bytes / max(1, file.metadata.num_rows), median(sample_row_bytes or [0]))


def _convert_column(column: pd.Series) -> pyarrow.Array:
    """Return `column` in one Arrow type. Mixed or nested JSON values become JSON text."""
    if column.dtype == object:
        values = column.dropna().tolist()
        types = {type(value) for value in values}
        item_types = {type(item) for value in values if isinstance(value, list) for item in value}
        overflows_int64 = types == {int} and max(map(abs, values)) >= 2**63  # a 64-bit hash can
        fits_float64 = types == {int, float} and all(
            abs(value) <= MAX_EXACT_FLOAT for value in values if type(value) is int
        )
        is_mixed = len(types) > 1 and not fits_float64
        if is_mixed or dict in types or item_types - {str} or overflows_int64:
            column = column.map(_format_json, na_action="ignore")
    return pyarrow.array(column, from_pandas=True)


def _unify_fields(fields: Sequence[pyarrow.Field], part_paths: list[Path]) -> pyarrow.Field:
    """Return the field that holds one column's values from every part without loss."""
    types = {field.type for field in fields} - {pyarrow.null()}
    if types == {pyarrow.int64(), pyarrow.float64()}:
        with suppress(pyarrow.ArrowInvalid):  # float64 would round one of the integers
            for part_path in part_paths:
                parquet.read_table(part_path, columns=[fields[0].name])[0].cast(pyarrow.float64())
            types = {pyarrow.float64()}
    return fields[0].with_type(types.pop() if len(types) == 1 else pyarrow.string())


def _cast_column(column: pyarrow.ChunkedArray, data_type: pyarrow.DataType) -> pyarrow.ChunkedArray:
    if data_type != pyarrow.string() or column.type in (data_type, pyarrow.null()):
        return column.cast(data_type)
    texts = [None if value is None else _format_json(value) for value in column.to_pylist()]
    return pyarrow.array(texts, data_type)


def _format_json(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
