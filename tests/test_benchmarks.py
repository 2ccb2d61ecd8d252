import subprocess
import sys
from pathlib import Path

BENCHMARKS_DIRECTORY = Path(__file__).parents[1] / "benchmarks"
# These run in the environment of requirements-baseline.txt.
BASELINE_MODULES = {"baseline_scoring", "baseline_training", "serving_baseline"}


def test_benchmark_modules_are_importable():
    modules = {path.stem for path in BENCHMARKS_DIRECTORY.glob("*.py")}
    assert modules > BASELINE_MODULES
    # A subprocess, because the modules have top-level names and modify the environment.
    code = f"import {', '.join(sorted(modules - BASELINE_MODULES))}"
    process = subprocess.run(
        [sys.executable, "-c", code], cwd=BENCHMARKS_DIRECTORY, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
