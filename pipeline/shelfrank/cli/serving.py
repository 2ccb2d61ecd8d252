"""The command that serves a relevance model over HTTP."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from shelfrank.cli.options import TableOverrides, load_table_settings
from shelfrank.core.errors import require_extra
from shelfrank.core.types import Device
from shelfrank.serving.limits import RequestLimits

app = typer.Typer()


@app.command("serve")
def serve_model(
    model: Annotated[str, Argument(help="A model directory, or a reranker's checkpoint.")],
    host: Annotated[
        str, Option(help="The address to bind. Any but loopback needs SHELFRANK_API_KEY.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="The port; 0 selects a free one.")] = 8080,
    products: Annotated[
        Path | None, Option(help="A catalog, so that requests can send product ids alone.")
    ] = None,
    locale: Annotated[str | None, Option(help="The locale of pairs that have none.")] = None,
    device: Annotated[Device, Option(help="The device to score on.")] = "auto",
    threads: Annotated[int | None, Option(help="CPU threads; all usable cores by default.")] = None,
    max_body_bytes: Annotated[
        int, Option(min=1, help="A larger request gets status 413.")
    ] = RequestLimits.max_body_bytes,
    max_documents: Annotated[
        int, Option(min=1, help="A request with more gets status 422.")
    ] = RequestLimits.max_documents,
    max_requests: Annotated[
        int, Option(min=1, help="Requests queued or being scored; one more gets status 429.")
    ] = RequestLimits.max_requests,
    overrides: TableOverrides = None,
) -> None:
    """Serve a model over HTTP, in the rerank protocols of TEI, Cohere and Jina."""
    require_extra("serve", "starlette", "uvicorn", "prometheus_client")
    from shelfrank.serving import server

    settings = load_table_settings(overrides, "serve")
    options = server.ServerOptions(
        model=model,
        host=host,
        port=port,
        products_file=products,
        headers=settings.columns.model_dump(),
        read_options=settings.files.to_options(),
        locale=locale,
        device=device,
        threads=threads,
        limits=RequestLimits(max_body_bytes, max_documents, max_requests),
    )
    server.serve_model(options)
