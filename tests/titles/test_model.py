import multiprocessing
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pyarrow
import pytest

from shelfrank import TitleModel
from shelfrank.core.errors import InputError, ModelFileError
from titles.demo import TITLES

SAVED_DIRECTORY = Path(__file__).parents[1] / "saved/titles-1"
SAVED_MODELS = ["bert", "blend", "cnn", "fasttext", "fasttext-embeddings", "prod2vec"]
TEXTS = ["red kettle", "blue sofa"]


@dataclass
class Product:
    title: str


@pytest.fixture(scope="module")
def model(default_model_directory):
    return TitleModel.load(default_model_directory)


@pytest.mark.parametrize(
    "convert",
    [
        iter,
        pd.Series,
        pyarrow.array,
        lambda texts: pyarrow.table({"title": texts}),
        lambda texts: [{"Product Name": text} for text in texts],
        lambda texts: [Product(text) for text in texts],
    ],
)
def test_supported_containers_give_equal_probabilities(model, convert):
    expected = model.probabilities(pd.DataFrame({"title": TEXTS}))
    pd.testing.assert_frame_equal(model.probabilities(convert(TEXTS)), expected)


@pytest.mark.parametrize(
    ("titles", "message"),
    [
        ("red kettle", "got str"),
        ({"title": "red kettle"}, "got dict"),
        ([object()], r"`titles\[0\]` must be .* got object"),
        ([["red", "kettle"]], "got list"),
        (pd.DataFrame({"title": [object()]}), "column 'title', row 0"),
        ([{"name": "red kettle"}], "no column 'title', only 'name'; rename"),
        ([{"title": "sofa"}, {"name": "kettle"}], r"`titles\[1\]` has no key 'title'"),
    ],
)
def test_unsupported_input_is_refused(model, titles, message):
    with pytest.raises(InputError, match=message):
        model.predict(titles)


def test_training_accepts_arrow_table_and_dict_overrides(model, tmp_path):
    table = pyarrow.Table.from_pandas(TITLES)
    trained = TitleModel.train(table, "category", tmp_path, overrides={"seed": 0})
    pd.testing.assert_frame_equal(trained.probabilities(TEXTS), model.probabilities(TEXTS))


def test_embed_refuses_model_without_embeddings(model):
    with pytest.raises(InputError, match="a blend model has no title embeddings"):
        model.embed(TEXTS)


@pytest.mark.parametrize("name", SAVED_MODELS)
def test_pickle_is_independent_of_model_directory(name, tmp_path):
    model = TitleModel.load(shutil.copytree(SAVED_DIRECTORY / name, tmp_path / name))
    expected, payload = model.probabilities(TEXTS), pickle.dumps(model)
    shutil.rmtree(tmp_path / name)
    restored = pickle.loads(pickle.dumps(pickle.loads(payload)))
    pd.testing.assert_frame_equal(restored.probabilities(TEXTS), expected)


def test_pickling_refuses_files_that_changed_after_loading(tmp_path):
    model = TitleModel.load(shutil.copytree(SAVED_DIRECTORY / "cnn", tmp_path / "cnn"))
    (tmp_path / "cnn/head.npz").write_bytes(b"other weights")
    with pytest.raises(ModelFileError, match="was changed or deleted"):
        pickle.dumps(model)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")
@pytest.mark.parametrize("name", SAVED_MODELS)
def test_forked_child_scores_like_parent(name):
    model, titles = TitleModel.load(SAVED_DIRECTORY / name), pd.concat([TITLES] * 2)
    expected = model.probabilities(titles)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: pd.testing.assert_frame_equal(model.probabilities(titles), expected),
        daemon=True,
    )
    child.start()
    child.join(timeout=60)
    assert child.exitcode == 0


def test_concurrent_threads_get_equal_predictions(model):
    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(model.predict, [TITLES] * 6)
    assert all(first.equals(other) for other in others)


def test_scoring_imports_no_training_library():
    script = (
        "import sys; from shelfrank import TitleModel\n"
        "for directory in sys.argv[1:]: TitleModel.load(directory).predict(['sofa'])\n"
        "assert not {'torch', 'transformers', 'sklearn'} & set(sys.modules)"
    )
    directories = [SAVED_DIRECTORY / name for name in SAVED_MODELS]
    subprocess.run([sys.executable, "-c", script, *directories], check=True)
