"""A Trainer beside a direct implementation of its formulas on transformers' own forward pass."""

import copy
import math

import numpy as np
import torch
from torch.nn.functional import cross_entropy

import tiny
from shelfrank.config.training import TrainSettings
from shelfrank.training.trainer import Trainer
from shelfrank.training.training_checkpoint import TrainingCheckpoint
from shelfrank.training.training_set import TrainingSet

ROWS = np.random.default_rng(0).permutation(20)


class TrainingCase:
    """A Trainer on demo rows, and a copy of its model for the reference implementation."""

    def __init__(self, checkpoint, frozen_layers=0, dropout=0.0, weights=None, **settings):
        adapter, self.pair_tokenizer = tiny.load_model(checkpoint)
        adapter.config.hidden_dropout_prob = adapter.config.attention_probs_dropout_prob = dropout
        self.reference = copy.deepcopy(adapter.model)
        pairs = tiny.build_test_pairs(tiny.read_demo_table().iloc[::27])
        self.tokens = self.pair_tokenizer.tokenize_pairs(pairs).to_lists()
        self.labels = torch.arange(len(pairs)) % 4
        self.training_set = TrainingSet.from_pairs(
            pairs, self.pair_tokenizer, self.labels.numpy(), weights and weights(len(pairs))
        )
        self.settings = TrainSettings(mixed_precision="fp32", **settings)
        self.trainer = Trainer(
            adapter, self.training_set, self.settings, frozen_layers, "cpu", use_cache=False
        )
        self.network = self.trainer.network

    def run_epochs(self):
        return self.trainer.run_epochs(ROWS, 0, "test", TrainingCheckpoint())

    def accumulate_gradients(self):
        self.network.train()
        accumulator = self.trainer.accumulator
        return accumulator.accumulate_gradients(accumulator.build_micro_batches(ROWS))

    def get_gradients(self):
        """Return the network's gradients under transformers' parameter names."""
        network, table = self.network, self.network.adapter.word_embeddings.weight
        table_gradient = torch.zeros_like(table)
        table_gradient[network.used_token_ids] = network.used_embeddings.grad
        return {
            name: table_gradient if weight is table else weight.grad
            for name, weight in network.model.named_parameters()
        }

    def compute_reference_logits(self, rows):
        padding_id = self.reference.config.pad_token_id
        tokens = [torch.tensor(self.tokens[row]) for row in rows]
        ids = torch.nn.utils.rnn.pad_sequence(tokens, batch_first=True, padding_value=padding_id)
        types = torch.tensor(self.pair_tokenizer.template.get_token_types(ids.numpy()))
        return self.reference(ids, attention_mask=ids != padding_id, token_type_ids=types).logits

    def compute_reference_gradients(self):
        settings, table = self.settings, self.reference.get_input_embeddings().weight

        def compute_loss(rows):
            logits = self.compute_reference_logits(rows)
            losses = cross_entropy(logits, self.labels[rows], reduction="none")
            count = math.ceil(0.85 * len(rows)) if settings.hard_samples else len(rows)
            weighted = losses * torch.tensor(self.training_set.weights[rows]).float()
            return weighted[losses.argsort(descending=True)[:count]].mean() * len(rows) / len(ROWS)

        for start in range(0, len(ROWS), settings.batch_size):
            rows = ROWS[start : start + settings.batch_size]
            compute_loss(rows).backward()
            if settings.fgm:
                [gradient] = torch.autograd.grad(compute_loss(rows), table)
                original = table.data.clone()
                table.data += settings.fgm_epsilon * gradient / gradient.norm()
                compute_loss(rows).backward()
                table.data = original
        return {name: weight.grad for name, weight in self.reference.named_parameters()}
