"""BERT: absolute positions, token types and a tanh pooler."""

from shelfrank.architectures.post_norm import PostNormAdapter


class BertAdapter(PostNormAdapter):
    pooler_path = "bert.pooler.dense"
    classifier_path = "classifier"
