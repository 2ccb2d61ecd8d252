"""The commands that train relevance models."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from shelfrank.cli.options import Data, Overrides, Preset, Products
from shelfrank.core.errors import SettingsError
from shelfrank.core.logging import logger
from shelfrank.core.types import STAGES

app = typer.Typer()


@app.command("run")
def run_training(
    preset: Preset,
    data: Data = None,
    products: Products = None,
    out: Annotated[
        Path | None, Option(help="The run directory; outputs/PRESET by default.")
    ] = None,
    until: Annotated[str, Option(help=f"The last stage: {', '.join(STAGES)}.")] = STAGES[-1],
    fold: Annotated[list[int] | None, Option(help="Train only this fold. Repeatable.")] = None,
    gather: Annotated[list[Path] | None, Option(help="Copy this run's folds. Repeatable.")] = None,
    overrides: Overrides = None,
) -> None:
    """Train a model, write the submissions and evaluate them."""
    from shelfrank.config.settings import Settings

    settings = Settings.load(preset, overrides or ())  # before the slow imports
    from shelfrank.evaluation.printing import format_run_summary
    from shelfrank.workflow.context import FoldAssignment
    from shelfrank.workflow.run import Run, get_default_output_directory
    from shelfrank.workflow.runner import run_pipeline

    out = out or get_default_output_directory(preset)
    assignment = FoldAssignment(fold or (), gather or ())
    results = run_pipeline(settings, data or None, out, until, assignment, products)
    if len(results) == len(STAGES):
        print(format_run_summary(Run(out, settings).metrics))
    if results:
        logger.info("wrote %s", out)


@app.command("ablate")
def ablate_techniques(
    preset: Preset,
    data: Data = None,
    products: Products = None,
    out: Annotated[Path | None, Option(help="outputs/PRESET-ablation by default.")] = None,
    overrides: Overrides = None,
) -> None:
    """Add the paper's techniques to a preset one by one, and measure each out of fold."""
    from shelfrank.config.base import parse_overrides
    from shelfrank.config.settings import Settings

    settings = Settings.load(preset, overrides or ())  # before the slow imports
    from shelfrank.workflow.ablation import FIXED_SETTINGS, run_ablation

    for key, _ in parse_overrides(overrides or ()):
        if key.endswith(".average_folds") or key in FIXED_SETTINGS or key.startswith("distil."):
            raise SettingsError(f"ablate sets '{key}' itself; remove that override")
    out = out or Path("outputs", f"{Path(preset).stem}-ablation")
    print(run_ablation(settings, data or None, out, products))


@app.command("download")
def download_data(
    directory: Annotated[Path, Argument(help="The destination.")] = Path("inputs/esci"),
) -> None:
    """Download the full ESCI data set (two files, 1.2 GB)."""
    from shelfrank.datasets.download import download_esci

    logger.info("the data set is in %s", download_esci(directory))
