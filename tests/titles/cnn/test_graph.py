import numpy as np
import pytest
import torch
from torch.nn.functional import normalize

from shelfrank.config.training import ExportSettings
from shelfrank.titles.cnn.embedder import CnnEmbedder
from shelfrank.titles.cnn.graph import export_cnn
from shelfrank.titles.cnn.network import TextCNN
from shelfrank.titles.cnn.word_pieces import WordPieceTokenizer
from titles.demo import TITLES
from titles.reference_cnn import ReferenceCNN


def export_small_cnn(precision, directory):
    titles = TITLES["title"].str.lower().to_frame("normalized")
    tokenizer = WordPieceTokenizer.fit(titles["normalized"].tolist(), 200)
    torch.manual_seed(0)
    network = TextCNN(tokenizer.vocabulary_size, 32, [2, 3, 5], 32, 8)
    export_cnn(network, tokenizer, titles, ExportSettings(precision=precision), directory)
    return titles, normalize(ReferenceCNN(network)(tokenizer.encode_titles(titles))).detach()


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-5), ("int8", 0.01)])
def test_graph_matches_reference_in_any_batch(tmp_path, precision, tolerance):
    titles, expected = export_small_cnn(precision, tmp_path)
    assert (b"MatMulInteger" in (tmp_path / "cnn.onnx").read_bytes()) == (precision == "int8")
    embedder = CnnEmbedder.load(tmp_path)
    actual = embedder.embed_titles(titles)
    np.testing.assert_allclose(actual, expected, atol=tolerance)
    np.testing.assert_allclose(embedder.embed_titles(titles[:3]), actual[:3], atol=1e-6)


def test_inaccurate_int8_graph_falls_back_to_fp32(tmp_path, monkeypatch):
    monkeypatch.setattr("shelfrank.titles.cnn.graph.INT8_MAX_ERROR", 0)
    titles, expected = export_small_cnn("int8", tmp_path)
    np.testing.assert_allclose(CnnEmbedder.load(tmp_path).embed_titles(titles), expected, atol=1e-5)
