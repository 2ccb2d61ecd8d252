"""Paths in a run directory that more than one module reads."""

MODEL_DIRECTORY, STUDENT_DIRECTORY, SUBMISSION_DIRECTORY = "model", "student", "submission"
SETTINGS_FILE, METRICS_FILE, REPORT_FILE = "config.yaml", "metrics.json", "report.html"
OOF_FILE, PREDICTIONS_FILE = "oof.parquet", "predictions.parquet"
PREPARE_STEP, GRAPHS_DIRECTORY = "work/prepare", "work/export"
STACK_STEP, TEST_PREDICTIONS_STEP = "work/stack", "work/submit/predictions.npz"
OOF_PREDICTIONS_FILE = "predictions.npz"  # in STACK_STEP
MODEL_FOLDS_FILE = "work/model_folds.json"  # the artifact keys of the folds behind `model/`


def get_initial_model_step(encoder_name: str) -> str:
    return f"work/train/{encoder_name}/start"


def get_fold_step(encoder_name: str, fold: int) -> str:
    return f"work/train/{encoder_name}/fold{fold}.safetensors"
