"""RoBERTa and XLM-R: BERT's layers, with position ids that start after the padding id."""

from typing import Any

from shelfrank.architectures.post_norm import PostNormAdapter


class RobertaAdapter(PostNormAdapter):
    pooler_path = "classifier.dense"
    classifier_path = "classifier.out_proj"

    @classmethod
    def get_position_offset(cls, config: Any) -> int:
        return config.pad_token_id + 1
