"""The rate of everything around the encoder, beside the `tokenizers` library alone.

    python benchmarks/overhead.py MODEL TABLE [TABLE ...]

Cleaning, tokenizing, batching, features and the stacker run as in `RelevanceModel.predict`. The
graphs are replaced by a table lookup. Each round loads the model again, so its word cache is empty.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from shelfrank import RelevanceModel
from shelfrank.runtime.cpu import CpuBackend
from shelfrank.tables.columns import PRODUCT_TEXT_COLUMNS
from shelfrank.tables.reading import read_table
from shelfrank.tokenization.vocabulary import FULL_TOKENIZER_FILE

LOGITS = np.random.default_rng(0).normal(size=(1024, 4))


class LookupBackend(CpuBackend):
    def run_graphs(self, shared, folds, feeds):
        return [LOGITS[feeds["input_ids"].sum(axis=1) % len(LOGITS)]]


def time_shelfrank(model_directory, frame):
    model = RelevanceModel.load(model_directory, "cpu")
    for encoder in model.engine.encoders:
        encoder.backend = LookupBackend()
    model.rank("warm-up", frame.head(2), allow_missing_fields=True)  # loads the lazy parts
    start = time.perf_counter()
    model.predict(frame, allow_missing_fields=True)
    return time.perf_counter() - start


def time_tokenizers(model_directory, texts):
    tokenizer = Tokenizer.from_file(str(next(model_directory.rglob(FULL_TOKENIZER_FILE))))
    tokenizer.enable_truncation(128)
    start = time.perf_counter()
    tokenizer.encode_batch_fast(texts)
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("tables", type=Path, nargs="+")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print(
        "| Table | Pairs | Shelfrank, pairs/s | tokenizers, pairs/s | Ratio |\n" + "|---" * 5 + "|"
    )
    for path in options.tables:
        table = read_table(path)
        table = table.filter_rows(table.get_keywords("split") == "test")
        fields = zip(*map(table.get_text, PRODUCT_TEXT_COLUMNS), strict=True)
        products = (" ".join(filter(None, product)) for product in fields)
        texts = list(zip(table.get_text("query"), products, strict=True))
        seconds = [
            (time_shelfrank(options.model, table.frame), time_tokenizers(options.model, texts))
            for _ in range(options.rounds)
        ]
        rate, baseline = len(table) / np.median(seconds, axis=0)
        print(
            f"| {path.name} | {len(table)} | {rate:.0f} | {baseline:.0f} | {rate / baseline:.2f} |"
        )


if __name__ == "__main__":
    main()
