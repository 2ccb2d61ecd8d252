"""Language detection from a text's content, independent of its locale."""

import unicodedata
from collections.abc import Callable
from functools import cache
from itertools import batched
from pathlib import Path

import numpy as np
from langdetect import DetectorFactory, LangDetectException
from langdetect.detector_factory import PROFILES_DIRECTORY

from shelfrank.core.types import Detector

UNKNOWN_LANGUAGE = ""
MAX_CHARACTERS = 300  # the prefix of a text that the detectors read
BATCH_SIZE = 2048  # texts; bounds the per-byte arrays

# py3langid's automaton matches n-grams of at most 6 bytes, so the state after a byte depends on
# that byte and the 5 before it. Blocks of the byte stream can therefore advance in parallel.
CONTEXT_BYTES = 5
BLOCK_BYTES = 16
SEPARATOR = b"\xff"  # occurs in no UTF-8 text, so it returns the automaton to its initial state
# Relative to the best score. Below it, float32 summation order could decide between two languages.
TIE_TOLERANCE = 1e-5


class BatchedLangid:
    """py3langid's naive Bayes classifier, evaluated for many texts at once."""

    def __init__(self) -> None:
        from py3langid.langid import MODEL_FILE, LanguageIdentifier

        identifier = LanguageIdentifier.from_model_file(MODEL_FILE)
        # langdetect's languages only: rarer ones are mostly false positives on short Spanish and
        # English texts.
        identifier.set_languages({path.name[:2] for path in Path(PROFILES_DIRECTORY).iterdir()})
        # set_languages leaves column-major float16 weights; the product reads float32 rows.
        identifier.nb_ptc = np.ascontiguousarray(identifier.nb_ptc, np.float32)
        self.identifier = identifier
        self.transitions = np.asarray(identifier.tk_nextmove)  # [transition rows * 256]
        self.row_offsets = np.asarray(identifier.tk_row, np.int32) * 256  # [states]
        self.state_ngrams = np.array(identifier.tk_output, np.int32)  # [states]; -1 for none

    def classify_texts(self, texts: list[str]) -> list[str]:
        """Return the language that `LanguageIdentifier.classify` gives for each text."""
        from scipy.sparse import csr_array  # slow to import

        weights = self.identifier.nb_ptc  # [n-grams, languages]
        text_indices, ngrams = self._match_ngrams(texts)
        keys, counts = np.unique(text_indices * len(weights) + ngrams, return_counts=True)
        offsets = np.searchsorted(keys, np.arange(len(texts) + 1) * len(weights))
        log_counts = csr_array(
            (np.log1p(counts.astype(np.float32)), keys % len(weights), offsets),
            (len(texts), len(weights)),
        )
        scores = log_counts @ weights + self.identifier.nb_pc
        languages = [self.identifier.nb_classes[index] for index in scores.argmax(axis=1).tolist()]
        second, best = np.sort(scores, axis=1)[:, -2:].T
        is_tied = (best - second <= TIE_TOLERANCE * np.abs(best)) | (np.diff(offsets) == 0)
        for index in np.flatnonzero(is_tied):
            languages[index] = self.identifier.classify(texts[index])[0]
        return languages

    def _match_ngrams(self, texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """Return the text index and the n-gram id of each match of the automaton."""
        encoded = [
            unicodedata.normalize("NFC", text).encode("utf-8", "surrogatepass") for text in texts
        ]
        lengths = np.fromiter(map(len, encoded), np.int64, len(texts)) + len(SEPARATOR)
        stream = SEPARATOR * CONTEXT_BYTES + SEPARATOR.join(encoded) + SEPARATOR * BLOCK_BYTES
        blocks = np.lib.stride_tricks.sliding_window_view(
            np.frombuffer(stream, np.uint8), CONTEXT_BYTES + BLOCK_BYTES
        )[::BLOCK_BYTES]
        states = np.zeros((blocks.shape[1] + 1, len(blocks)), np.uint32)
        for step, step_bytes in enumerate(blocks.T):
            states[step + 1] = self.transitions.take(
                self.row_offsets.take(states[step]) + step_bytes
            )
        ngrams = self.state_ngrams.take(states[-BLOCK_BYTES:].T).ravel()  # in stream order
        positions = np.flatnonzero(ngrams >= 0)
        return np.repeat(np.arange(len(texts)), lengths)[positions], ngrams[positions]


@cache
def _load_py3langid() -> Callable[[list[str]], list[str]]:
    classifier = BatchedLangid()
    # Its training data is running text, in which words are lower case and surrounded by spaces.
    return lambda texts: classifier.classify_texts([f" {text.lower()} " for text in texts])


@cache
def _load_langdetect() -> Callable[[list[str]], list[str]]:
    factory = DetectorFactory()  # a private instance, so that the seed affects no other caller
    factory.load_profile(PROFILES_DIRECTORY)
    factory.set_seed(0)

    def detect_language(text: str) -> str:
        detector = factory.create()
        detector.append(text)
        try:
            return str(detector.detect())
        except LangDetectException:  # the script has no profile
            return UNKNOWN_LANGUAGE

    return lambda texts: list(map(detect_language, texts))


def detect_languages(texts: list[str], detector: Detector = "py3langid") -> list[str]:
    """Detect the language of each text, once per distinct text.

    Args:
        texts: Only the first `MAX_CHARACTERS` characters of each are classified.
        detector: The library to use.

    Returns:
        A language code for each text, or `UNKNOWN_LANGUAGE` for a text without letters.
    """
    detect_batch = _load_langdetect() if detector == "langdetect" else _load_py3langid()
    languages = dict.fromkeys(texts, UNKNOWN_LANGUAGE)
    texts_with_letters = (text for text in [*languages] if any(map(str.isalpha, text)))
    for batch in batched(texts_with_letters, BATCH_SIZE, strict=False):
        detected = detect_batch([text[:MAX_CHARACTERS] for text in batch])
        languages.update(zip(batch, detected, strict=True))
    return [languages[text] for text in texts]
