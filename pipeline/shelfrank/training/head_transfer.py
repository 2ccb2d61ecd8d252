"""Replacing a checkpoint's classifier by one for the classes to train."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from shelfrank.datasets.labels import LABEL_CODES, LABEL_NAMES


@torch.no_grad()
def replace_classifier(model: Any, path: str, classes: Sequence[str], is_trained: bool) -> None:
    """Give `model` a classifier for `classes` at the submodule `path`.

    If the checkpoint's head `is_trained` and has the same labels, its rows are reordered. If it is
    a reranker's, every row is a copy of the scoring row. Otherwise the classifier is zero.
    """
    pretrained = model.get_submodule(path)
    # A decoder's classifier has no bias, and transformers would not load an added one.
    has_bias = pretrained.bias is not None
    classifier = nn.Linear(pretrained.in_features, len(classes), has_bias)
    for parameter in classifier.parameters():
        parameter.zero_()
    if is_trained and (indices := match_labels(model.config.id2label, classes)):
        classifier.load_state_dict({n: v[indices] for n, v in pretrained.state_dict().items()})
    elif is_trained and pretrained.out_features == 1:
        classifier.weight[:] = pretrained.weight
    model.set_submodule(path, classifier)
    model.config.id2label = dict(enumerate(classes))
    model.config.label2id = {name: index for index, name in enumerate(classes)}


def match_labels(id2label: Mapping[int, str], classes: Sequence[str]) -> list[int] | None:
    """Return the checkpoint's index of each class, or None if the two label sets differ.

    Letter case is ignored, and E, S, C and I stand for the relevance labels.
    """
    aliases = {code.casefold(): name for code, name in zip(LABEL_CODES, LABEL_NAMES, strict=True)}

    def normalize_label(label: str) -> str:
        name = str(label).strip().casefold()
        return aliases.get(name, name) if tuple(classes) == LABEL_NAMES else name

    indices = {normalize_label(label): index for index, label in id2label.items()}
    names = list(map(normalize_label, classes))
    if len(indices) != len(id2label) or sorted(indices) != sorted(names):
        return None
    return [indices[name] for name in names]


def is_transferred_classifier(weight: Tensor) -> bool:
    """Return whether `replace_classifier` kept the checkpoint's rows. Other rows are all equal."""
    return bool((weight != weight[0]).any())
