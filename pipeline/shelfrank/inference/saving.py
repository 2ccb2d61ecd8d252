"""The columns that a relevance model expects, and writing its directory."""

import shutil
from pathlib import Path
from typing import Any, NamedTuple, Self

import pandas as pd

from shelfrank.datasets.catalog import Catalog
from shelfrank.datasets.pairs import build_pairs
from shelfrank.datasets.user_features import FeatureKinds
from shelfrank.stacking.model import Stacker
from shelfrank.storage.manifest import write_manifest
from shelfrank.storage.schemas.manifest import RelevanceManifest, UntunedRecord
from shelfrank.tables.columns import Table
from shelfrank.tables.conversion import convert_to_frame

MODEL_KIND = "relevance"


class InputSchema(NamedTuple):
    """What a model records about its training table."""

    locales: list[str]
    headers: dict[str, str]  # column name -> the table's header, where they differ
    product_fields: list[str]  # the product columns that had text, which scoring requires
    features: FeatureKinds = {}  # noqa: RUF012

    @classmethod
    def from_manifest(cls, manifest: RelevanceManifest) -> Self:
        return cls(manifest.locales, manifest.headers, manifest.product_fields, manifest.features)

    def build_catalog(self, table: Table, only_for: Table | None = None) -> Catalog:
        return Catalog(table.with_header_preferences(self.headers), only_for)

    def build_pairs(
        self, table: Table, catalog: Catalog | None, allow_missing_fields: bool
    ) -> pd.DataFrame:
        """Return the cleaned pairs of `table`, with their feature columns."""
        return build_pairs(
            table.with_header_preferences(self.headers),
            catalog,
            () if allow_missing_fields or not len(table) else self.product_fields,
            trained_headers=self.headers,
            allow_empty_products=allow_missing_fields,
            features=self.features,
            allow_missing_features=allow_missing_fields,
        )

    def read_pairs(
        self, pairs: Any, products: Any, allow_missing_fields: bool
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the arguments of `RelevanceModel.predict` as a DataFrame, and as cleaned pairs."""
        frame = convert_to_frame(pairs, "pairs", headers=self.headers)
        table, catalog = Table(frame, "pairs").with_header_preferences(self.headers), None
        if products is not None:
            products_table = Table(convert_to_frame(products, "products"), "products")
            # A numeric feature's decimal separator is inferred from the whole catalog.
            has_numbers = "numeric" in self.features.values()
            catalog = self.build_catalog(products_table, only_for=None if has_numbers else table)
        return frame, self.build_pairs(table, catalog, allow_missing_fields)


def save_model(
    directory: Path,
    encoder_directories: list[Path],
    stacker: Stacker,
    schema: InputSchema,
    untuned: UntunedRecord | None = None,
) -> None:
    """Copy exported encoders and a stacker into a self-contained directory."""
    for source in encoder_directories:
        shutil.copytree(source, directory / "encoders" / source.name)
    (directory / "stacker").mkdir()
    stacker.save(directory / "stacker")
    write_manifest(
        directory,
        MODEL_KIND,
        encoders=[source.name for source in encoder_directories],
        locales=schema.locales,
        headers=schema.headers,
        product_fields=schema.product_fields,
        features=schema.features,
        untuned=untuned,
    )
