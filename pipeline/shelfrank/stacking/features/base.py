"""The declaration of a feature group, and the inputs that it computes from."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from shelfrank.datasets.predictions import average_encoders
from shelfrank.stacking.pair_text import PairText

type Columns = dict[str, np.ndarray]

ENCODER_PLACEHOLDER = "{encoder}"


@dataclass(frozen=True, eq=False)
class FeatureGroup:
    """Features that are computed together.

    A pair's values must be bit-identical for any row order and any other lists in the context.

    Attributes:
        name: The group's heading in the documentation.
        definitions: Feature name -> one-line definition, in matrix order. Saved models refer to
            features by name, so a released name must keep its values. Names that contain
            `ENCODER_PLACEHOLDER` exist once per encoder, if there are several encoders.
        compute: Returns one value per pair for each feature; NaN is a missing value.
        depends_on_list: Whether `compute` reads `group_ids`. `stack.per_query=false` omits these.
        is_categorical: Whether the values are strings, which the model encodes as categories.
    """

    name: str
    definitions: dict[str, str]
    compute: Callable[[FeatureContext], Columns]
    depends_on_list: bool = False
    is_categorical: bool = False

    def list_feature_names(self, encoder_names: Iterable[str]) -> list[str]:
        """Return the names of the group's features for a model with `encoder_names`."""
        encoders = sorted(encoder_names)
        templates = [name for name in self.definitions if ENCODER_PLACEHOLDER in name]
        return [name for name in self.definitions if name not in templates] + [
            template.replace(ENCODER_PLACEHOLDER, encoder)
            for encoder in (encoders if len(encoders) > 1 else ())
            for template in templates
        ]


@dataclass(eq=False)
class FeatureContext:
    """A chunk of pairs that contains every row of its lists.

    Attributes:
        text: The pairs and their analyzed text.
        encoder_probabilities: Encoder name -> [pairs, 4]; NaN where it does not cover a pair.
        group_ids: Each pair's list. Any integers are accepted, and renumbered densely from 0.
    """

    text: PairText
    encoder_probabilities: dict[str, np.ndarray]
    group_ids: np.ndarray
    _pair_columns: dict[FeatureGroup, Columns] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.group_ids = np.unique(self.group_ids, return_inverse=True)[1]

    @cached_property
    def encoder_mean(self) -> np.ndarray:
        return average_encoders(self.encoder_probabilities)

    @cached_property
    def list_sizes(self) -> np.ndarray:
        """The number of pairs in each pair's list."""
        return np.bincount(self.group_ids)[self.group_ids]

    def with_group_ids(self, group_ids: np.ndarray) -> Self:
        """Return the same pairs in other lists, sharing the features that depend on no list."""
        return replace(self, group_ids=group_ids)

    def compute_features(self, *groups: FeatureGroup) -> Columns:
        """Return the columns of `groups`. A group that depends on no list is computed once."""
        columns: Columns = {}
        for group in groups:
            if group.depends_on_list:
                columns |= group.compute(self)
                continue
            if group not in self._pair_columns:
                self._pair_columns[group] = group.compute(self)
            columns |= self._pair_columns[group]
        return columns
