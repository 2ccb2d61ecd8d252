"""Stage `prepare`: validated, cleaned pairs with labels, ids and folds."""

from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import pandas as pd

from shelfrank.core.logging import logger
from shelfrank.datasets.layouts import read_layout
from shelfrank.datasets.pairs import require_locale_coverage
from shelfrank.datasets.preparation import (
    PreparedDataset,
    check_encoders,
    prepare_layout,
    read_unjudged_pairs,
)
from shelfrank.datasets.summary import format_leak_warnings, format_summary
from shelfrank.datasets.user_features import get_feature_kinds
from shelfrank.stacking.external import get_external_features
from shelfrank.storage.run_directory import StepArtifact
from shelfrank.text.product_ids import has_mostly_amazon_ids
from shelfrank.workflow.context import RunContext, StageResult
from shelfrank.workflow.paths import MODEL_DIRECTORY, PREPARE_STEP
from shelfrank.workflow.sources import hash_source

PREPARE_VERSION = 5


@dataclass(frozen=True)
class PrepareResult(StageResult):
    artifact: StepArtifact
    dataset: PreparedDataset
    unjudged: pd.DataFrame  # the pairs of `distil.unjudged`, outside the test queries
    use_ids: bool  # whether product ids are part of the encoders' input


def prepare_data(context: RunContext) -> PrepareResult:
    settings = context.settings
    artifact = _run_prepare_step(context)
    dataset = PreparedDataset.load(artifact.path)
    assert dataset.summary is not None
    for line in format_summary(dataset.summary):
        logger.info("  %s", line)
    for message in format_leak_warnings(dataset.summary):
        logger.warning("%s", message)
    check_encoders(dataset, settings.encoders)
    unjudged = dataset.train.head(0)
    if settings.distil.unjudged:
        unjudged = read_unjudged_pairs(
            Path(settings.distil.unjudged),
            dataset,
            get_feature_kinds(dataset.train)
            | get_external_features(settings.stack.get_external_paths()),
            settings.columns.model_dump(),
            settings.files.to_options(),
        )
        require_locale_coverage([e.locales for e in settings.encoders.values()], unjudged)
    # An existing model keeps the settings that produced it until `stack` replaces both.
    if not (context.directory.path / MODEL_DIRECTORY).exists():
        context.write_settings()
    use_ids = settings.data.id_rules and has_mostly_amazon_ids(dataset.train["product_id"])
    return PrepareResult(artifact, dataset, unjudged, use_ids)


def _run_prepare_step(context: RunContext) -> StepArtifact:
    settings, sources = context.settings, context.sources
    function = sources.feature_function
    inputs = [sources.hash_content(), settings.get_cache_fields(), settings.seed]
    load_layout = cache(
        partial(
            read_layout, sources.judgments, settings, sources.catalog, feature_function=function
        )
    )
    if function is not None:  # it may read any state, so only its result identifies it
        inputs.append(hash_source(load_layout().computed_features))
    return context.directory.run_step(
        PREPARE_STEP,
        inputs,
        lambda directory: prepare_layout(load_layout(), settings).save(directory),
        version=PREPARE_VERSION,
    )
