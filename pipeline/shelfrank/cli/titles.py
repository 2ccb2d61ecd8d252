"""The `titles` commands. Each imports its dependencies lazily, so that `--help` is fast."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from shelfrank.core.logging import logger
from shelfrank.titles.registry import DEFAULT_MODEL, DEFAULT_PRECISION, MODEL_NAMES

if TYPE_CHECKING:
    from shelfrank.titles.settings import TitleSettings

app = typer.Typer(help="Classify products from their titles.", no_args_is_help=True)

SESSIONS_HELP = "A table of session_id and product_id, or of user_id, timestamp and product_id."
PRECISION_HELP = "The fraction of the accepted predictions that should be correct."
LabeledFile = Annotated[Path, Argument(help="A table with a title column and the label column.")]
UnlabeledFile = Annotated[Path, Argument(help="A table with a title column.")]
OutputFile = Annotated[Path, Option("--out", help="A .csv, .parquet or .jsonl file.")]
PositiveLabel = Annotated[
    str | None, Option("--positive", help="The positive one of two labels; by default the rarer.")
]
SessionsFile = Annotated[Path | None, Option(help=SESSIONS_HELP)]
EncoderDirectory = Annotated[
    Path | None, Option(help="The output of `titles pretrain`, for the BYOL models.")
]
Preset = Annotated[str | None, Option("--config", help="paper, quick, or a YAML file of settings.")]
TrainingOverrides = Annotated[
    list[str] | None, Option("--set", help="key=value, such as data.language=es. Repeatable.")
]
ScoringOverrides = Annotated[
    list[str] | None,
    Option("--set", help="columns.title=HEADER, columns.product_id=HEADER or files.*. Repeatable."),
]


@app.command("train")
def train_model(
    file: LabeledFile,
    label: Annotated[str, Option(help="The column to predict.")],
    output_directory: Annotated[Path, Option("--out", help="The model's directory.")],
    model: Annotated[str, Option(help=f"One of {', '.join(MODEL_NAMES)}.")] = DEFAULT_MODEL,
    positive_label: PositiveLabel = None,
    sessions: SessionsFile = None,
    encoder: EncoderDirectory = None,
    precision: Annotated[float, Option(help=PRECISION_HELP)] = DEFAULT_PRECISION,
    preset: Preset = None,
    overrides: TrainingOverrides = None,
) -> None:
    """Train a classifier, selecting its hyperparameters on validation rows."""
    settings = _load_settings(preset, overrides)
    from shelfrank.titles import training
    from shelfrank.titles.inputs import InputSources

    sources = InputSources(file, sessions, encoder)
    metrics = training.train_model(
        sources, label, positive_label, model, settings, output_directory, precision
    )
    for split, score in (("validation", metrics.validation_score), ("test", metrics.test_score)):
        if score is not None:
            print(f"{split} {metrics.metric_name}: {score:.4f}")
    if acceptance := metrics.acceptance:
        for split, result in (("validation", acceptance.validation), ("test", acceptance.test)):
            if result and result.precision is not None:
                print(
                    f"{split} coverage: {result.coverage:.4f} at precision {result.precision:.4f}"
                )
    logger.info("wrote %s; see its report.html", output_directory)


@app.command("predict")
def predict_labels(
    model: Annotated[Path, Argument(help="The output of `titles train`.")],
    file: UnlabeledFile,
    output_path: OutputFile,
    top_k: Annotated[
        int | None,
        Option(min=1, help="Add this many most probable labels and their probabilities."),
    ] = None,
    precision: Annotated[
        float | None, Option(help=f"{PRECISION_HELP} By default, as in training.")
    ] = None,
    overrides: ScoringOverrides = None,
) -> None:
    """Add predicted_label, score, confidence and accepted to a table of titles."""
    settings = _load_settings(None, overrides)
    from shelfrank.titles.batch import predict_file

    predict_file(model, file, output_path, settings, top_k, precision)
    logger.info("wrote %s", output_path)


@app.command("pretrain")
def pretrain_encoder(
    sessions: Annotated[Path, Argument(help=SESSIONS_HELP)],
    output_directory: Annotated[Path, Option("--out", help="The encoder's directory.")],
    titles: Annotated[Path | None, Option(help="product_id and title, if not in SESSIONS.")] = None,
    preset: Preset = None,
    overrides: TrainingOverrides = None,
) -> None:
    """Pretrain a title encoder on browsing sessions, with BYOL."""
    settings = _load_settings(preset, overrides)
    from shelfrank.titles import training

    training.pretrain_encoder(sessions, titles, settings, output_directory)
    logger.info("wrote %s", output_directory)


@app.command("embed")
def embed_titles(
    model: Annotated[Path, Argument(help="The output of `titles pretrain` or `titles train`.")],
    file: UnlabeledFile,
    output_path: OutputFile,
    overrides: ScoringOverrides = None,
) -> None:
    """Add each title's embedding to a table, as vector_0, vector_1 and so on."""
    settings = _load_settings(None, overrides)
    from shelfrank.titles.batch import embed_file

    embed_file(model, file, output_path, settings)
    logger.info("wrote %s", output_path)


@app.command("study")
def compare_models(
    file: LabeledFile,
    labels: Annotated[list[str], Option("--label", help="A column to predict. Repeatable.")],
    output_directory: Annotated[Path, Option("--out", help="The study's directory.")] = Path(
        "outputs/study"
    ),
    positive_label: PositiveLabel = None,
    sessions: SessionsFile = None,
    encoder: EncoderDirectory = None,
    preset: Preset = None,
    overrides: TrainingOverrides = None,
) -> None:
    """Compare the models over training sizes and seeds. Repeat the command to resume."""
    settings = _load_settings(preset, overrides)
    from shelfrank.titles.inputs import InputSources
    from shelfrank.titles.study import run_study

    sources = InputSources(file, sessions, encoder)
    print(run_study(sources, [*dict.fromkeys(labels)], positive_label, settings, output_directory))
    logger.info("wrote %s", output_directory)


def _load_settings(preset: str | None, overrides: list[str] | None) -> TitleSettings:
    from shelfrank.titles.settings import TitleSettings

    return TitleSettings.load(preset, overrides or ())
