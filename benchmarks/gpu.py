"""Scoring and training on a GPU, beside sentence-transformers and transformers in one process.

    python benchmarks/gpu.py scoring ensemble reloads training --data esci_us.parquet

The large models have the shapes of InfoXLM-large and DeBERTaV3-large, with random weights.
`--device cpu --smoke` runs every part at a tiny size, to check the script.
"""

import argparse
import math
import multiprocessing
import shutil
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import transformers
from torch.nn.functional import cross_entropy, kl_div

from shelfrank import RelevanceModel
from shelfrank.config.settings import Settings
from shelfrank.config.stacking import StackSettings
from shelfrank.config.training import EncoderSettings, ExportSettings
from shelfrank.datasets.labels import PROBABILITY_COLUMNS, read_labels
from shelfrank.datasets.pairs import build_pairs, get_group_ids
from shelfrank.export.exporter import export_encoder
from shelfrank.inference.saving import InputSchema, save_model
from shelfrank.stacking.fit import fit_stacker
from shelfrank.stacking.model import Stacker
from shelfrank.storage.files import read_json, write_json
from shelfrank.tables.columns import PRODUCT_TEXT_COLUMNS, Table
from shelfrank.training.checkpoints import load_pair_tokenizer, load_pretrained
from shelfrank.training.trainer import Trainer
from shelfrank.training.training_checkpoint import TrainingCheckpoint
from shelfrank.training.training_set import TrainingSet

LARGE_SHAPE = {"hidden_size": 1024, "intermediate_size": 4096, "num_attention_heads": 16}
SMOKE_SHAPE = {"hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 1}
LARGE_MODELS = ("xlmr-large", "deberta-large")
BASELINE_BATCH_SIZES = (64, 256, 512)
FOLD_COUNT = 4


def measure_seconds(function, rounds=1):
    """Return the median duration of `function`, including the GPU work that it queues."""
    durations = []
    for _ in range(rounds):
        start = time.perf_counter()
        function()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        durations.append(time.perf_counter() - start)
    return float(np.median(durations))


def print_row(work, seconds, baseline_seconds, pair_count=None, note=""):
    values = [pair_count / s if pair_count else 1000 * s for s in (seconds, baseline_seconds)]
    cells = f"{values[0]:.5g} | {values[1]:.5g} | {'pairs/s' if pair_count else 'ms'}"
    print(f"| {work} | {cells} | {baseline_seconds / seconds:.2f} | {note} |", flush=True)


def read_pairs(options, split, row_count):
    table = pd.read_parquet(options.data, filters=[("split", "=", split)]).head(row_count)
    pairs = build_pairs(Table(table, split), allow_empty_products=True)
    labels = read_labels(Table(table, split), "esci_label")
    return pairs.assign(label=labels)[pairs["product_title"] != ""].reset_index(drop=True)


def create_checkpoint(options, name):
    directory = options.work / name / "checkpoint"
    if not directory.exists():
        source = options.deberta if "deberta" in name else options.minilm
        config = transformers.AutoConfig.from_pretrained(source, num_labels=4)
        model_class = transformers.AutoModelForSequenceClassification
        torch.manual_seed(0)
        if options.smoke or name in LARGE_MODELS:
            shape = SMOKE_SHAPE if options.smoke else LARGE_SHAPE
            config.update(shape | {"num_hidden_layers": 2 if options.smoke else 24})
            config.pooler_hidden_size = config.hidden_size
            with torch.device(options.device):
                model = model_class.from_config(config, dtype=torch.float32)
        else:
            model = model_class.from_pretrained(source, config=config, ignore_mismatched_sizes=True)
        model.save_pretrained(directory)
        transformers.AutoTokenizer.from_pretrained(source).save_pretrained(directory)
    return str(directory)


def load_encoder(options, name):
    checkpoint = create_checkpoint(options, name)
    adapter = load_pretrained(checkpoint, seed=0)
    adapter.classifier.weight.data.normal_(std=0.1)
    adapter.model.to(options.device)
    return adapter, load_pair_tokenizer(EncoderSettings(checkpoint=checkpoint), False)


def export_model(options, name):
    """Return the directory of a model with one fp16 graph and no stacker."""
    directory, graphs = options.work / name / "model", options.work / name / "graphs" / name
    if not directory.exists():
        graphs.mkdir(parents=True, exist_ok=True)
        adapter, tokenizer = load_encoder(options, name)
        pairs = read_pairs(options, "train", 256)
        export_encoder(
            adapter,
            tokenizer,
            [None],
            lambda rows: tokenizer.tokenize_pairs(pairs.iloc[rows]),
            EncoderSettings(checkpoint=name),
            ExportSettings(precision="fp16"),
            options.device,
            graphs,
        )
        print(name, read_json(graphs / "parity.json"), flush=True)
        save_model(directory, [graphs], Stacker(), InputSchema([], {}, []))
    return directory


def load_baseline(options, name):
    from sentence_transformers import CrossEncoder

    dtype = torch.float16 if options.device == "cuda" else torch.float32
    checkpoint = create_checkpoint(options, name)
    model = CrossEncoder(
        checkpoint, max_length=128, device=options.device, model_kwargs={"dtype": dtype}
    )
    return partial(model.predict, show_progress_bar=False)


def convert_to_texts(pairs):
    fields = pairs.filter(PRODUCT_TEXT_COLUMNS).to_numpy()
    return list(zip(pairs["query"], (" ".join(filter(None, row)) for row in fields), strict=True))


def select_batch_size(baseline, texts):
    baseline(texts[:512], batch_size=256)
    return min(
        BASELINE_BATCH_SIZES,
        key=lambda size: measure_seconds(lambda: baseline(texts[:2048], batch_size=size)),
    )


def run_scoring(options):
    """Each timed call scores rows that neither side has seen, after a warm-up on training rows."""
    test, warm_up = (read_pairs(options, s, options.rows) for s in ("test", "train"))
    for name in options.models:
        directory, baseline = export_model(options, name), load_baseline(options, name)
        for workload, columns in (
            ("full text", ["query", *PRODUCT_TEXT_COLUMNS]),
            ("titles", ["query", "product_title"]),
        ):
            model, pairs = RelevanceModel.load(directory, options.device), test[columns]
            model.rank("warm-up", ["warm-up"])
            first_seconds = measure_seconds(partial(model.predict, warm_up[columns]))
            batch_size = select_batch_size(baseline, convert_to_texts(warm_up[columns]))
            print_row(
                f"{name}, {workload}",
                measure_seconds(partial(model.predict, pairs)),
                measure_seconds(partial(baseline, convert_to_texts(pairs), batch_size=batch_size)),
                len(pairs),
                f"baseline batch {batch_size}; first call {first_seconds:.1f} s",
            )
            time_ranking(f"{name}, {workload}", model, baseline, pairs)


def time_ranking(work, model, baseline, pairs):
    expected = model.predict(pairs)[list(PROBABILITY_COLUMNS)]
    for size in (20, 100):
        durations, difference = [], 0.0
        for start in range(0, min(len(pairs) - size + 1, 30 * size), size):
            products = pairs[start : start + size]
            query = products["query"].iloc[0]
            texts = convert_to_texts(products.assign(query=query))
            durations.append(
                (
                    measure_seconds(partial(model.rank, query, products)),
                    measure_seconds(partial(baseline, texts, batch_size=size)),
                )
            )
            actual = model.predict(products)[expected.columns]
            difference = max(difference, (actual - expected.loc[actual.index]).abs().max(axis=None))
        note = f"slowest {1000 * np.max(durations, axis=0).round(3)}; vs bulk {difference:.1e}"
        print_row(f"{work}, rank {size}", *np.median(durations, axis=0), note=note)


def get_used_gigabytes():
    if not torch.cuda.is_available():
        return math.nan
    torch.cuda.empty_cache()
    free, total = torch.cuda.mem_get_info()
    return (total - free) / 1e9


def run_ensemble(options):
    """Four copies of each large graph and a stacker, as in the `paper` preset."""
    train, directory = read_pairs(options, "train", 4000), options.work / "ensemble"
    test = read_pairs(options, "test", options.rows // 2).drop(columns="query_key")
    generator, graphs = np.random.default_rng(0), []
    for name in LARGE_MODELS:
        source = export_model(options, name) / "encoders" / name
        graphs.append(shutil.copytree(source, options.work / "folds" / name, dirs_exist_ok=True))
        for fold in range(1, FOLD_COUNT):  # each session loads its own copy of the weights
            shutil.copy(source / "fold0.onnx", graphs[-1] / f"fold{fold}.onnx")
        metadata = read_json(source / "graphs.json") | {"folds": FOLD_COUNT}
        write_json(graphs[-1] / "graphs.json", metadata)
    probabilities = {name: generator.dirichlet(np.ones(4) * 9, len(train)) for name in LARGE_MODELS}
    train["fold"] = get_group_ids(train) % FOLD_COUNT
    stacker = fit_stacker(train, probabilities, StackSettings(max_rounds=200), 0)[0]
    shutil.rmtree(directory, ignore_errors=True)
    save_model(directory, graphs, stacker, InputSchema([], {}, []))

    before = get_used_gigabytes()
    model = RelevanceModel.load(directory, options.device)
    loaded = get_used_gigabytes() - before
    model.predict(train[: len(test)])
    seconds = measure_seconds(partial(model.predict, test))
    note = f"{loaded:.1f} GB loaded, {get_used_gigabytes() - before:.1f} GB after scoring"
    texts, baseline_seconds = convert_to_texts(test), 0.0
    for name in LARGE_MODELS:
        baseline = load_baseline(options, name)
        predict = partial(baseline, texts, batch_size=select_batch_size(baseline, texts))
        baseline_seconds += measure_seconds(lambda p=predict: [p() for _ in range(FOLD_COUNT)])
    print_row("eight encoders and a stacker", seconds, baseline_seconds, len(test), note)


def score_with_fresh_model(directory, device, pairs):
    return RelevanceModel.load(directory, device).predict(pairs)[list(PROBABILITY_COLUMNS)]


def run_reloads(options):
    """Compare the first call of many fresh loads, in processes that compete for the GPU."""
    pairs, count = read_pairs(options, "test", options.rows // 4), 2 if options.smoke else 200
    score = partial(score_with_fresh_model, export_model(options, "minilm"), options.device, pairs)
    expected, context = score(), multiprocessing.get_context("spawn")
    matrix = torch.randn(64 if options.smoke else 4096, 4096, device=options.device)
    with ProcessPoolExecutor(1 if options.smoke else 8, context) as pool:
        futures = [pool.submit(score) for _ in range(count)]
        while not all(future.done() for future in futures):
            (matrix @ matrix.T).sum().item()
    identical_count = sum(future.result().equals(expected) for future in futures)
    print(f"{identical_count} of {count} fresh loads gave identical results", flush=True)


def train_with_transformers(model, tokens, labels, settings, dtype):
    """The paper's three techniques in a plain loop, with one batch per optimizer step."""
    optimizer = torch.optim.AdamW(model.parameters(), settings.learning_rate)
    table, padding_id = model.get_input_embeddings().weight, model.config.pad_token_id
    for rows in np.arange(len(tokens)).reshape(-1, settings.batch_size * settings.accumulation):
        length = tokens.lengths[rows].max()
        mask = torch.tensor(np.arange(length) < tokens.lengths[rows, None], device=model.device)
        ids = torch.tensor(tokens.pad(rows, length), device=model.device).long()
        ids = ids.masked_fill(~mask, padding_id)
        targets = torch.tensor(labels[rows], device=model.device)

        def backpropagate(ids=ids, mask=mask, targets=targets):
            with torch.autocast(model.device.type, dtype, enabled=dtype is not None):
                p, q = (model(ids, mask).logits.float().log_softmax(-1) for _ in range(2))
            losses = sum(
                cross_entropy(a, targets, reduction="none")
                + kl_div(a, b, reduction="none", log_target=True).sum(-1)
                for a, b in ((p, q), (q, p))
            )
            (losses / 2).topk(math.ceil(0.85 * len(targets))).values.mean().backward()

        backpropagate()
        original = table.data.clone()
        table.data += table.grad / table.grad.norm()
        backpropagate()
        table.data = original
        torch.nn.utils.clip_grad_norm_(model.parameters(), settings.max_grad_norm)
        optimizer.step()
        optimizer.zero_grad()


def run_training(options):
    settings = Settings.load("paper", {"train.epochs": 1}).train
    pairs = read_pairs(options, "train", 2000).head(64 if options.smoke else 64 * 20)
    labels, rows = pairs["label"].to_numpy(), np.arange(len(pairs))
    dtype = torch.bfloat16 if options.device == "cuda" else None
    if options.memory_limit:
        total = torch.cuda.mem_get_info()[1]
        torch.cuda.set_per_process_memory_fraction(options.memory_limit * 2**30 / total)
        settings = settings.model_copy(update={"mixed_precision": "fp16"})  # as on a V100
    for name in LARGE_MODELS:
        adapter, tokenizer = load_encoder(options, name)
        adapter.model.cpu()
        training_set = TrainingSet.from_pairs(pairs, tokenizer, labels)
        trainer = Trainer(adapter, training_set, settings, 0, options.device)
        trainer.fit(rows[: 64 * 3], 0, "warm-up")
        run_epochs = partial(trainer.run_epochs, rows, 0, name, TrainingCheckpoint())
        seconds = measure_seconds(run_epochs)
        trainer.release()
        if options.memory_limit:
            print(f"{name}: {len(rows) / seconds:.0f} pairs/s in {options.memory_limit} GiB")
            continue
        model = adapter.model.to(options.device).train().requires_grad_()
        tokens = training_set.tokens
        train_with_transformers(model, tokens.take(rows[: 64 * 3]), labels, settings, dtype)
        baseline = partial(train_with_transformers, model, tokens, labels, settings, dtype)
        print_row(f"{name}, training", seconds, measure_seconds(baseline), len(rows))


def run_export(options):
    """Only export the models, which the other parts otherwise do on first use."""
    for name in options.models:
        export_model(options, name)


PARTS = {
    "export": run_export,
    "scoring": run_scoring,
    "ensemble": run_ensemble,
    "reloads": run_reloads,
    "training": run_training,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=PARTS)
    parser.add_argument("--data", type=Path, required=True, help="a parquet file with `split`")
    parser.add_argument("--minilm", default="cross-encoder/mmarco-mMiniLMv2-L12-H384-v1")
    parser.add_argument("--deberta", default="mixedbread-ai/mxbai-rerank-xsmall-v1")
    parser.add_argument("--models", nargs="+", default=["minilm", *LARGE_MODELS])
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--memory-limit", type=float, help="GiB; trains without the baseline")
    parser.add_argument("--smoke", action="store_true")
    parser.add_argument("--work", type=Path, default=Path("outputs/benchmarks/gpu"))
    options = parser.parse_args()
    options.rows = 128 if options.smoke else 16_384
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    print("| Work | Shelfrank | Baseline | Unit | Ratio | Notes |\n" + "|---" * 6 + "|")
    for part in options.parts:
        PARTS[part](options)


if __name__ == "__main__":
    main()
