"""The manual matches the code: generated pages, links, source paths and examples."""

import ast
import inspect
import re
import runpy
import shlex
from pathlib import Path
from textwrap import dedent

import pandas as pd
import pytest
from typer import TyperException
from typer.main import get_command

import shelfrank
from shelfrank.cli.app import app
from shelfrank.cli.evaluation import EVALUATION_SETTINGS
from shelfrank.cli.options import TABLE_SETTINGS
from shelfrank.config.base import check_overrides
from shelfrank.config.data import TableSettings
from shelfrank.config.settings import Settings
from shelfrank.core.errors import SettingsError
from shelfrank.core.types import STAGES
from shelfrank.tables.columns import PRODUCT_TEXT_COLUMNS
from shelfrank.titles.settings import TitleSettings

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
MANUAL_PAGES = sorted(DOCS.glob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *MANUAL_PAGES]
# own-data.md copies this file from a run of `quick`.
SETTINGS_FILE_PRESETS = {"shop.yaml": "quick"}


def list_code_blocks(page, *languages):
    blocks = re.findall(r"```(\w*)\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    return [dedent(code) for language, code in blocks if language in languages]


def list_command_lines(page):
    """Return the `shelfrank` and `./run.sh` examples, except usage patterns with alternatives."""
    text = "".join(list_code_blocks(page, "sh", "")).replace("\\\n", " ")
    lines = re.findall(r"(?:^|(?<=-m ))(?:shelfrank |\./run\.sh).*", text, re.MULTILINE)
    return [line for line in lines if not re.search(r"\[--|\|", line)]


def check_command_line(line):
    """Parse `line` and validate its settings, without running the command."""
    program, *arguments = shlex.split(line, comments=True)
    if program == "./run.sh":
        if arguments[:1] == ["test"]:
            return
        has_preset = arguments and not arguments[0].startswith("-")
        arguments = ["run", *([] if has_preset else ["demo"]), *arguments]
    command, names = get_command(app), []
    while hasattr(command, "commands"):
        names.append(arguments.pop(0))
        command = command.commands[names[-1]]
    parameters = command.make_context(names[-1], arguments).params
    preset, overrides = parameters.get("preset"), parameters.get("overrides") or ()
    if names[0] == "titles":
        TitleSettings.load(preset, overrides)
    elif preset:
        Settings.load(SETTINGS_FILE_PRESETS.get(preset, preset), overrides)
    else:
        TableSettings.load(None, overrides)
        supported = TABLE_SETTINGS + (EVALUATION_SETTINGS if names[0] == "evaluate" else ())
        check_overrides(overrides, supported, names[0])
    assert parameters.get("until", STAGES[-1]) in STAGES


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_generated_pages_are_current(monkeypatch):
    monkeypatch.syspath_prepend(DOCS)
    renderers = runpy.run_path(str(DOCS / "write_reference.py"))["PAGE_RENDERERS"]
    stale = [n for n, render in renderers.items() if (DOCS / n).read_text("utf-8") != render()]
    assert not stale, "run python docs/write_reference.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_anchors_resolve(page):
    for file_name, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text("utf-8")):
        target = page.parent / file_name if file_name else page
        assert target.exists(), file_name
        assert not anchor or anchor in list_anchors(target), f"{file_name}#{anchor}"


def test_readme_table_lists_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    listed = re.findall(r"^\| \[.*?\]\(docs/(.*?)\)", readme, re.MULTILINE)
    assert sorted(listed) == sorted(page.name for page in MANUAL_PAGES)


@pytest.mark.parametrize("file_name", ["architecture.md", "extending.md", "paper.md"])
def test_source_paths_exist(file_name):
    paths = re.findall(r"`([\w/]+\.py)`", (DOCS / file_name).read_text("utf-8"))
    roots = (ROOT, ROOT / "pipeline/shelfrank")
    assert paths
    assert [path for path in paths if not any((root / path).exists() for root in roots)] == []


@pytest.mark.parametrize("line", sorted({line for p in PAGES for line in list_command_lines(p)}))
def test_command_line_example_is_valid(line):
    check_command_line(line)


def test_command_line_examples_are_extracted():
    assert "shelfrank run paper" in list_command_lines(DOCS / "machines.md")
    assert "data.labels" in list_command_lines(DOCS / "own-data.md")[0]  # on a continuation line


@pytest.mark.parametrize(
    ("line", "error_type"),
    [
        ("./run.sh quick --dta a.csv", TyperException),
        ("shelfrank predict model pairs.csv", TyperException),
        ("./run.sh --set train.epoch=2", SettingsError),
        ("shelfrank evaluate a.run --data a.csv --set data.folds=3", SettingsError),
    ],
)
def test_invalid_command_line_fails_the_check(line, error_type):
    with pytest.raises(error_type):
        check_command_line(line)


def test_scoring_example_runs(monkeypatch):
    """The saved model requires the same product fields as the demo's."""
    model = shelfrank.RelevanceModel.load(ROOT / "tests/saved/relevance-3/model")
    demo_columns = pd.read_csv(ROOT / "inputs/demo/pairs.csv", nrows=0).columns
    assert set(model.schema.product_fields) == set(PRODUCT_TEXT_COLUMNS) & set(demo_columns)
    monkeypatch.setattr(shelfrank.RelevanceModel, "load", lambda directory: model)
    [example] = list_code_blocks(DOCS / "scoring.md", "python")
    exec(example, {})


def test_python_examples_match_the_public_signatures():
    functions = {
        "shelfrank.train": shelfrank.train,
        "shelfrank.Run.load": shelfrank.Run.load,
        "RelevanceModel.load": shelfrank.RelevanceModel.load,
        "TitleModel.train": shelfrank.TitleModel.train,
        "model.rank": shelfrank.RelevanceModel.rank,
        "run.model.rank": shelfrank.RelevanceModel.rank,
    }
    trees = [ast.parse(block) for page in PAGES for block in list_code_blocks(page, "python")]
    checked_names = set()
    for node in (node for tree in trees for node in ast.walk(tree)):
        if isinstance(node, ast.Call) and (name := ast.unparse(node.func)) in functions:
            signature = inspect.signature(functions[name])
            arguments = [None] * ("self" in signature.parameters) + node.args
            signature.bind(*arguments, **{keyword.arg: None for keyword in node.keywords})
            checked_names.add(name)
    assert checked_names == set(functions)
