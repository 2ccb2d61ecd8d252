"""Converting a request's documents to the pairs that `RelevanceModel.rank` would score."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from shelfrank.core.errors import InputError, format_sample_values
from shelfrank.core.logging import logger
from shelfrank.inference.model import RelevanceModel
from shelfrank.serving.protocols import Document
from shelfrank.serving.records import Record, RecordReader
from shelfrank.tables.cells import format_cell
from shelfrank.tables.columns import Table

# Replaces a locale that the model does not know, which it would otherwise log and retain.
UNKNOWN_LOCALE = "(unknown)"


class PairBuilder:
    """Builds pairs from documents: titles, objects, and with `products`, product ids.

    Unlike `rank` by default, it accepts documents that lack a field that the model was trained
    with, because most clients can send only strings. It logs a warning once for each such field.
    """

    def __init__(
        self, model: RelevanceModel, products: Table | None = None, locale: str | None = None
    ) -> None:
        self.model, self.default_locale = model, locale
        self.reader = RecordReader(model.schema, has_catalog=products is not None)
        self.catalog = None if products is None else model.build_catalog(products)
        self.product_ids, self._catalog_fields = frozenset[str](), set[str]()
        if self.catalog is not None:
            self.product_ids = frozenset(self.catalog.ids) - {""}
            features = filter(self.catalog.has_column, model.schema.features)
            self._catalog_fields = {*self.catalog.texts, *features}
        self._unreported_fields = {*model.schema.product_fields, *model.schema.features}

    def build_pairs(
        self,
        query: str | list[str],
        documents: Sequence[Document],
        origin: str,
        locale: str | None = None,
        rank_fields: Sequence[str] | None = None,
    ) -> pd.DataFrame:
        """Return one pair for each of `documents`, of which there is at least one.

        Args:
            query: The query, or one for each document.
            documents: The products.
            origin: The request's field that has `documents`, for error messages.
            locale: The locale of every pair. It takes priority over a document's own.
            rank_fields: The keys of an object to read as text. The default is all known ones.

        Raises:
            InputError: A query is empty, or a document is invalid or not in the catalog.
        """
        if not all(map(str.strip, [query] if isinstance(query, str) else query)):
            raise InputError("`query` is empty")
        records = self.reader.read_records(self._mark_ids(documents), origin, rank_fields)
        id_key = self.reader.find_key("product_id", records)
        is_in_catalog = np.zeros(len(records), bool)
        for index, record in enumerate(records):
            product_id = format_cell(record.get(id_key)).strip()
            is_in_catalog[index] = product_id in self.product_ids
            if not (is_in_catalog[index] or self.reader.has_text(record)):
                raise InputError(f"`{origin}[{index}]`: {self._describe_no_text(product_id)}")
        parts, part_rows = [], []
        for uses_catalog in (False, True):
            if len(rows := np.flatnonzero(is_in_catalog == uses_catalog)):
                table = self._build_table(query, records, rows, origin, locale, uses_catalog)
                parts.append(self._clean_table(table, uses_catalog))
                part_rows.append(rows)
        pairs = parts[0]
        if len(parts) > 1:
            order = np.argsort(np.concatenate(part_rows))
            pairs = pd.concat(parts).take(order).reset_index(drop=True)
        return self._replace_unknown_locales(pairs)

    def _mark_ids(self, documents: Sequence[Document]) -> list[Record | str]:
        """Replace each product id by an object, and each missing document by an empty title.

        A string that is not in the catalog is a title if some such string has several words.
        Otherwise the list is one of ids, and an unknown id must not be scored as a title.
        """
        strings = {document.strip() for document in documents if isinstance(document, str)}
        has_titles = self.catalog is None or any(
            len(string.split(maxsplit=1)) > 1 for string in strings - self.product_ids
        )

        def mark_id(document: Document) -> Record | str:
            if isinstance(document, dict):
                return document
            text = format_cell(document)
            is_title = has_titles and isinstance(document, str)
            is_id = text.strip() in self.product_ids or (text.strip() and not is_title)
            return {"product_id": text} if is_id else text

        return list(map(mark_id, documents))

    def _describe_no_text(self, product_id: str) -> str:
        expected = f"give it the key '{self.reader.get_preferred_key('product_title')}' or 'text'"
        if not product_id:
            return f"has no product text; {expected}"
        reason = "the server has no catalog" if self.catalog is None else "it is not in the catalog"
        return f"product {format_sample_values([product_id])} has no text, and {reason}; {expected}"

    def _build_table(
        self,
        query: str | list[str],
        records: list[Record],
        rows: np.ndarray,
        origin: str,
        locale: str | None,
        uses_catalog: bool,
    ) -> Table:
        records = [records[row] for row in rows]
        constants = {"locale": locale} if locale else {}
        if isinstance(query, str):
            constants["query"] = query
        else:
            key = self.reader.get_preferred_key("query")
            records = [r | {key: query[row]} for r, row in zip(records, rows, strict=True)]
        if self.default_locale:
            key = self.reader.find_key("locale", records)
            records = [r | {key: format_cell(r.get(key)) or self.default_locale} for r in records]
        keys = list(dict.fromkeys(key for record in records for key in record))
        if not uses_catalog and self.reader.find_key("product_title", records) not in keys:
            constants["product_title"] = ""
        cells = [[record.get(key) for key in keys] for record in records]
        return Table(pd.DataFrame(cells, rows, keys, dtype=object), origin, constants)

    def _clean_table(self, table: Table, uses_catalog: bool) -> pd.DataFrame:
        if fields := self._unreported_fields - (self._catalog_fields if uses_catalog else set()):
            available = table.with_header_preferences(self.model.schema.headers)
            if missing := {name for name in fields if name not in available}:
                self._unreported_fields -= missing
                logger.warning(
                    "a request has no %s, which the model was trained with, so its scores may be "
                    "less accurate; send objects, or ids of a catalog (--products) that has them",
                    ", ".join(sorted(missing)),
                )
        catalog = self.catalog if uses_catalog else None
        return self.model.build_pairs(table, catalog, allow_missing_fields=True)

    def _replace_unknown_locales(self, pairs: pd.DataFrame) -> pd.DataFrame:
        known_locales = {"", *self.model.schema.locales}
        if known_locales.issuperset(pairs["locale"].tolist()):
            return pairs
        is_known = pairs["locale"].isin(known_locales)
        return pairs.assign(locale=pairs["locale"].where(is_known, UNKNOWN_LOCALE))
