"""The allowed values of options, outside `config` so that `--help` and scoring need no pydantic."""

from typing import Literal

STAGES = ("prepare", "train", "export", "oof", "stack", "distil", "submit", "evaluate")
Device = Literal["auto", "cpu", "cuda"]
Detector = Literal["py3langid", "langdetect"]
Precision = Literal["int8", "fp16", "fp32"]
MixedPrecision = Literal["auto", "fp32", "fp16", "bf16"]
DEFAULT_GAINS = (1.0, 0.1, 0.01, 0.0)  # of E, S, C and I
