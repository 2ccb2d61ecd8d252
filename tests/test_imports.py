import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("module", "slow_modules"),
    [
        ("cli.app", {"pydantic", "yaml", "numpy"}),
        ("inference.model", {"pydantic", "torch", "lightgbm"}),
    ],
)
def test_import_does_not_load_unused_libraries(module, slow_modules):
    code = f"import sys, shelfrank.{module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert f"shelfrank.{module}" in loaded and not slow_modules.intersection(loaded)
