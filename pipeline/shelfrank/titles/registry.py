"""The registry of title models. To add a model, add an entry here and a module in `models/`.

The command line imports this module for `--help`, so it must not import numpy or pydantic.
"""

from dataclasses import dataclass
from typing import Literal

from shelfrank.core.errors import SettingsError, format_sample_values

NETWORK_LIBRARIES = ("torch", "transformers", "accelerate", "onnx", "onnxruntime")
NETWORK_SETTINGS = ("device", "mixed_precision", "save_every")
CNN_EXPORT_SETTINGS = ("export.precision", "export.parity_rows")
CNN_ARCHITECTURE_SETTINGS = (
    "cnn.vocabulary",
    "cnn.piece_dimensions",
    "cnn.kernels",
    "cnn.filters",
    "cnn.dimensions",
)
CNN_TRAINING_SETTINGS = (
    "cnn.dropout",
    "cnn.token_dropout",
    "cnn.learning_rate",
    "cnn.weight_decay",
    "cnn.epochs",
    "cnn.patience",
    "cnn.batch_size",
    "cnn.validation_rows",
    *CNN_EXPORT_SETTINGS,
    *NETWORK_SETTINGS,
)
PRETRAINING_SETTINGS = ("byol", *CNN_ARCHITECTURE_SETTINGS, *CNN_EXPORT_SETTINGS, *NETWORK_SETTINGS)


@dataclass(frozen=True)
class ModelSpec:
    """What a title model needs and provides.

    Attributes:
        name: The user-facing name. With underscores for hyphens, also the module's name.
        version: Part of the cache key. Raise it when `fit`, or a shared step that `fit` builds,
            changes its result.
        settings: The keys or sections that `fit` reads. They are part of the cache key, and an
            override of another model's setting is refused.
        libraries: The modules that training imports, in addition to scikit-learn.
        sessions: Whether `fit` reads browsing sessions. With "corpus" they are optional, and only
            their titles are read.
        needs_encoder: Starts from a BYOL encoder: a given one, or one pretrained on the sessions.
        needs_checkpoint: Starts from the transformer `bert.checkpoint`.
        reads_metadata: Reads the columns `prod2vec.metadata` of the sessions' products.
        has_embeddings: `load` returns a `LinearHead`, so the model supports `embed`.
        can_refit: The module has `refit`, which trains on the validation rows too.
        has_native_state: The loaded classifier holds a C++ object that cannot be pickled.
    """

    name: str
    version: int = 1
    settings: tuple[str, ...] = ()
    libraries: tuple[str, ...] = ()
    sessions: Literal["unused", "corpus", "optional", "required"] = "unused"
    needs_encoder: bool = False
    needs_checkpoint: bool = False
    reads_metadata: bool = False
    has_embeddings: bool = False
    can_refit: bool = False
    has_native_state: bool = False

    def list_settings(self, has_encoder: bool) -> tuple[str, ...]:
        """Return `settings`, plus those of pretraining if the model has to pretrain its encoder."""
        must_pretrain = self.needs_encoder and not has_encoder
        return self.settings + (PRETRAINING_SETTINGS if must_pretrain else ())

    def reads_sessions(self, has_encoder: bool) -> bool:
        return self.sessions != "unused" or (self.needs_encoder and not has_encoder)

    def find_missing_input(self, has_sessions: bool, has_encoder: bool) -> str | None:
        """Return the name of a required input that is absent, or None."""
        if self.sessions == "required" and not has_sessions:
            return "`sessions`"
        if self.needs_encoder and not (has_sessions or has_encoder):
            return "`sessions` or `encoder`"
        return None


MODEL_SPECS = (
    ModelSpec("bow", version=2),
    ModelSpec(
        "fasttext",
        version=2,
        settings=("fasttext.autotune_seconds",),
        libraries=("fasttext",),
        has_native_state=True,
    ),
    ModelSpec(
        "fasttext-embeddings",
        version=2,
        settings=("fasttext.dimensions", "fasttext.epochs"),
        libraries=("fasttext",),
        sessions="corpus",
        has_embeddings=True,
        has_native_state=True,
    ),
    ModelSpec(
        "prod2vec",
        version=2,
        settings=("prod2vec",),
        libraries=("fasttext",),
        sessions="required",
        reads_metadata=True,
        has_embeddings=True,
    ),
    ModelSpec(
        "bert",
        settings=("bert", "export", *NETWORK_SETTINGS),
        libraries=NETWORK_LIBRARIES,
        needs_checkpoint=True,
        has_native_state=True,
    ),
    ModelSpec(
        "cnn",
        version=2,
        settings=(*CNN_ARCHITECTURE_SETTINGS, *CNN_TRAINING_SETTINGS),
        libraries=NETWORK_LIBRARIES,
        sessions="corpus",
        has_embeddings=True,
        has_native_state=True,
    ),
    ModelSpec(
        "byol-linear",
        version=2,
        settings=CNN_EXPORT_SETTINGS,
        libraries=NETWORK_LIBRARIES,
        needs_encoder=True,
        has_embeddings=True,
        has_native_state=True,
    ),
    ModelSpec(
        "byol",
        version=2,
        settings=CNN_TRAINING_SETTINGS,
        libraries=NETWORK_LIBRARIES,
        needs_encoder=True,
        has_embeddings=True,
        has_native_state=True,
    ),
    ModelSpec("svm", version=2, can_refit=True),
    ModelSpec("blend", version=2, sessions="optional", can_refit=True),
)
MODEL_NAMES = tuple(spec.name for spec in MODEL_SPECS)
DEFAULT_MODEL = "blend"
DEFAULT_PRECISION = 0.95  # of the accepted predictions


def get_model_spec(name: str) -> ModelSpec:
    """Return the registry entry `name`, or raise SettingsError."""
    if name not in MODEL_NAMES:
        raise SettingsError(
            f"unknown model {format_sample_values([name])}; expected {', '.join(MODEL_NAMES)}"
        )
    return MODEL_SPECS[MODEL_NAMES.index(name)]
