"""Tiny random models with real tokenizer classes and config values."""

import math
from collections import Counter

import pandas as pd
import torch
import transformers
from safetensors.numpy import load_file

from shelfrank.config.base import BUNDLED_DIRECTORY
from shelfrank.config.training import EncoderSettings
from shelfrank.datasets.pairs import build_pairs
from shelfrank.tables.columns import Table
from shelfrank.training.checkpoints import load_pair_tokenizer, load_pretrained

DEMO = BUNDLED_DIRECTORY / "inputs" / "demo" / "pairs.csv"
# The post-norm families. ModernBERT's variants are in MODERNBERT_VARIANTS.
ARCHITECTURES = ("xlm-roberta", "bert", "deberta-v2")
DEBERTA_V3 = {
    "relative_attention": True,
    "position_buckets": 256,
    "norm_rel_ebd": "layer_norm",
    "share_att_key": True,
    "pos_att_type": ["p2c", "c2p"],
    "position_biased_input": False,
    "type_vocab_size": 0,
    "layer_norm_eps": 1e-7,
}
XLM_R = {"max_position_embeddings": 514, "type_vocab_size": 1, "layer_norm_eps": 1e-5}
MODERNBERT = {"local_attention": 16, "cls_token_id": 2, "sep_token_id": 3}
# Of three layers the last is local, and of four it is global.
MODERNBERT_VARIANTS = {
    "cls": {"classifier_pooling": "cls", "initializer_range": 0.25},
    "mean with biases": {
        "classifier_pooling": "mean",
        "classifier_activation": "silu",
        **dict.fromkeys(["attention_bias", "mlp_bias", "norm_bias", "classifier_bias"], True),
    },
    "head size 64": {
        "hidden_size": 128,
        "num_attention_heads": 2,
        "num_hidden_layers": 4,
        "initializer_range": 0.1,
    },
}
# The tokenizer and the config values of model types that have no fast path.
GENERIC_ARCHITECTURES = {
    "distilbert": ("bert", {"hidden_dim": 64}),
    "electra": ("bert", {"embedding_size": 16}),
    "gpt2": ("gpt2", {}),
    "llama": ("gpt2", {"num_key_value_heads": 2, "pad_token_id": 94}),
    "albert": ("bert", {"embedding_size": 16}),
    "fnet": ("bert", {}),
    "xlnet": ("bert", {"d_head": 8, "d_inner": 64}),
    "bart": ("xlm-roberta", {"decoder_layers": 1, "encoder_ffn_dim": 64, "decoder_ffn_dim": 64}),
}


def read_demo_table():
    return pd.read_csv(DEMO, keep_default_na=False)


def build_test_pairs(frame):
    return build_pairs(Table(pd.DataFrame(frame), "test"), allow_empty_products=True)


def load_fold_weights(run_directory):
    return [
        load_file(path) for path in sorted(run_directory.glob("work/train/*/fold*.safetensors"))
    ]


def create_tokenizer(architecture):
    text = DEMO.read_text(encoding="utf-8") + " book abcdefghijklmnopqrstuvwxyz 0123456789 B<>/[]"
    words = Counter(text.replace(",", " ").split())
    letters = sorted(set("".join(words)))
    frequent_words = [word for word, count in words.items() if count > 3 or word == "book"]
    if architecture in ("bert", "modernbert"):
        pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *frequent_words]
        pieces = dict.fromkeys(pieces + [f"##{letter}" for letter in letters])
        vocab = {piece: index for index, piece in enumerate(pieces)}
        return transformers.BertTokenizer(vocab=vocab, do_lower_case=False)
    if architecture == "gpt2":
        return transformers.GPT2Tokenizer().train_new_from_iterator(
            [text], 600, show_progress=False
        )
    pieces = [("▁" + word, -math.log(50)) for word in frequent_words]
    pieces += [(letter, -10.0) for letter in ["▁", *letters]]
    if architecture == "xlm-roberta":
        special_tokens = [(token, 0.0) for token in ("<s>", "<pad>", "</s>", "<unk>", "<mask>")]
        return transformers.XLMRobertaTokenizer(vocab=special_tokens + pieces)
    special_tokens = [(token, 0.0) for token in ("[PAD]", "[CLS]", "[SEP]", "[UNK]", "[MASK]")]
    return transformers.DebertaV2Tokenizer(vocab=special_tokens + pieces)


def save_checkpoint(directory, architecture, **config_overrides):
    tokenizer_name, generic_values = GENERIC_ARCHITECTURES.get(architecture, (architecture, {}))
    tokenizer = create_tokenizer(tokenizer_name)
    values = {
        "vocab_size": len(tokenizer),
        "pad_token_id": tokenizer.pad_token_id,
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_attention_heads": 4,
        "num_hidden_layers": 3,
        "initializer_range": 0.12,  # large enough for attention and positions to affect the logits
        "num_labels": 1,
    }
    if architecture not in ARCHITECTURES:
        values |= {"bos_token_id": tokenizer.bos_token_id, "eos_token_id": tokenizer.eos_token_id}
    family_values = {"xlm-roberta": XLM_R, "deberta-v2": DEBERTA_V3, "modernbert": MODERNBERT}
    values |= family_values.get(architecture, generic_values) | config_overrides
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(architecture, **values)
    model = transformers.AutoModelForSequenceClassification.from_config(config)
    with torch.no_grad():  # an omitted bias of 0 or LayerNorm weight of 1 would be undetectable
        for weight in model.parameters():
            if weight.ndim == 1:
                weight += 0.1 * torch.randn_like(weight)
    model.save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return directory


def load_model(checkpoint, max_length=128, use_ids=True):
    """Return the adapter of a four-class model with a random classifier, and its tokenizer."""
    settings = EncoderSettings(checkpoint=str(checkpoint), max_length=max_length)
    adapter = load_pretrained(str(checkpoint), seed=0)
    with torch.no_grad():
        adapter.classifier.weight.normal_(std=1.5 / math.sqrt(adapter.classifier.in_features))
    return adapter, load_pair_tokenizer(settings, use_ids)
