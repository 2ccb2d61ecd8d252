"""Access to the columns of a user's table by their standard names."""

import copy
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow

from shelfrank.core.errors import InputError, format_sample_values
from shelfrank.tables.cells import CellTypeError, convert_to_text, format_cell, is_string_view
from shelfrank.tables.export_headers import ExportFormat, detect_export_format
from shelfrank.tables.names import Headers, get_header_aliases, normalize_header

# In the order of the encoder's input.
PRODUCT_TEXT_COLUMNS = (
    "product_brand",
    "product_color",
    "product_title",
    "product_bullet_point",
    "product_description",
)

type RowSelection = np.ndarray | pd.Series | pd.Index | Sequence[int]


class Table:
    """A user's DataFrame, accessed by standard column names.

    Args:
        frame: The rows. Its index labels identify them in error messages; `self.frame` has a
            RangeIndex.
        origin: The file or parameter name, for error messages.
        constants: Constant columns by name. They take priority over the columns of `frame`.
        headers: The user's header for each name that the `columns.*` settings can map.

    Raises:
        InputError: `frame` is not a DataFrame, or a value of `constants` has no text form.
    """

    def __init__(
        self,
        frame: pd.DataFrame,
        origin: str,
        constants: dict[str, str] | None = None,
        headers: Headers | None = None,
    ) -> None:
        if not isinstance(frame, pd.DataFrame):
            raise InputError(f"{origin}: expected a DataFrame, got {type(frame).__name__}")
        self.origin = origin
        self._set_frame(frame, frame.index)
        self._headers = headers or {}
        self.configurable_names = frozenset(self._headers)  # errors advise only these settings
        self.default_grades: Mapping[str, str] | None = None  # the export's own `data.labels`
        self._constants = {}
        for name, value in (constants or {}).items():
            try:
                self._constants[name] = format_cell(value)
            except CellTypeError as error:
                raise InputError(f"{name}: {error}") from None

    def __len__(self) -> int:
        return len(self.frame)

    def __contains__(self, name: str) -> bool:
        return name in self._constants or self._find_column_index(name) is not None

    @property
    def export_format(self) -> ExportFormat | None:
        """The other tool's format that the headers match. A mapped title rules out a corpus."""
        export = detect_export_format(tuple(self._normalized_headers))
        if export is None or export.name != "corpus":
            return export
        has_title = (
            self._headers.get("product_title") or "product_title" in self._normalized_headers
        )
        return None if has_title else export

    def require(self, *names: str) -> None:
        """Raise InputError, listing the table's headers, if any of the columns is missing."""
        for name in names:
            if name not in self:
                message = self.format_missing_column(self._headers.get(name) or name)
                hint = (
                    f"; set columns.{name} to its header" if name in self.configurable_names else ""
                )
                raise InputError(message + hint)

    def require_values(self, name: str, is_empty: np.ndarray) -> None:
        """Raise InputError if the mask `is_empty` of column `name` selects a row."""
        if is_empty.any():
            raise InputError(
                f"{self.origin}: {is_empty.sum()} rows have an empty {self.describe_column(name)} "
                f"({self.format_rows(is_empty)})"
            )

    def get_text(self, name: str) -> pd.Series:
        """Return a column as strings, all empty if the table lacks it.

        Raises:
            InputError: A cell is an object with no text form, such as a dict.
        """
        column_index = self._find_column_index(name)
        if column_index is None or name in self._constants:
            return pd.Series(self._constants.get(name, ""), self.frame.index, dtype="str")
        column = self.frame.iloc[:, column_index]
        try:
            return convert_to_text(column)
        except CellTypeError as error:
            is_object = convert_to_text(column, lambda _: "x") != convert_to_text(
                column, lambda _: ""
            )
            raise InputError(
                f"{self.origin}: column '{self.describe_column(name)}', "
                f"{self.format_rows(is_object)}: {error}"
            ) from None

    def get_array(self, name: str) -> pyarrow.Array:
        """Return `get_text` as one Arrow array, at a lower fixed cost."""
        string_type, column_index = pyarrow.large_string(), self._find_column_index(name)
        if column_index is None or name in self._constants:
            constant = pyarrow.scalar(self._constants.get(name, ""), string_type)
            return pyarrow.repeat(constant, len(self))
        cells = self.frame.iloc[:, column_index].array
        if cells.dtype.type is str or cells.dtype.kind in "iu":
            values = pyarrow.array(cells, from_pandas=True).cast(string_type)
        elif cells.dtype.type is np.object_ and all(type(cell) is str for cell in cells.to_numpy()):
            values = pyarrow.array([*map(format_cell, cells.to_numpy())], string_type)
        else:
            values = pyarrow.array(self.get_text(name).array, string_type)
        if isinstance(values, pyarrow.ChunkedArray):
            values = values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
        return values.fill_null("") if values.null_count else values

    def get_keywords(self, name: str) -> pd.Series:
        """Return a column in lower case, without leading and trailing whitespace."""
        return self.get_text(name).str.strip().str.lower()

    def get_identifiers(self, name: str) -> pd.Series:
        """Return a column without leading and trailing whitespace."""
        return self.get_text(name).str.strip()

    def get_header(self, name: str) -> str | None:
        """Return the table's header of column `name`, or None if the table lacks it."""
        column_index = self._find_column_index(name)
        return None if column_index is None else str(self.frame.columns[column_index])

    def get_column(self, header: str) -> pd.Series:
        """Return `get_identifiers` of the column under `header`, ignoring aliases and settings."""
        table = copy.copy(self)
        table._headers, table._constants = {header: header}, {}
        if header not in table:
            raise InputError(self.format_missing_column(header))
        return table.get_identifiers(header)

    def get_cells(self, name: str) -> pd.Series | None:
        """Return a column with its own dtype, or None if it is absent or constant."""
        column_index = None if name in self._constants else self._find_column_index(name)
        return None if column_index is None else self.frame.iloc[:, column_index]

    def select_column(self, name: str) -> Table | None:
        """Return a table in which `name` is the column with that header or standard name."""
        table = copy.copy(self)
        table._headers = {name: name}
        return table if name in table else self if name in self else None

    def require_column(self, header: str, setting: str) -> Table:
        """Return `select_column`. Raise InputError, naming `setting`, if the column is missing."""
        if (table := self.select_column(header)) is None:
            raise InputError(f"{setting}: {self.format_missing_column(header)}")
        return table

    def get_row_numbers(self) -> pd.Series:
        """Return the numbers or labels by which `format_rows` identifies the rows, as strings."""
        return pd.Series(self._row_labels.to_flat_index(), self.frame.index).astype("str")

    def describe_column(self, name: str) -> str:
        """Return the user's header of column `name`, unquoted, for an error message."""
        return self.get_header(name) or self._headers.get(name) or name

    def format_rows(self, rows: RowSelection, limit: int = 3) -> str:
        """Return "row 7" or "rows 7, 9, 12, ..." for an error message.

        Args:
            rows: A boolean mask, or 0-based indices into this table.
            limit: The maximum number of rows to list.

        Returns:
            Row numbers as a spreadsheet shows them for delimited text and workbooks, line numbers
            for JSON Lines, 1-based positions for other files, and index labels for a DataFrame.
        """
        selection = np.asarray(rows)
        indices = np.flatnonzero(selection) if selection.dtype == bool else selection.astype(int)
        labels = ", ".join(map(repr, self._row_labels[indices[:limit]].tolist()))
        noun = "row" if len(indices) == 1 else "rows"
        return f"{noun} {labels}{', ...' if len(indices) > limit else ''}"

    def with_header_preferences(self, headers: Headers) -> Table:
        """Return a table that also uses those of `headers` that it has, such as a saved model's.

        Headers that were given to the constructor take priority. One that the table lacks may be
        another table's, such as the catalog's, so the standard name is used if it is present.
        """
        available = {
            name: header
            if header and normalize_header(header) in self._normalized_headers
            else None
            for name, header in headers.items()
        }
        table = copy.copy(self)
        table._headers = {**dict.fromkeys(self._headers), **available}
        table._headers = table._headers | {
            name: header
            for name, header in self._headers.items()
            if header and (name in self or name not in table)
        }
        return table

    def drop_column(self, header: str) -> Table:
        """Return a table without the column under `header`."""
        is_retained = [other != normalize_header(header) for other in self._normalized_headers]
        return self.replace_frame(self.frame.loc[:, is_retained])

    def add_columns(self, columns: pd.DataFrame) -> Table:
        """Return a table that also has `columns`, whose index is that of `self.frame`."""
        return self.replace_frame(pd.concat([self.frame, columns], axis=1))

    def replace_frame(self, frame: pd.DataFrame) -> Table:
        """Return a table with other columns for the same rows."""
        table = copy.copy(self)
        table._set_frame(frame, self._row_labels)
        return table

    def filter_rows(self, mask: np.ndarray | pd.Series) -> Table:
        """Return the rows where `mask` is true, with their original row numbers."""
        return self.take(np.flatnonzero(mask))

    def take(self, indices: np.ndarray) -> Table:
        """Return the rows at 0-based `indices`, with their original row numbers."""
        table = copy.copy(self)
        table._set_frame(self.frame.iloc[indices], self._row_labels[indices])
        return table

    def _set_frame(self, frame: pd.DataFrame, row_labels: pd.Index) -> None:
        self.frame = frame.reset_index(drop=True)
        for index, dtype in enumerate(frame.dtypes.tolist()):
            if is_string_view(dtype):
                self.frame.isetitem(index, convert_to_text(self.frame.iloc[:, index]))
        self._row_labels = row_labels
        self._normalized_headers = [*map(normalize_header, frame.columns.tolist())]

    def format_missing_column(self, header: str) -> str:
        """Return the message for a missing column, which lists the table's headers."""
        headers = format_sample_values(self.frame.columns, limit=12)
        return f"{self.origin}: missing column '{header}' (got {headers})"

    def _find_column_index(self, name: str) -> int | None:
        header = self._headers.get(name)
        candidates = (normalize_header(header),) if header else get_header_aliases(name)
        if not header and (export := self.export_format) and name in export.headers:
            header = export.headers[name]
            candidates += (header,)
        if header and candidates[-1] == "score" and "predicted_label" in self._normalized_headers:
            # Prediction files rename the user's `score`.
            candidates = (*candidates[:-1], "input_score", "score")
        for candidate in candidates:
            if self._normalized_headers.count(candidate) > 1:
                raise InputError(f"{self.origin}: more than one column is named '{candidate}'")
            if candidate in self._normalized_headers:
                return self._normalized_headers.index(candidate)
        return None
