"""Exporting an in-memory model, for the tests of graphs and of the runtime."""

import json

import numpy as np

import tiny
from shelfrank.config.training import EncoderSettings, ExportSettings
from shelfrank.export import exporter
from shelfrank.export.graph_files import write_graph
from shelfrank.export.reference import calibrate_activations, compute_reference_probabilities
from shelfrank.runtime.encoder import SHARED_GRAPH, OnnxEncoder, get_fold_graph_name
from shelfrank.storage.records import write_record
from shelfrank.storage.schemas.encoder import GRAPHS_FILE, GraphMetadata


def build_sample_pairs():
    """Return demo rows, the shortest possible pair and a pair that exceeds any `max_length`."""
    rows = tiny.read_demo_table().iloc[::6].to_dict("records")
    rows += [
        {"query": "<br>", "product_title": ""},
        {"query": "tent", "product_title": "red x " * 400},
    ]
    return tiny.build_test_pairs(rows)


def export_graphs(directory, adapter, pair_tokenizer, precision, frozen=0, for_gpu=None):
    """Write the graphs of one fold; return the reference probabilities of `build_sample_pairs`."""
    rows, template = pair_tokenizer.tokenize_pairs(build_sample_pairs()), pair_tokenizer.template
    sample = rows.take(np.arange(len(rows))[::-2])
    ranges = calibrate_activations(adapter, template, sample) if precision == "int8" else {}
    layers_by_graph = {
        SHARED_GRAPH: range(frozen),
        get_fold_graph_name(0): range(frozen, adapter.layer_count),
    }
    for_gpu = precision == "fp16" if for_gpu is None else for_gpu
    for name, layers in layers_by_graph.items():
        if layers:
            write_graph(
                directory / name, adapter, layers, pair_tokenizer, precision, for_gpu, ranges
            )
    pair_tokenizer.save(directory)
    write_record(directory / GRAPHS_FILE, GraphMetadata(precision, for_gpu, 1, frozen > 0, None))
    return compute_reference_probabilities(adapter, template, rows)


def compute_max_error(directory, expected):
    return np.abs(OnnxEncoder(directory, "cpu").predict(build_sample_pairs()) - expected).max()


def export_model(model, directory, pairs=None, device="cpu", **settings):
    """Export through the parity gate; return the records of `parity.json`."""
    adapter, pair_tokenizer = model
    pairs = build_sample_pairs() if pairs is None else pairs
    exporter.export_encoder(
        adapter,
        pair_tokenizer,
        [None],
        lambda rows: pair_tokenizer.tokenize_pairs(pairs.iloc[rows]),
        EncoderSettings(checkpoint="unused"),
        ExportSettings(**settings),
        device,
        directory,
    )
    return json.loads((directory / "parity.json").read_text())
