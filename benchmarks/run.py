"""Time Shelfrank against its baselines, and print a Markdown table. See docs/speed.md."""

import argparse
from pathlib import Path

from checkpoints import MODELS
from features import measure_features
from harness import print_table_header
from scoring import measure_scoring
from students import measure_students
from training import measure_cross_entropy_training, measure_end_to_end, measure_recipe_training
from workloads import DATASET_PATHS

BENCHMARKS = {
    "scoring": measure_scoring,
    "training": measure_cross_entropy_training,
    "recipe": measure_recipe_training,
    "features": measure_features,
    "end-to-end": measure_end_to_end,
    "students": measure_students,
}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmarks", nargs="+", choices=BENCHMARKS)
    parser.add_argument(
        "--data",
        dest="data_directory",
        type=Path,
        required=True,
        help=f"contains {' and '.join(DATASET_PATHS.values())}",
    )
    parser.add_argument(
        "--baseline-python",
        type=Path,
        required=True,
        help="the interpreter of an environment with requirements-baseline.txt",
    )
    parser.add_argument(
        "--quick-model",
        dest="quick_models",
        type=Path,
        nargs="+",
        default=[],
        help="the model directories of `quick` runs",
    )
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument(
        "--sets", dest="datasets", nargs="+", choices=DATASET_PATHS, default=list(DATASET_PATHS)
    )
    parser.add_argument("--rounds", dest="round_count", type=int, default=3)
    parser.add_argument("--work", dest="work_directory", type=Path, default="outputs/benchmarks")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    options.work_directory = options.work_directory.resolve()
    options.work_directory.mkdir(parents=True, exist_ok=True)
    print_table_header()
    for name in options.benchmarks:
        BENCHMARKS[name](options)


if __name__ == "__main__":
    main()
