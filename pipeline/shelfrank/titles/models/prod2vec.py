"""Logistic regression on Meta-Prod2Vec embeddings (Vasile et al. 2016).

Products and their metadata (title words and `prod2vec.metadata`) share one word2vec space.
"""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from shelfrank.core.hardware import count_usable_cores
from shelfrank.core.numerics import l2_normalize
from shelfrank.datasets.pairs import hash_columns
from shelfrank.storage.files import write_json
from shelfrank.storage.records import read_record
from shelfrank.storage.schemas.titles import PRODUCT_KEYS_FILE, ProductKeys
from shelfrank.tables.columns import normalize_header
from shelfrank.titles.browsing_sessions import BrowsingSessions
from shelfrank.titles.context import TrainingContext
from shelfrank.titles.fasttext_library import SAMPLING_THRESHOLD, import_fasttext
from shelfrank.titles.linear_head import LinearHead
from shelfrank.titles.normalization import segment_titles
from shelfrank.titles.task import Task

EMBEDDING_STEP_VERSION = 1
EMBEDDINGS_FILE = "vectors.npy"
PRODUCT_KEY_PREFIX = "id "  # no word has a space
MAX_SENTENCE_EVENTS = 500  # fastText truncates a line at 1,024 tokens


@dataclass(frozen=True)
class ProductEmbedder:
    key_indices: dict[str, int]
    embeddings: np.ndarray

    @classmethod
    def load(cls, directory: Path) -> Self:
        keys = read_record(directory / PRODUCT_KEYS_FILE, ProductKeys)
        embeddings = np.load(directory / EMBEDDINGS_FILE, allow_pickle=False)
        return cls({key: index for index, key in enumerate(keys)}, embeddings)

    def embed_titles(self, titles: pd.DataFrame) -> np.ndarray:
        """Average the direction of the title's words and, if it is known, that of the product."""
        sums = np.zeros((len(titles), self.embeddings.shape[1]), np.float32)
        rows = zip(sums, titles["product_id"], segment_titles(titles), strict=True)
        for row, product_id, text in rows:
            for keys in (text.split(), [PRODUCT_KEY_PREFIX + product_id]):
                indices = [self.key_indices[key] for key in keys if key in self.key_indices]
                row += l2_normalize(self.embeddings[indices].sum(0))
        return l2_normalize(sums)


def fit(task: Task, context: TrainingContext, seed: int, directory: Path) -> dict[str, Any]:
    from shelfrank.titles.head_training import fit_head

    products = _select_product_columns(context)
    embedding_directory = context.build_shared_step(
        "prod2vec",
        EMBEDDING_STEP_VERSION,
        lambda: [
            context.get_browsing_sessions().compute_digest(),
            list(products),
            hash_columns(products, tuple(products)),
            context.settings.collect_cache_values(("seed", "prod2vec")),
        ],
        lambda path: _train_embeddings(products, context, path),
    )
    shutil.copytree(embedding_directory, directory, dirs_exist_ok=True)
    return fit_head(ProductEmbedder.load(directory), task, directory)


def load(directory: Path) -> LinearHead:
    return LinearHead.load(ProductEmbedder.load(directory), directory)


def _select_product_columns(context: TrainingContext) -> pd.DataFrame:
    """Return the id, normalized title and metadata of the sessions' products, except the label."""
    products, task = context.session_titles[["product_id", "normalized"]], context.task
    id_header = task.preprocessor.headers["product_id"]
    if normalize_header(task.label_column) == normalize_header(id_header):
        products["product_id"] = ""
    metadata = context.read_product_metadata()
    return products.assign(**{f"column {name}": values for name, values in metadata.items()})


def _generate_sentences(
    browsing_sessions: BrowsingSessions,
    product_tokens: list[list[str]],
    metadata_tokens: list[list[str]],
    rng: np.random.Generator,
) -> Iterator[list[str]]:
    """Yield one epoch: each session, then each product surrounded by all of its metadata.

    In a session, each product is followed by one random metadata token, which keeps the window
    short. `product_tokens` holds one token for each product, or none if its id is the label.
    """
    product_indices = browsing_sessions.product_indices
    random_values = rng.integers(2**30, size=len(product_indices))
    session_ends = browsing_sessions.session_lengths.cumsum()
    boundaries = np.union1d(session_ends, range(0, len(product_indices), MAX_SENTENCE_EVENTS))
    for start, end in pairwise(boundaries.tolist()):
        sentence = []
        events = zip(product_indices[start:end].tolist(), random_values[start:end], strict=True)
        for product_index, random_value in events:
            metadata = metadata_tokens[product_index]
            sentence += [*product_tokens[product_index], metadata[random_value % len(metadata)]]
        yield sentence
    for product, metadata in zip(product_tokens, metadata_tokens, strict=True):
        yield [*metadata[: len(metadata) // 2], *product, *metadata[len(metadata) // 2 :]]


def _train_embeddings(products: pd.DataFrame, context: TrainingContext, directory: Path) -> None:
    settings = context.settings.prod2vec
    metadata_keys = [text.split() or [" "] for text in segment_titles(products)]
    for name, column in products.iloc[:, 2:].items():
        for keys, value in zip(metadata_keys, column, strict=True):
            keys += [f"{name} {value}"] if value else []
    product_keys = [[PRODUCT_KEY_PREFIX + key] if key else [] for key in products["product_id"]]
    # fastText splits at spaces, which a key may contain, so its tokens are the keys' indices.
    all_keys: ProductKeys = list(dict.fromkeys(chain(*product_keys, *metadata_keys)))
    tokens = {key: str(index) for index, key in enumerate(all_keys)}
    product_tokens = [[tokens[key] for key in keys] for keys in product_keys]
    metadata_tokens = [[tokens[key] for key in keys] for keys in metadata_keys]
    corpus_path, rng = directory / "sentences.txt", np.random.default_rng(context.settings.seed)
    with corpus_path.open("w") as corpus_file:
        for _ in range(settings.epochs):
            sentences = _generate_sentences(
                context.get_browsing_sessions(), product_tokens, metadata_tokens, rng
            )
            corpus_file.writelines(" ".join(sentence) + "\n" for sentence in sentences)
    model = import_fasttext().train_unsupervised(
        str(corpus_path),
        dim=settings.dimensions,
        ws=2 * settings.window,
        epoch=1,
        minCount=1,
        maxn=0,  # without character n-grams, it is word2vec's skip-gram
        t=SAMPLING_THRESHOLD,
        thread=count_usable_cores(),
        verbose=0,
    )
    corpus_path.unlink()
    write_json(directory / PRODUCT_KEYS_FILE, all_keys)
    np.save(directory / EMBEDDINGS_FILE, [model.get_word_vector(t) for t in tokens.values()])
