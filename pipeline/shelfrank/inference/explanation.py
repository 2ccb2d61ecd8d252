"""The columns that `explain` adds.

An explanation is first a record of a fixed size, which a partition's results can hold.
"""

from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from shelfrank.datasets.labels import PROBABILITY_COLUMNS
from shelfrank.datasets.predictions import Predictions, append_output_columns
from shelfrank.stacking.explanation import Attribution, StackerExplainer
from shelfrank.stacking.model import Stacker
from shelfrank.stacking.terms import extract_terms
from shelfrank.tables.columns import PRODUCT_TEXT_COLUMNS
from shelfrank.text.cleaning import normalize_text

LISTED_FEATURE_COUNT = 5
REMAINDER_KEY = "other features"
CONTRIBUTION_DECIMALS = 6
CACHED_TEXT_COUNT = 4096
ATTRIBUTION_TYPE = np.dtype(
    [
        ("base", float),
        ("features", np.int32, LISTED_FEATURE_COUNT),
        ("contributions", float, LISTED_FEATURE_COUNT),
        ("remainder", float),
    ]
)


class Explainer:
    """Explains the predictions of a model with `stacker` and the encoders `encoder_names`."""

    def __init__(self, stacker: Stacker, encoder_names: list[str]) -> None:
        self._stacker_explainer, self._encoder_names = StackerExplainer(stacker), encoder_names
        self.record_type = np.dtype(
            [
                ("encoders", float, (len(encoder_names), len(PROBABILITY_COLUMNS))),
                ("score", ATTRIBUTION_TYPE),
                ("label", ATTRIBUTION_TYPE),
            ]
        )

    def compute_records(
        self,
        pairs: pd.DataFrame,
        encoder_probabilities: dict[str, np.ndarray],
        group_ids: np.ndarray,
        predictions: Predictions,
    ) -> np.ndarray:
        """Return one element of `record_type` per pair. See `StackerExplainer`."""
        records = np.empty(len(pairs), self.record_type)
        records["encoders"] = np.stack([encoder_probabilities[n] for n in self._encoder_names], 1)
        attributions = self._stacker_explainer.explain_predictions(
            pairs, encoder_probabilities, group_ids, predictions
        )
        records["score"], records["label"] = map(_select_largest_contributions, attributions)
        return records

    def append_columns(
        self, frame: pd.DataFrame, pairs: pd.DataFrame, records: np.ndarray
    ) -> pd.DataFrame:
        """Return `frame` with the explanation of each of its cleaned `pairs`."""
        columns: dict[str, Any] = {
            f"{encoder}_{column}": records["encoders"][:, encoder_index, class_index]
            for encoder_index, encoder in enumerate(self._encoder_names)
            for class_index, column in enumerate(PROBABILITY_COLUMNS)
        }
        columns |= {
            "base_score": records["score"]["base"],
            "score_contributions": self._format_contributions(records["score"]),
            "base_probability": records["label"]["base"],
            "label_contributions": self._format_contributions(records["label"]),
            "unmatched_terms": pd.array(list_unmatched_terms(pairs), dtype="str"),
        }
        return append_output_columns(frame, columns)

    def _format_contributions(self, attributions: np.ndarray) -> np.ndarray:
        """Return an object array of dicts from a feature's name to its contribution."""
        names = [*self._stacker_explainer.feature_names, REMAINDER_KEY]
        values = np.column_stack([attributions["contributions"], attributions["remainder"]])
        rows = zip(
            attributions["features"].tolist(),
            values.round(CONTRIBUTION_DECIMALS).tolist(),
            strict=True,
        )
        cells = (
            {names[f]: value for f, value in zip([*features, -1], row, strict=True) if value}
            for features, row in rows
        )
        return np.fromiter(cells, object, len(attributions))


def _select_largest_contributions(attribution: Attribution) -> np.ndarray:
    contributions = attribution.contributions
    features = np.argsort(-np.abs(contributions), kind="stable")[:, :LISTED_FEATURE_COUNT]
    largest = np.take_along_axis(contributions, features, axis=1)
    records = np.zeros(len(contributions), ATTRIBUTION_TYPE)
    records["base"] = attribution.base
    records["features"][:, : features.shape[1]] = features
    records["contributions"][:, : features.shape[1]] = largest
    records["remainder"] = contributions.sum(axis=1) - largest.sum(axis=1)
    return records


def list_unmatched_terms(pairs: pd.DataFrame) -> list[str]:
    """Return each pair's query terms that no product field has, separated by spaces.

    A final `s` is ignored on both sides, so that a plural matches its singular.
    """

    @lru_cache(CACHED_TEXT_COUNT)
    def extract_stems(text: str) -> dict[str, str]:
        terms = extract_terms(normalize_text(text))
        return {term.removesuffix("s") if len(term) > 3 else term: term for term in terms}

    results = []
    for query, *fields in pairs[["query", *PRODUCT_TEXT_COLUMNS]].itertuples(False, None):
        unmatched = extract_stems(query)
        for text in fields:
            if text and unmatched:
                stems = extract_stems(text)
                unmatched = {stem: term for stem, term in unmatched.items() if stem not in stems}
        results.append(" ".join(unmatched.values()))
    return results
