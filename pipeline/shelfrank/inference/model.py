"""RelevanceModel: the public scoring API. It needs neither torch nor transformers."""

import os
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from shelfrank.core.errors import InputError, ModelFileError, SettingsError, format_sample_values
from shelfrank.core.logging import logger
from shelfrank.core.types import Device, Precision
from shelfrank.datasets.catalog import Catalog
from shelfrank.datasets.pairs import get_group_ids
from shelfrank.datasets.predictions import Predictions
from shelfrank.inference.engine import InferenceEngine
from shelfrank.inference.one_score import OneScoreStacker
from shelfrank.inference.saving import MODEL_KIND, InputSchema
from shelfrank.inference.sources import resolve_model_directory
from shelfrank.runtime.cpu import CpuBackend
from shelfrank.runtime.encoder import OnnxEncoder
from shelfrank.runtime.sessions import get_cuda_error
from shelfrank.stacking.model import Stacker
from shelfrank.storage.files import hash_file
from shelfrank.storage.manifest import open_model_directory, resolve_model_path
from shelfrank.storage.schemas.manifest import MANIFEST_FILE, UntunedRecord
from shelfrank.tables.columns import Table
from shelfrank.tables.conversion import convert_to_frame


class RelevanceModel:
    """A trained relevance model, or an untuned reranker. Create one with `load`.

    Threads may share it, and on a CPU so may forked processes. A pickle holds the model's path and
    digest, so the directory must exist unchanged where it is unpickled.
    """

    def __init__(
        self,
        engine: InferenceEngine,
        schema: InputSchema,
        source: tuple[Any, ...],
        untuned: UntunedRecord | None = None,
    ):
        self.engine, self.schema, self.untuned, self._source = engine, schema, untuned, source
        self.directory: Path = source[0]
        self._reported_locales: set[str] = set()

    @classmethod
    def load(
        cls,
        directory: str | os.PathLike[str],
        device: Device = "auto",
        threads: int | None = None,
        *,
        precision: Precision | None = None,
    ) -> Self:
        """Open a saved model, or a pretrained reranker.

        The first load of a reranker converts it into a cache, which needs the `train` extra.

        Args:
            directory: A run's `model` or `student` directory, or the output of `shelfrank export`.
                For a reranker, its name on the Hugging Face hub as a str, or its local directory.
            device: `cpu`, `cuda`, or `auto` for a GPU if the graphs were exported for one and it
                works.
            threads: CPU worker threads. The default is the number of usable cores.
            precision: `int8`, `fp16` or `fp32`, for a reranker only. The default is int8 on a CPU
                and fp16 on a GPU. Graphs that fail the parity gate fall back to fp32.

        Returns:
            The model.

        Raises:
            ModelFileError: A file is missing or altered, or has a newer format version; or the
                reranker is unavailable or has no trained head.
            SettingsError: `device`, `threads` or `precision` is invalid, `device` is unavailable,
                or a conversion needs the `train` extra.
        """
        if threads is not None and threads < 1:
            raise SettingsError(f"threads must be at least 1, got {threads}")
        directory = resolve_model_directory(directory, device, precision)
        with open_model_directory(directory, MODEL_KIND) as (manifest, version):
            backend = CpuBackend(threads)
            encoders = [
                OnnxEncoder(
                    resolve_model_path(directory, f"encoders/{n}"), device, backend, version
                )
                for n in manifest.encoders
            ]
            has_one_score = manifest.untuned and manifest.untuned.has_one_score
            stacker_class = OneScoreStacker if has_one_score else Stacker
            engine = InferenceEngine(
                encoders, stacker_class.load(directory / "stacker", threads, version)
            )
        if device == "auto" and any(e.graphs.for_gpu and not e.is_on_cuda for e in encoders):
            logger.warning(
                "%s has GPU graphs, which are slow on a CPU, and %s. For int8 graphs, use "
                "`shelfrank export RUN --target cpu`",
                *(directory, get_cuda_error()),
            )
        source = (directory.resolve(), device, threads, hash_file(directory / MANIFEST_FILE))
        return cls(engine, InputSchema.from_manifest(manifest), source, manifest.untuned)

    def predict(
        self,
        pairs: Any,
        products: Any = None,
        *,
        allow_missing_fields: bool = False,
        explain: bool = False,
    ) -> pd.DataFrame:
        """Classify and score query-product pairs.

        Pass all of a query's candidates in one call: the stacker compares them with each other.

        Args:
            pairs: A pandas, polars or Arrow table, or a list of dicts or dataclasses, with `query`
                and either the product columns or a `product_id`. The model's feature columns may
                be here or in `products`.
            products: A catalog of one of those types, in which `pairs` look up `product_id`.
            allow_missing_fields: Score although a product or feature column that the model was
                trained with is absent, or a pair has no product text. That can change the
                probabilities substantially.
            explain: Also add each encoder's probabilities, `base_score`, `score_contributions`,
                `base_probability`, `label_contributions` and `unmatched_terms`.

        Returns:
            `pairs` with its rows, order and index, plus `predicted_label`, `p_exact`,
            `p_substitute`, `p_complement`, `p_irrelevant`, `score` and `is_substitute`.

        Raises:
            InputError: An argument has an unsupported type, a column is missing, a row has no
                query or no product text, or a numeric feature has a cell that is not a number.
            InferenceError: The device returned non-finite values.
        """
        frame, cleaned = self.schema.read_pairs(pairs, products, allow_missing_fields)
        return self.append_predictions(frame, cleaned, explain=explain)[0]

    def rank(
        self,
        query: str,
        products: Any,
        locale: str | None = None,
        *,
        top_k: int | None = None,
        allow_missing_fields: bool = False,
        explain: bool = False,
    ) -> pd.DataFrame:
        """Rank one query's candidates.

        Args:
            query: The search text.
            products: A pandas, polars or Arrow table with the product and feature columns, or a
                list of titles, dicts or dataclasses.
            locale: The locale of every pair, such as `us`. An encoder that is limited to some
                locales skips pairs without one, unless the model was trained on a single locale.
            top_k: The number of rows to return. The default is all of them.
            allow_missing_fields: As in `predict`.
            explain: As in `predict`.

        Returns:
            The products by descending `score`, under their original index, with the columns that
            `predict` adds.

        Raises:
            InputError: An argument has an unsupported type or value, a column is missing, or a
                product has no text.
            InferenceError: The device returned non-finite values.
        """
        if not isinstance(query, str):
            raise InputError(f"query must be a str, got {type(query).__name__}")
        if not isinstance(locale, str | None):
            raise InputError(f"locale must be a str or None, got {type(locale).__name__}")
        if top_k is not None and not (isinstance(top_k, int | np.integer) and top_k >= 0):
            raise InputError(f"top_k must be a non-negative int or None, got {top_k!r}")
        frame = convert_to_frame(products, "products", "product_title", self.schema.headers)
        for encoder in self.engine.encoders:  # so that a later request has no latency spike
            encoder.pair_tokenizer.vocabulary.load_full_tokenizer()
        constants = {"query": query} | ({"locale": locale} if locale else {})
        pairs = self.build_pairs(Table(frame, "products", constants), None, allow_missing_fields)
        group_ids = np.zeros(len(pairs), np.int64)
        result, scores = self.append_predictions(frame, pairs, group_ids, explain)
        return result.iloc[np.argsort(-scores, kind="stable")[:top_k]]

    def build_catalog(self, table: Table, only_for: Table | None = None) -> Catalog:
        return self.schema.build_catalog(table, only_for)

    def build_pairs(
        self, table: Table, catalog: Catalog | None, allow_missing_fields: bool
    ) -> pd.DataFrame:
        return self.schema.build_pairs(table, catalog, allow_missing_fields)

    def predict_pairs(
        self, pairs: pd.DataFrame, group_ids: np.ndarray | None = None
    ) -> Predictions:
        """Score cleaned pairs. By default, each query is one group."""
        return self.engine.predict(*self._prepare_pairs(pairs, group_ids))

    def explain_pairs(
        self, pairs: pd.DataFrame, group_ids: np.ndarray | None = None
    ) -> tuple[Predictions, np.ndarray]:
        """Return the result of `predict_pairs`, and the records of `InferenceEngine.explain`."""
        return self.engine.explain(*self._prepare_pairs(pairs, group_ids))

    def append_predictions(
        self,
        frame: pd.DataFrame,
        pairs: pd.DataFrame,
        group_ids: np.ndarray | None = None,
        explain: bool = False,
    ) -> tuple[pd.DataFrame, np.ndarray]:
        """Return `frame` with the output columns of its cleaned `pairs`, and their scores."""
        if not explain:
            predictions = self.predict_pairs(pairs, group_ids)
            return predictions.append_columns(frame), predictions.score
        predictions, records = self.explain_pairs(pairs, group_ids)
        result = self.engine.explainer.append_columns(
            predictions.append_columns(frame), pairs, records
        )
        return result, predictions.score

    def __reduce__(self) -> tuple[Any, ...]:
        return _reload_model, self._source

    def _prepare_pairs(
        self, pairs: pd.DataFrame, group_ids: np.ndarray | None
    ) -> tuple[pd.DataFrame, np.ndarray]:
        locales = self.schema.locales
        if len(locales) == 1:
            pairs = pairs.assign(locale=pairs["locale"].replace("", locales[0]))
        if any(encoder.graphs.locales for encoder in self.engine.encoders):
            self._report_unknown_locales(set(pairs["locale"].unique()))
        return pairs, get_group_ids(pairs) if group_ids is None else group_ids

    def _report_unknown_locales(self, locales: set[str]) -> None:
        if unknown := locales - {*self.schema.locales, *self._reported_locales}:
            self._reported_locales |= unknown
            logger.warning(
                "locale %s is not one of %s, so encoders limited to a locale skip those pairs",
                *(format_sample_values(sorted(unknown)), ", ".join(self.schema.locales)),
            )


def _reload_model(
    directory: Path, device: Device, threads: int | None, manifest_digest: str
) -> RelevanceModel:
    model = RelevanceModel.load(directory, device, threads)
    if hash_file(directory / MANIFEST_FILE) != manifest_digest:
        raise ModelFileError(f"{directory}: differs from the model that was pickled")
    return model
