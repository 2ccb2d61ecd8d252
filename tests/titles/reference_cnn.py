"""A reference Text CNN with padded batches and Conv1d. The benchmarks time it too."""

import torch
from torch import nn


class ReferenceCNN(nn.Module):
    def __init__(self, network):
        """Copy the weights of the `TextCNN` `network`."""
        super().__init__()
        self.embeddings = nn.Embedding.from_pretrained(
            network.embeddings.weight.detach().clone(), freeze=False, padding_idx=0
        )
        self.convolutions = nn.ModuleList()
        layers = zip(network.kernel_sizes, network.kernels, network.bias, strict=True)
        for kernel_size, kernel, bias in layers:
            convolution = nn.Conv1d(kernel.in_features, network.filter_count, kernel_size)
            weight = kernel.weight.detach().view(kernel_size, network.filter_count, -1)
            convolution.load_state_dict({"weight": weight.permute(1, 2, 0), "bias": bias})
            self.convolutions.append(convolution)
        self.projection = nn.Linear(network.projection.in_features, network.projection.out_features)
        self.projection.load_state_dict(network.projection.state_dict())

    def forward(self, sequences, dropout_probability=0.0):
        lengths = torch.tensor([len(sequence) for sequence in sequences])
        token_ids = nn.utils.rnn.pad_sequence([torch.tensor(s) for s in sequences], True)
        is_token = torch.arange(token_ids.shape[1]) < lengths[:, None]
        embedded, pooled = self.embeddings(token_ids).mT, []
        for convolution in self.convolutions:
            padded = nn.functional.pad(embedded, (0, convolution.kernel_size[0] - 1))
            pooled.append((convolution(padded).relu() * is_token[:, None]).max(dim=2).values)
        return self.projection(nn.functional.dropout(torch.cat(pooled, 1), dropout_probability))
