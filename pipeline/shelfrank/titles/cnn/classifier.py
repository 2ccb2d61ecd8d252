"""The Text CNN with a linear layer on its unit-length embeddings, for supervised training."""

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from shelfrank.titles.cnn.network import TextCNN, drop_tokens
from shelfrank.titles.cnn.word_pieces import TokenIds
from shelfrank.titles.linear_head import ABSENT_CLASS_BIAS
from shelfrank.titles.settings import CnnSettings
from shelfrank.training.loop import TrainingTask

INITIAL_LOGIT_SCALE = 14.0
# Of the linear layer and the token embeddings. A rare token gets only a few updates.
HEAD_LEARNING_RATE = 1e-2


class CnnClassifier(nn.Module):
    """Its input is an array of indices into `sequences`, which start with the training rows.

    The linear layer starts as a nearest-centroid classifier of the training rows' `labels`. A
    random one would send noise into a pretrained encoder, and learn a rare class slowly.
    """

    labels: Tensor
    training_bias: Tensor

    def __init__(
        self,
        encoder: TextCNN,
        sequences: list[TokenIds],
        labels: Tensor,
        class_count: int,
        settings: CnnSettings,
    ) -> None:
        super().__init__()
        self.encoder, self.sequences, self.settings = encoder, sequences, settings
        embeddings = normalize(encoder.embed_sequences(sequences[: len(labels)])).cpu()
        sums = torch.zeros(class_count, embeddings.shape[1]).index_add_(0, labels, embeddings)
        class_counts = torch.bincount(labels, minlength=class_count)
        log_priors = class_counts.clamp(1).log()
        self.register_buffer("labels", labels)
        # Logit adjustment: with more than two classes the prior is added only in training, because
        # macro-F1 weights all classes equally.
        self.register_buffer("training_bias", log_priors * (class_count > 2))
        bias = torch.where(class_counts > 0, log_priors - self.training_bias, ABSENT_CLASS_BIAS)
        self.head = nn.Linear(embeddings.shape[1], class_count)
        self.head.load_state_dict({"weight": INITIAL_LOGIT_SCALE * normalize(sums), "bias": bias})

    def forward(self, indices: np.ndarray) -> Tensor:
        sequences = [self.sequences[index] for index in indices]
        sequences = drop_tokens(sequences, self.settings.token_dropout * self.training)
        batch = self.encoder.build_batch(sequences)
        embeddings = self.encoder(batch, self.settings.dropout * self.training)
        return self.head(normalize(embeddings.float())).float()

    def build_training_task(self, accelerator: Accelerator) -> TrainingTask:
        def accumulate_gradients(indices: np.ndarray) -> float:
            with accelerator.autocast():
                loss = cross_entropy(self(indices) + self.training_bias, self.labels[indices])
            accelerator.backward(loss)
            return loss.item()

        head_parameters = [*self.head.parameters(), *self.encoder.embeddings.parameters()]
        return TrainingTask(self, list(self.parameters()), accumulate_gradients, head_parameters)
