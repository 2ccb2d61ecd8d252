"""Settings for the stacker."""

from pathlib import Path
from typing import Any

from pydantic import Field

from shelfrank.config.base import SettingsSection
from shelfrank.core.errors import SettingsError
from shelfrank.core.types import Detector


class StackSettings(SettingsSection):
    enabled: bool = True
    """False takes every output from the mean of the encoders' probabilities."""
    per_query: bool = True
    """Whether features compare a pair with its query's other candidates."""
    language: Detector = "py3langid"
    """The language detector. `langdetect` is the slower reference."""
    learning_rate: float = Field(default=0.03, gt=0)
    """LightGBM's shrinkage."""
    max_rounds: int = Field(default=500, ge=1)
    """Upper limit on boosting rounds; cross-validation selects the number."""
    max_rows: int = Field(default=200_000, ge=1)
    """With more training rows, the stacker is fitted on a sample of the queries."""
    leaves: int = Field(default=7, ge=2)
    """Maximum number of leaves per tree."""
    min_leaf_rows: int = Field(default=80, ge=1)
    """Minimum number of rows in a leaf."""
    rare_class_budget: float = Field(default=0, ge=0, le=1)
    """With stacking: out-of-fold micro-F1 to trade for predicting rare classes more often. It
    changes the predicted label only, not the probabilities."""
    untuned_fallback: bool = False
    """Rank by the untuned reranker unless training beats it out of fold. The model then has
    one more encoder to run."""
    external: list[str] = Field(default=[])
    """Files with another model's out-of-fold and test probabilities, or other runs' directories."""

    def get_external_paths(self) -> dict[str, Path]:
        """Return the paths in `external` by model name: the file name up to its first dot."""
        paths = {Path(text).resolve().name.partition(".")[0]: Path(text) for text in self.external}
        if len(paths) < len(self.external):
            raise SettingsError(f"stack.external: expected distinct names, got {self.external}")
        return paths

    def get_cache_fields(self, row_count: int) -> dict[str, Any]:
        """Return the fields that fitting on `row_count` rows reads, for a cache key."""
        if not self.enabled:
            return self.get_cache_values("enabled")
        return self.get_cache_values(
            "enabled",
            "per_query",
            "language",
            "learning_rate",
            "max_rounds",
            "leaves",
            "min_leaf_rows",
            "rare_class_budget",
            *(["max_rows"] if row_count > self.max_rows else []),
        )
