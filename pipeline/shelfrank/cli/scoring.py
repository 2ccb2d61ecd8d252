"""The commands that use a trained relevance model."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from shelfrank.cli.options import Products, TableOverrides, load_table_settings
from shelfrank.core.logging import logger
from shelfrank.core.types import Device, Precision

MODEL_HELP = "A model directory, or a reranker's hub name or directory to score with untuned."

app = typer.Typer()


@app.command("predict")
def predict_pairs(
    model: Annotated[str, Argument(help=MODEL_HELP)],
    pairs: Annotated[Path, Argument(help="A table with query, and product text or product_id.")],
    out: Annotated[Path, Option(help="A .csv, .parquet or .jsonl file.")],
    products: Products = None,
    allow_missing_fields: Annotated[
        bool,
        Option("--allow-missing-fields", help="Score without a column that the model trained on."),
    ] = False,
    explain: Annotated[
        bool,
        Option("--explain", help="Add encoder probabilities, contributions and unmatched terms."),
    ] = False,
    precision: Annotated[
        Precision | None, Option(help="For a reranker; by default int8 on a CPU and fp16 on a GPU.")
    ] = None,
    device: Annotated[Device, Option(help="The device to score on.")] = "auto",
    threads: Annotated[int | None, Option(help="CPU threads; all usable cores by default.")] = None,
    ray: Annotated[str | None, Option(help="A Ray cluster: auto or HOST:PORT.")] = None,
    overrides: TableOverrides = None,
) -> None:
    """Add labels, probabilities and a ranking score to a table of pairs."""
    from shelfrank.inference.batch import PredictionJob, predict_file

    settings = load_table_settings(overrides, "predict")
    job = PredictionJob(
        model=model,
        pairs_file=pairs,
        output_file=out,
        products_file=products,
        headers=settings.columns.model_dump(),
        read_options=settings.files.to_options(),
        allow_missing_fields=allow_missing_fields,
        device=device,
        threads=threads,
        ray_address=ray,
        explain=explain,
        precision=precision,
    )
    logger.info("wrote %d rows to %s", predict_file(job), out)


@app.command("export")
def export_model(
    run: Annotated[Path, Argument(help="A finished run's directory, with its work/.")],
    target: Annotated[
        Literal["cpu", "cuda", "transformers"],
        Option(help="cpu for int8 graphs, cuda for fp16, transformers for other servers."),
    ],
    out: Annotated[Path, Option(help="The directory to write.")],
    encoder: Annotated[
        str | None, Option(help="For transformers: the encoder; the best out of fold by default.")
    ] = None,
) -> None:
    """Write a run's model for a CPU, a GPU or other servers, without retraining."""
    from shelfrank.workflow.retarget import export_run

    export_run(run, target, out, encoder)
    logger.info("wrote %s", out)
