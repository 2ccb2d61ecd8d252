"""The endpoints' work, from a request's body to the content of its response."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
from starlette.exceptions import HTTPException

from shelfrank.core.errors import InputError
from shelfrank.datasets.labels import LABEL_NAMES
from shelfrank.datasets.pairs import get_group_ids
from shelfrank.datasets.predictions import Predictions
from shelfrank.inference.model import RelevanceModel
from shelfrank.serving import protocols
from shelfrank.serving.bodies import decode_body
from shelfrank.serving.documents import PairBuilder
from shelfrank.serving.limits import RequestLimits
from shelfrank.serving.metrics import ServerMetrics
from shelfrank.serving.protocols import PredictRequest, RerankRequest
from shelfrank.serving.scheduler import BatchScheduler
from shelfrank.tables.columns import PRODUCT_TEXT_COLUMNS
from shelfrank.tokenization.pair_tokenizer import CHARACTERS_PER_TOKEN


class RerankService:
    """Scores requests with `model`, and takes ownership of it."""

    def __init__(
        self, model: RelevanceModel, model_id: str, builder: PairBuilder, limits: RequestLimits
    ) -> None:
        self.model, self.model_id, self.builder, self.limits = model, model_id, builder, limits
        self.metrics = ServerMetrics()
        self.scheduler = BatchScheduler(model, self.metrics)
        self.max_length = max(e.pair_tokenizer.max_length for e in model.engine.encoders)
        # Off the event loop, so that health checks and rejections do not wait for a large body.
        # One thread preserves the order of arrival.
        self._parser = ThreadPoolExecutor(1, "shelfrank-parser")

    def close(self) -> None:
        self._parser.shutdown(cancel_futures=True)
        self.scheduler.close()

    def get_info(self) -> dict[str, Any]:
        """Return the fields of TEI's `/info` that apply, and the model's input schema."""
        schema, encoders = self.model.schema, self.model.engine.encoders
        classes = {"id2label": {"0": "LABEL_0"}, "label2id": {"LABEL_0": 0}}
        return {
            "model_id": self.model_id,
            "served_model_name": self.model_id,
            "model_dtype": "+".join(sorted({encoder.graphs.precision for encoder in encoders})),
            "model_type": {"reranker": classes},
            "max_concurrent_requests": self.limits.max_requests,
            "max_input_length": self.max_length,
            "max_batch_tokens": self.scheduler.max_batch_rows * self.max_length,
            "max_client_batch_size": self.limits.max_documents,
            "auto_truncate": True,
            "tokenization_workers": 1,
            "version": version("shelfrank"),
            "max_body_bytes": self.limits.max_body_bytes,
            "labels": LABEL_NAMES,
            "locales": [locale for locale in schema.locales if locale],
            "product_fields": [schema.headers.get(name, name) for name in schema.product_fields],
            "features": schema.features,
            "catalog_size": len(self.builder.product_ids),
        }

    async def rerank(self, body: bytearray, has_string_documents: bool = False) -> object:
        loop = asyncio.get_running_loop()
        request, pairs, token_count = await loop.run_in_executor(
            self._parser, self._parse_rerank_body, body
        )
        if pairs is None:
            predictions = Predictions.from_probabilities(np.empty((0, len(LABEL_NAMES))))
        else:
            group_ids = np.zeros(len(pairs), np.int64)
            predictions = await asyncio.wrap_future(self.scheduler.submit(pairs, group_ids))
        if request.texts is not None:
            return protocols.format_tei_results(request, predictions)
        return protocols.format_cohere_response(
            request, predictions, self.model_id, token_count, has_string_documents
        )

    async def predict(self, body: bytearray) -> object:
        loop = asyncio.get_running_loop()
        request, pairs = await loop.run_in_executor(self._parser, self._parse_predict_body, body)
        predictions = await asyncio.wrap_future(self.scheduler.submit(pairs, get_group_ids(pairs)))
        return protocols.format_class_scores(request, predictions)

    def _parse_rerank_body(self, body: bytearray) -> tuple[RerankRequest, pd.DataFrame | None, int]:
        """Also return the pairs, or None if there are none, and their estimated token count."""
        request = decode_body(body, RerankRequest)
        origin, documents = request.get_documents()
        if request.documents == []:  # a search without hits
            return request, None, 0
        self._check_document_count(origin, len(documents))
        pairs = self.builder.build_pairs(
            request.query, documents, origin, request.locale, request.rank_fields
        )
        return request, pairs, 0 if request.texts else self._estimate_token_count(pairs)

    def _parse_predict_body(self, body: bytearray) -> tuple[PredictRequest, pd.DataFrame]:
        request = decode_body(body, PredictRequest)
        inputs = request.get_pairs()
        self._check_document_count("inputs", len(inputs))
        queries, documents = map(list, zip(*inputs, strict=True))
        return request, self.builder.build_pairs(queries, documents, "inputs", request.locale)

    def _check_document_count(self, origin: str, count: int) -> None:
        if not count:
            raise HTTPException(HTTPStatus.BAD_REQUEST, f"`{origin}` is empty")
        if count > (limit := self.limits.max_documents):
            raise InputError(f"`{origin}` has {count} items, and the limit is {limit}")

    def _estimate_token_count(self, pairs: pd.DataFrame) -> int:
        """An exact count would tokenize the pairs a second time."""
        columns = [map(len, pairs[name].tolist()) for name in ("query", *PRODUCT_TEXT_COLUMNS)]
        lengths = map(sum, zip(*columns, strict=True))
        return sum(min(1 + n // CHARACTERS_PER_TOKEN, self.max_length) for n in lengths)
