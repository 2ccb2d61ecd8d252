"""The request and response bodies of TEI's, Cohere's and Jina's protocols.

Clients send nulls and fields of their own, so every option is nullable and unknown fields are
ignored. A result has only the standard fields unless more are requested: Elasticsearch rejects
any other.
"""

import uuid
from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, Struct

from shelfrank.core.errors import InputError
from shelfrank.datasets.labels import LABEL_CODES, LABEL_NAMES, PROBABILITY_COLUMNS
from shelfrank.datasets.predictions import Predictions
from shelfrank.tables.cells import format_cell

Document = str | int | float | dict[str, Any] | None


class RerankRequest(Struct):
    query: str
    texts: list[Document] | None = None  # TEI
    documents: list[Document] | None = None  # Cohere, Jina, vLLM and Infinity
    top_n: Annotated[int, Meta(ge=0)] | None = None  # 0 returns every document
    return_text: bool | None = None
    return_documents: bool | None = None
    rank_fields: Annotated[list[str], Meta(max_length=100)] | None = None
    locale: str | None = None
    return_labels: bool | None = None
    return_probabilities: bool | None = None

    def get_documents(self) -> tuple[str, list[Document]]:
        """Return the name of the field that has the documents, and its value."""
        if self.texts is not None and self.documents is None:
            return "texts", self.texts
        if self.documents is not None and self.texts is None:
            return "documents", self.documents
        raise InputError("the body must have exactly one of `texts` and `documents`")


class PredictRequest(Struct):
    inputs: list[Document | tuple[str, Document]]
    raw_scores: bool | None = None
    locale: str | None = None

    @property
    def is_single_pair(self) -> bool:
        return bool(self.inputs) and isinstance(self.inputs[0], str)

    def get_pairs(self) -> list[tuple[str, Document]]:
        pairs: list[Any] = [tuple(self.inputs)] if self.is_single_pair else self.inputs
        for pair in pairs:
            if not isinstance(pair, tuple) or len(pair) != 2 or isinstance(pair[1], tuple):
                raise InputError("`inputs` must be a pair [query, product], or a list of pairs")
        return pairs


def format_tei_results(request: RerankRequest, predictions: Predictions) -> list[dict[str, Any]]:
    assert request.texts is not None
    results = list(_build_results(request, predictions, "score"))
    if request.return_text:
        for result in results:
            result["text"] = get_document_text(request.texts[result["index"]])
    return results


def format_cohere_response(
    request: RerankRequest,
    predictions: Predictions,
    model_id: str,
    token_count: int,
    has_string_documents: bool,
) -> dict[str, Any]:
    """`has_string_documents` returns each document as Infinity does, instead of as an object."""
    assert request.documents is not None
    results = list(_build_results(request, predictions, "relevance_score"))
    if request.return_documents:
        for result in results:
            document = request.documents[result["index"]]
            text = get_document_text(document)
            fields = document if isinstance(document, dict) else {}
            result["document"] = text if has_string_documents else fields | {"text": text}
    return {
        "id": str(uuid.uuid4()),
        "model": model_id,
        "results": results,
        "usage": {"prompt_tokens": token_count, "total_tokens": token_count},
    }


def format_class_scores(request: PredictRequest, predictions: Predictions) -> list[Any]:
    """Return each pair's classes by descending probability, or its logarithm if `raw_scores`."""
    scores = predictions.probabilities
    if request.raw_scores:
        scores = np.log(np.maximum(scores, np.finfo(np.float32).tiny))  # JSON has no infinity
    orders = np.argsort(-predictions.probabilities, axis=1, kind="stable")
    rows = [
        [{"label": LABEL_NAMES[index], "score": row[index]} for index in order]
        for row, order in zip(scores.tolist(), orders.tolist(), strict=True)
    ]
    return rows[0] if request.is_single_pair else rows


def get_document_text(document: Document) -> str:
    """Return the text that a response echoes. Clients require one for an object too."""
    if not isinstance(document, dict):
        return format_cell(document)
    if isinstance(text := document.get("text"), str):
        return text
    return " ".join(filter(None, (format_cell(v, lambda _: "") for v in document.values())))


def _build_results(
    request: RerankRequest, predictions: Predictions, score_field: str
) -> Iterator[dict[str, Any]]:
    """Yield the results in the order of `RelevanceModel.rank`, with its column names."""
    scores = predictions.score.tolist()
    for index in np.argsort(-predictions.score, kind="stable").tolist()[: request.top_n or None]:
        result = {"index": index, score_field: scores[index]}
        if request.return_labels:
            result["predicted_label"] = LABEL_CODES[predictions.predicted[index]]
            result["is_substitute"] = bool(predictions.is_substitute[index])
        if request.return_probabilities:
            probabilities = predictions.probabilities[index].tolist()
            result.update(zip(PROBABILITY_COLUMNS, probabilities, strict=True))
        yield result
