"""Exporting one encoder of a finished run for sentence-transformers, TEI and Vespa."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import transformers
from msgspec import structs

from shelfrank.core.errors import SettingsError, format_sample_values
from shelfrank.core.logging import logger
from shelfrank.datasets.pairs import get_locale_mask
from shelfrank.datasets.predictions import Predictions
from shelfrank.datasets.preparation import PreparedDataset
from shelfrank.export import transformers_files
from shelfrank.export.fold_average import SAMPLE_ROWS, load_merged_folds
from shelfrank.export.model_card import ONE_SCORE_DIRECTORY, ONNX_FILE, format_model_card
from shelfrank.export.standard_onnx import check_standard_graph, write_standard_graph
from shelfrank.export.varied_text import PARITY_PRODUCTS, build_varied_pairs
from shelfrank.inference.model import RelevanceModel
from shelfrank.inference.text_layout import PairFormatter
from shelfrank.storage.files import write_atomically
from shelfrank.storage.manifest import write_manifest
from shelfrank.storage.records import write_record
from shelfrank.storage.schemas.text_layout import (
    TEXT_LAYOUT_FILE,
    TRANSFORMERS_KIND,
    TextLayoutRecord,
)
from shelfrank.tokenization.pair_tokenizer import PairTokenizer
from shelfrank.training.checkpoints import load_initial_model
from shelfrank.workflow import paths
from shelfrank.workflow.run import Run
from shelfrank.workflow.stages.stack import summarize_predictions

TOKEN_SAMPLE_ROWS, SCORE_SAMPLE_ROWS, BATCH_ROWS = 1000, 64, 8
METRIC_TITLES = {"ndcg_at_10": "nDCG@10", "micro_f1": "micro-F1", "macro_f1": "macro-F1"}
# Whether a space beside the separator token changes the other tokens depends on the tokenizer.
SEPARATOR_FORMATS = (" {} ", "{}", "{} ")


def export_for_transformers(run: Run, encoder_name: str | None, output_directory: Path) -> None:
    """Write an encoder's merged folds, and log how they differ from the run's model."""
    metrics = run.metrics["out_of_fold"]
    name = select_encoder(metrics["encoders"], encoder_name)
    model = RelevanceModel.load(run.directory / paths.MODEL_DIRECTORY, "cpu")
    [encoder] = (encoder for encoder in model.engine.encoders if encoder.name == name)
    dataset = PreparedDataset.load(run.directory / paths.PREPARE_STEP)
    train = dataset.train
    is_covered = get_locale_mask(encoder.graphs.locales, train)
    sample = train.iloc[np.flatnonzero(is_covered)[:TOKEN_SAMPLE_ROWS]]  # rows are in random order

    transformers.logging.disable_progress_bar()
    adapter = load_initial_model(run.directory / paths.get_initial_model_step(name))
    folds = range(dataset.fold_count)
    pair_tokenizer = encoder.pair_tokenizer
    load_merged_folds(
        adapter,
        [run.directory / paths.get_fold_step(name, fold) for fold in folds],
        pair_tokenizer.template,
        pair_tokenizer.tokenize_pairs(sample[:SAMPLE_ROWS]),
    )
    gains = np.array(model.engine.stacker.policy.gains)
    oof_probabilities = run.oof.filter(regex=f"^{name}_p_[a-z]+$").to_numpy()[is_covered]
    score_weights = transformers_files.fit_score_weights(oof_probabilities, gains)
    one_score_model = transformers_files.build_one_score_model(adapter, score_weights)
    one_score_predictions = replace(
        Predictions.from_probabilities(oof_probabilities),
        score=transformers_files.compute_score_logits(oof_probabilities, score_weights),
    )
    one_score_metrics = summarize_predictions(one_score_predictions, train[is_covered])

    padding_id = transformers_files.get_padding_id(adapter.config)
    formatter = _create_formatter(model, pair_tokenizer, padding_id, gains, sample)
    with write_atomically(output_directory) as directory:
        one_score_directory = directory / ONE_SCORE_DIRECTORY
        for path, weights in ((directory, adapter.model), (one_score_directory, one_score_model)):
            transformers_files.write_checkpoint(weights, pair_tokenizer, formatter.tokenizer, path)
            write_record(path / TEXT_LAYOUT_FILE, formatter.layout)
        # The checks below tokenize with the written files, as a user does.
        tokenizer = transformers.AutoTokenizer.from_pretrained(directory)
        texts = formatter.format_pairs(sample[:SCORE_SAMPLE_ROWS])
        _write_checked_graph(one_score_model, tokenizer, texts, one_score_directory / ONNX_FILE)
        expected = encoder.predict(sample[:SCORE_SAMPLE_ROWS])
        errors = np.abs(_compute_probabilities(adapter.model, tokenizer, texts) - expected)
        reference = "mean of their outputs" if encoder.graphs.fold_count > 1 else "graph"
        notes = [
            *describe_cost(metrics, name, one_score_metrics, encoder.graphs.locales),
            f"The weights are the mean of {len(folds)} folds, with the classifier fitted to their "
            f"mean logits. On {len(texts)} training pairs, the "
            f"probabilities differ from the {encoder.graphs.precision} {reference} in model/ by "
            f"{errors.mean():.4f} on average and {errors.max():.4f} at most.",
            f"The text of `shelfrank.format_pairs` gives Shelfrank's own tokens for "
            f"{_count_identical_rows(formatter, tokenizer, pair_tokenizer, sample)} of "
            f"{len(sample)} training pairs.",
        ]
        limits = (formatter.query_token_limit, formatter.short_field_token_limit)
        card = format_model_card(name, formatter.layout, tokenizer.model_input_names, limits, notes)
        (directory / "README.md").write_text(card, encoding="utf-8")
        write_manifest(directory, TRANSFORMERS_KIND)
    for note in notes:
        logger.info("%s", note)


def select_encoder(encoder_metrics: dict[str, dict[str, Any]], requested: str | None) -> str:
    """Return `requested`, or the best by out-of-fold nDCG@10 of those that cover the most rows."""
    if requested is None:
        return max(
            encoder_metrics,
            key=lambda name: (
                encoder_metrics[name]["rows"],
                encoder_metrics[name]["ndcg_at_10"] or 0,
            ),
        )
    if requested not in encoder_metrics:
        names = format_sample_values(encoder_metrics, len(encoder_metrics))
        raise SettingsError(f"expected encoder to be one of {names}, got {requested!r}")
    return requested


def describe_cost(
    metrics: dict[str, Any], name: str, one_score_metrics: dict[str, Any], locales: list[str] | None
) -> list[str]:
    """Return sentences on what the export omits, from the run's out-of-fold `metrics`."""
    encoder_metrics = metrics["encoders"][name]
    omitted = "The stacker, with its calibration and any feature columns,"
    if others := [other for other in metrics["encoders"] if other != name]:
        omitted += f" and the other encoders ({', '.join(others)})"
    changes = [
        f"{title} from {metrics[key]:.3f} to {encoder_metrics[key]:.3f}"
        for key, title in METRIC_TITLES.items()
        if metrics[key] is not None and encoder_metrics[key] is not None
    ]
    sentences = [
        f"{omitted} {'are' if others else 'is'} left out. Out of fold, using the encoder {name} "
        f"alone changes {', '.join(changes)}."
    ]
    if one_score_metrics["ndcg_at_10"] is not None:
        sentences[0] += f" With one score, nDCG@10 is {one_score_metrics['ndcg_at_10']:.3f}."
    if encoder_metrics["rows"] != metrics["rows"]:
        sentences.append(
            f"This encoder was trained only on the locales {', '.join(locales or ())}: its figures "
            f"are for {encoder_metrics['rows']} of the {metrics['rows']} rows."
        )
    return sentences


def _create_formatter(
    model: RelevanceModel,
    pair_tokenizer: PairTokenizer,
    padding_id: int,
    gains: np.ndarray,
    sample: pd.DataFrame,
) -> PairFormatter:
    """Return the formatter whose separator reproduces the tokens of the most pairs."""
    tokenizer = transformers_files.build_tokenizer(pair_tokenizer, padding_id)
    token = tokenizer.id_to_token(pair_tokenizer.template.separator)
    layout = TextLayoutRecord(
        separator="",
        max_length=pair_tokenizer.max_length,
        use_ids=pair_tokenizer.use_ids,
        headers=model.schema.headers,
        product_fields=model.schema.product_fields,
        gains=gains.tolist(),
    )
    # The synthetic pairs have several fields, even if the training pairs have only a title.
    varied_pairs = build_varied_pairs(PARITY_PRODUCTS, layout.max_length)
    pairs = pd.concat([sample[:SCORE_SAMPLE_ROWS], varied_pairs], join="inner")
    wrapper = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, model_max_length=layout.max_length
    )
    formatters = (
        PairFormatter(structs.replace(layout, separator=pattern.format(token)), tokenizer)
        for pattern in SEPARATOR_FORMATS
    )
    return max(formatters, key=lambda f: _count_identical_rows(f, wrapper, pair_tokenizer, pairs))


def _count_identical_rows(
    formatter: PairFormatter, tokenizer: Any, pair_tokenizer: PairTokenizer, pairs: pd.DataFrame
) -> int:
    expected = pair_tokenizer.tokenize_pairs(pairs)
    padded = expected.pad(np.arange(len(pairs)), pair_tokenizer.max_length)
    actual = tokenizer(formatter.format_pairs(pairs), truncation=True)["input_ids"]
    rows = zip(actual, padded.tolist(), expected.lengths, strict=True)
    return sum(ids == expected_ids[:length] for ids, expected_ids, length in rows)


def _encode_batch(tokenizer: Any, texts: list[tuple[str, str]], padding: str) -> dict[str, Any]:
    batch = tokenizer(texts, padding=padding, truncation=True, return_tensors="np")
    return {name: batch[name].astype(np.int64) for name in tokenizer.model_input_names}


def _write_checked_graph(
    model: Any, tokenizer: Any, texts: list[tuple[str, str]], path: Path
) -> None:
    # At the maximum length, because a model may skip its sliding window mask on shorter rows.
    write_standard_graph(model, _encode_batch(tokenizer, texts[:1] * 3, "max_length"), path)
    batches = [texts[:1], texts[-BATCH_ROWS:]]
    check_standard_graph(model, [_encode_batch(tokenizer, b, "longest") for b in batches], path)


@torch.no_grad()
def _compute_probabilities(model: Any, tokenizer: Any, texts: list[tuple[str, str]]) -> np.ndarray:
    batches = (
        tokenizer(
            texts[start : start + BATCH_ROWS], padding=True, truncation=True, return_tensors="pt"
        )
        for start in range(0, len(texts), BATCH_ROWS)
    )
    return torch.cat([model(**batch).logits for batch in batches]).softmax(dim=1).numpy()
