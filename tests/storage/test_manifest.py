import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

from shelfrank import ModelFileError, RelevanceModel, ShelfrankError, TitleModel
from shelfrank.storage.files import hash_file
from shelfrank.storage.manifest import read_manifest, write_manifest
from shelfrank.storage.schemas.manifest import MANIFEST_FILE

SAVED = Path(__file__).parents[1] / "saved"


@pytest.fixture
def rewrite_model(tmp_path):
    """A copy of a saved model, changed and then given a manifest that matches."""

    def rewrite(name, change):
        directory = shutil.copytree(SAVED / name, tmp_path / "model")
        details = json.loads((directory / MANIFEST_FILE).read_text())
        (directory / MANIFEST_FILE).unlink()
        change(directory)
        del details["files"], details["format_version"]
        details.pop("sha256", None)
        if details["kind"] == "relevance":
            details.setdefault("features", {})
        write_manifest(directory, **details)
        return directory

    return rewrite


def create_hub_snapshot(source, root, is_sharded=False):
    """Return a directory of relative symlinks to blobs, as in the Hugging Face cache."""
    source, snapshot = shutil.copytree(source, root / "source"), root / "snapshots/revision"
    for name in ("README.md", ".gitattributes"):
        (source / name).write_text(name)
    for path in filter(Path.is_file, list(source.rglob("*"))):
        digest, link = hash_file(path), snapshot / path.relative_to(source)
        blob = root / "blobs" / (digest[:2] if is_sharded else "") / digest
        for parent in (blob.parent, link.parent):
            parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(path.replace(blob).relative_to(link.parent, walk_up=True))
    return snapshot


def assert_same_scores(directory, expected_directory):
    actual, expected = (
        RelevanceModel.load(path).rank("kettle", ["a kettle", "a tent"], allow_missing_fields=True)
        for path in (directory, expected_directory)
    )
    assert actual.equals(expected)


@pytest.mark.parametrize("is_sharded", [False, True])
def test_symlinks_with_matching_digests_load(tmp_path, is_sharded):
    source = SAVED / "relevance-3/model"
    snapshot = create_hub_snapshot(source, tmp_path, is_sharded)
    assert_same_scores(snapshot, source)
    (snapshot / "stacker/trees.txt").write_text("altered")
    with pytest.raises(ModelFileError, match=r"trees\.txt: is missing, truncated or altered"):
        RelevanceModel.load(snapshot)


def test_symlinked_subdirectories_load(tmp_path):
    source = SAVED / "relevance-3/model"
    for path in source.iterdir():
        (tmp_path / path.name).symlink_to(path)
    assert_same_scores(tmp_path, source)


@pytest.mark.parametrize("name", ["stacker/trees.txt", "encoders/tiny/fold0.weights", "stacker"])
def test_unlisted_symlink_out_of_the_model_is_refused(rewrite_model, tmp_path, name):
    outside = tmp_path / "outside"
    directory = rewrite_model("relevance-3/model", lambda model: (model / name).rename(outside))
    (directory / name).symlink_to(outside)
    with pytest.raises(ModelFileError, match=f"{name}: is a link out of the model"):
        RelevanceModel.load(directory)


def test_version_3_manifest_migrates_to_no_features():
    manifest = read_manifest(SAVED / "relevance-3/model", "relevance")
    assert (manifest.format_version, manifest.features, manifest.untuned) == (3, {}, None)


@pytest.mark.parametrize("absolute", [False, True])
def test_external_weights_outside_the_model_are_refused(rewrite_model, tmp_path, absolute):
    def point_away(directory):
        path = directory / "encoders/tiny/fold0.onnx"
        outside = path.with_suffix(".weights").rename(tmp_path / "weights")
        graph = onnx.load(path, load_external_data=False)
        for tensor in graph.graph.initializer:
            for entry in tensor.external_data[:1]:
                entry.value = str(outside) if absolute else "../../../weights"
        path.write_bytes(graph.SerializeToString())

    with pytest.raises(ShelfrankError, match="cannot be loaded"):
        RelevanceModel.load(rewrite_model("relevance-3/model", point_away))


def test_pickle_in_a_model_is_not_loaded(rewrite_model):
    def pickle(directory):
        np.savez(directory / "head.npz", weight=np.array([{}]), bias=np.array([{}]))

    with pytest.raises(ShelfrankError, match="allow_pickle"):
        TitleModel.load(rewrite_model("titles-1/cnn", pickle))


def test_edited_manifest_is_refused(rewrite_model):
    directory = rewrite_model("relevance-3/model", lambda directory: None)
    (directory / MANIFEST_FILE).write_text(
        (directory / MANIFEST_FILE).read_text().replace('"us"', '"uk"')
    )
    with pytest.raises(ShelfrankError, match=r"manifest\.json: is altered"):
        RelevanceModel.load(directory)
