"""Settings for encoders, their training and their export."""

from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, PositiveInt, StringConstraints

from shelfrank.config.base import SettingsSection
from shelfrank.core.types import MixedPrecision

Locale = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True)]
DEFAULT_MAX_LENGTH = 128


class StudentSettings(SettingsSection):
    checkpoint: str
    """Hub name or local directory of a model that transformers loads as a sequence classifier.
    `auto` selects a small reranker by the language and the size of the data."""
    layers: PositiveInt | Annotated[list[NonNegativeInt], Field(min_length=1)] | None = None
    """Layers to use: a count (middle layers are dropped) or zero-based indices. Null uses all."""
    max_length: Annotated[int, Field(ge=32, le=512)] | Literal["auto"] = DEFAULT_MAX_LENGTH
    """Maximum sequence length in tokens, including special tokens. `auto` is 128 for up to 25,000
    training rows, and 64 for more."""
    frozen_layers: int = Field(default=0, ge=0)
    """Number of lower layers that are frozen with the embeddings. A fast path caches them."""

    @property
    def token_limit(self) -> int:
        """`max_length` as a number. A run resolves `auto` before it reads this."""
        return DEFAULT_MAX_LENGTH if self.max_length == "auto" else self.max_length


class EncoderSettings(StudentSettings):
    data_language: Literal["any", "english", "other"] = "any"
    """Use this encoder only if the data as a whole is in English, or only if it is not."""
    scoring_length: int | None = Field(default=None, ge=16)
    """A token limit for scoring, if it is lower than `max_length`."""
    locales: list[Locale] | None = Field(default=None, min_length=1)
    """Locales whose pairs this encoder is trained on and scores. Null means all."""
    average_folds: bool = False
    """Save one model: the folds' mean weights, with the classifier fitted to their mean logits."""


class TrainSettings(SettingsSection):
    epochs: int = Field(default=2, ge=1)
    """Number of passes over each fold's training rows."""
    batch_size: int = Field(default=32, ge=1)
    """Pairs per mini-batch, the unit of hard-sample selection and of the FGM norm."""
    accumulation: int = Field(default=1, ge=1)
    """Mini-batches per optimizer step, in total over all processes."""
    learning_rate: float = Field(default=5e-5, gt=0)
    """Peak AdamW learning rate of the encoder."""
    head_learning_rate: float = Field(default=1e-4, gt=0)
    """Peak AdamW learning rate of the classification head."""
    warmup: float = Field(default=0.1, ge=0, lt=1)
    """Fraction of the steps with a rising learning rate, which then decays linearly to zero."""
    weight_decay: float = Field(default=0.01, ge=0)
    """AdamW weight decay coefficient, applied to the weights of linear layers."""
    max_grad_norm: float = Field(default=1.0, gt=0)
    """Maximum L2 norm of an optimizer step's gradient; a larger gradient is clipped."""
    mixed_precision: MixedPrecision = "auto"
    """`auto` selects bf16 if the hardware supports it, else fp16 on a GPU and fp32 on a CPU."""
    class_balance: float = Field(default=0, ge=0, le=1)
    """Weights each class by its frequency to the power of minus this. Probabilities stay
    calibrated."""
    fgm: bool = False
    """Enable adversarial training of the word embeddings (fast gradient method)."""
    fgm_epsilon: float = Field(default=1.0, gt=0)
    """L2 norm of a mini-batch's perturbation of the word embeddings. Read only with `fgm`."""
    rdrop: bool = False
    """Enable R-Drop: two dropout passes per pair, with a symmetric KL divergence penalty."""
    rdrop_weight: float = Field(default=1.0, gt=0)
    """Weight of the KL divergence relative to the cross-entropy. Read only with `rdrop`."""
    hard_samples: bool = False
    """Backpropagate only the highest losses of each mini-batch."""
    hard_share: float = Field(default=0.85, gt=0, le=1)
    """Fraction of each mini-batch's pairs to backpropagate. Read only with `hard_samples`."""
    listwise_weight: float = Field(default=0, ge=0)
    """Weight of a ranking loss over the pairs of each query, relative to the cross-entropy."""
    list_size: int = Field(default=8, ge=2)
    """Pairs of one query that are drawn together. Read only with `listwise_weight`."""
    unrelated_share: float = Field(default=0, ge=0, le=1)
    """Random, unrelated products to add as Irrelevant pairs, as a fraction of the judged pairs."""

    def get_cache_fields(self) -> dict[str, Any]:
        """Return the fields that determine the trained weights."""
        names = ["epochs", "batch_size", "accumulation", "learning_rate", "head_learning_rate"]
        names += ["warmup", "weight_decay", "max_grad_norm", "mixed_precision"]
        if self.class_balance:
            names += ["class_balance"]
        if self.fgm:
            names += ["fgm", "fgm_epsilon"]
        if self.rdrop:
            names += ["rdrop", "rdrop_weight"]
        if self.hard_samples:
            names += ["hard_samples", "hard_share"]
        if self.listwise_weight:
            names += ["listwise_weight", "list_size"]
        if self.unrelated_share:
            names += ["unrelated_share"]
        return self.get_cache_values(*names)


class SelectSettings(SettingsSection):
    lengths: list[Annotated[int, Field(ge=16)]] = Field(default=[])
    """Token limits to try with each encoder. If set, the model keeps one encoder and one limit."""
    max_ndcg_loss: float = Field(default=0.005, ge=0)
    """The cheapest combination within this much out-of-fold nDCG@10 of the best one is kept."""


class ExportSettings(SettingsSection):
    precision: Literal["auto", "int8", "fp16", "fp32"] = "auto"
    """Precision to try before fp32. `auto` selects fp16 on a GPU and int8 on a CPU."""
    calibration_rows: int = Field(default=128, ge=1)
    """Number of training rows that calibrate the int8 scales, in addition to synthetic text."""
    parity_rows: int = Field(default=96, ge=1)
    """Number of training rows in each fold's parity check, in addition to synthetic text."""
    max_mean_error: float = Field(default=0.01, ge=0)
    """Limit on the mean absolute error of the probabilities, for int8 and fp16."""
    max_error: float = Field(default=0.15, ge=0)
    """Limit on the largest absolute error of a probability, for int8 and fp16."""
    min_agreement: float = Field(default=0.99, ge=0, le=1)
    """Minimum fraction of unchanged labels for int8 and fp16, tested at 5% significance."""

    def get_cache_fields(self) -> dict[str, Any]:
        """Return the fields that determine the exported graphs.

        `precision` is omitted because its effect depends on the device: a cache key must also
        contain the result of `list_export_targets`.
        """
        names = ["parity_rows"]
        if self.precision in ("auto", "int8"):
            names += ["calibration_rows"]
        if self.precision != "fp32":
            names += ["max_mean_error", "max_error", "min_agreement"]
        return self.get_cache_values(*names)
