"""The README of an export for transformers."""

from shelfrank.storage.schemas.text_layout import TextLayoutRecord
from shelfrank.tables.columns import PRODUCT_TEXT_COLUMNS

ONE_SCORE_DIRECTORY, ONNX_FILE = "one_score", "onnx/model.onnx"
TEMPLATE = """\
---
library_name: sentence-transformers
pipeline_tag: text-ranking
---

# The encoder `{encoder_name}` of a Shelfrank run

| Path | Output | For |
|---|---|---|
| `.` | Logits of exact, substitute, complement and irrelevant | sentence-transformers; \
`encoders.NAME.checkpoint` of a new run |
| `{one_score}` | One logit, fitted to the expected gain | sentence-transformers' `rank`; TEI |
| `{one_score}/{onnx_file}` | The same as `logits` [batch, 1], from int64 {input_names} | Vespa; \
TEI on a CPU |

{notes}

## Input text

```python
import shelfrank
from sentence_transformers import CrossEncoder

texts = shelfrank.format_pairs(directory, pairs)  # the rows that RelevanceModel.predict takes
scores = CrossEncoder(directory).predict(texts, apply_softmax=True) @ {gains}
```

Without Shelfrank, pass the query as the first text. For the second, join the non-empty fields
{fields}, in this order, with `{separator!r}`.
Truncate the pair to {max_length} tokens. `format_pairs` also does the following:

- It removes HTML markup, decodes entities and collapses whitespace.
- It cuts the query to {query_limit} tokens, and the brand and the color to {short_limit} each.
{id_rule}"""
ID_RULE = """\
- If `product_id` is an ASIN or an ISBN, its first six characters are the first field, after
  `book ` if it starts with a digit below 8.
"""


def format_model_card(
    encoder_name: str,
    layout: TextLayoutRecord,
    input_names: list[str],
    token_limits: tuple[int, int],
    notes: list[str],
) -> str:
    """Return the card. `token_limits` are those of the query and of a short field."""
    return TEMPLATE.format(
        encoder_name=encoder_name,
        one_score=ONE_SCORE_DIRECTORY,
        onnx_file=ONNX_FILE,
        input_names=", ".join(f"`{name}`" for name in input_names),
        notes="\n\n".join(notes),
        gains=layout.gains,
        fields=", ".join(f"`{name}`" for name in PRODUCT_TEXT_COLUMNS),
        separator=layout.separator,
        max_length=layout.max_length,
        query_limit=token_limits[0],
        short_limit=token_limits[1],
        id_rule=ID_RULE if layout.use_ids else "",
    )
