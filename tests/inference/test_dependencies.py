"""Scoring and evaluation in an environment that has only the `cpu` extra."""

import subprocess
import sys
from pathlib import Path

SAVED = Path(__file__).parents[1] / "saved"
TITLE_MODELS = ("bert", "blend", "cnn", "encoder", "prod2vec")  # fastText needs the `titles` extra
OTHER_EXTRAS = (
    "accelerate fasttext jinja2 joblib lightgbm matplotlib onnx ray safetensors sentencepiece "
    "sklearn torch transformers"
)
SCRIPT = f"""
import sys
from pathlib import Path

sys.modules.update(dict.fromkeys({OTHER_EXTRAS.split()}))  # None makes an import fail
import shelfrank
from shelfrank.cli.app import app
from shelfrank.config.base import BUNDLED_DIRECTORY

saved, pairs = Path(sys.argv[1]), str(BUNDLED_DIRECTORY / "inputs/demo/pairs.csv")
assert shelfrank.Run
Path("titles.csv").write_text("title\\nred kettle\\n")
commands = [
    ["predict", str(saved / "relevance-3/model"), pairs, "--explain", "--out", "scores.csv"],
    ["evaluate", "scores.csv", "--data", pairs],
]
for name in {TITLE_MODELS}:
    action, model = "embed" if name == "encoder" else "predict", str(saved / "titles-1" / name)
    commands.append(["titles", action, model, "titles.csv", "--out", name + ".parquet"])
for command in commands:
    app(command, standalone_mode=False)
"""


def test_scoring_commands_import_no_library_of_another_extra(tmp_path):
    subprocess.run([sys.executable, "-c", SCRIPT, SAVED], cwd=tmp_path, check=True)
    assert {"scores", *TITLE_MODELS} <= {path.stem for path in tmp_path.iterdir()}
