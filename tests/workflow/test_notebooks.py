import shutil
from pathlib import Path

import nbformat
import pytest
from jupyter_client import KernelManager
from nbclient import NotebookClient

import tiny

NOTEBOOKS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    """One kernel for all notebooks, since importing torch takes longer than most of them."""
    manager = KernelManager()
    manager.start_kernel(cwd=str(tmp_path_factory.mktemp("notebooks")))
    yield manager
    manager.shutdown_kernel(now=True)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_has_no_stored_output_and_plots(path, kernel, finished_run, tiny_preset, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs or cell.execution_count for cell in code)
    [parameters] = [cell for cell in code if cell.source.startswith(("RUN, ", "PRESET, "))]
    if "titles" in path.stem:
        parameters.source = f"RUN, SIZES, SEEDS = Path({str(tmp_path)!r}), [20, 60], 1"
    else:
        values = map(str, (tiny_preset, tiny.DEMO, shutil.copytree(finished_run, tmp_path / "run")))
        parameters.source = f"PRESET, DATA, OUTPUT_DIRECTORY = {tuple(values)!r}"
    notebook.cells.insert(0, nbformat.v4.new_code_cell("%reset -f\nimport gc; gc.freeze()"))
    NotebookClient(notebook, km=kernel, timeout=120).execute()
    assert any("image/png" in output.get("data", {}) for cell in code for output in cell.outputs)
