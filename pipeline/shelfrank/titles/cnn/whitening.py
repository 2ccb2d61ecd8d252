"""Whitening: a linear map that gives embeddings equal variance in every direction."""

import torch
from torch import Tensor, nn

from shelfrank.titles.cnn.network import TextCNN
from shelfrank.titles.cnn.word_pieces import TokenIds

MIN_SHRINKAGE = 0.01
MIN_VARIANCE = 1e-12
COVARIANCE_MOMENTUM = 0.1
MAX_SAMPLE_SIZE = 8192


def compute_whitening_matrix(covariance: Tensor, shrinkage: float) -> Tensor:
    """Return the inverse Cholesky factor, after adding `shrinkage` times the mean variance."""
    identity = torch.eye(len(covariance), device=covariance.device)
    ridge = shrinkage * covariance.diagonal().mean() + MIN_VARIANCE
    # Unlike `cholesky`, this passes NaN on to the training loop, which reports the divergence.
    factor, _ = torch.linalg.cholesky_ex(covariance + ridge * identity)
    return torch.linalg.solve_triangular(factor, identity, upper=False)


class RunningWhitening(nn.Module):
    """Centers a batch, and whitens it by the moving average of the batches' covariances."""

    covariance: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("covariance", torch.zeros(size, size))

    @torch.no_grad()
    def forward(self, embeddings: Tensor) -> Tensor:
        with torch.autocast(embeddings.device.type, enabled=False):
            centered = embeddings.float() - embeddings.float().mean(0)
            self.covariance.lerp_(centered.T @ centered / len(centered), COVARIANCE_MOMENTUM)
            return centered @ compute_whitening_matrix(self.covariance, MIN_SHRINKAGE).T


@torch.no_grad()
def whiten_projection(encoder: TextCNN, sequences: list[TokenIds]) -> None:
    """Update `encoder.projection` so that the embeddings of `sequences` are centered and white.

    The weight keeps its norm, so that learning rates keep their effect.
    """
    sample = sequences[:: 1 + len(sequences) // MAX_SAMPLE_SIZE]
    embeddings = encoder.embed_sequences(sample)
    mean = embeddings.mean(0)
    covariance = (embeddings - mean).T @ (embeddings - mean) / len(sample)
    # Few titles underestimate the small variances, so they get more shrinkage.
    matrix = compute_whitening_matrix(covariance, MIN_SHRINKAGE + len(mean) / len(sample))
    weight, bias = encoder.projection.weight, encoder.projection.bias
    matrix *= weight.norm() / (matrix @ weight).norm()
    weight.copy_(matrix @ weight)
    bias.copy_(matrix @ (bias - mean))
