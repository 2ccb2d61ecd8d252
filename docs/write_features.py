"""Generate features.md from the feature registry. A test checks that the page is current."""

from pathlib import Path

from shelfrank.stacking import document_frequencies, phrases, term_vectors, training_set
from shelfrank.stacking.features.base import FeatureGroup
from shelfrank.stacking.features.registry import FEATURE_GROUPS
from shelfrank.stacking.features.user_columns import create_column_groups

PAGE_PATH = Path(__file__).with_name("features.md")
TAIL_WORDS = ", ".join(f"`{word}`" for word in phrases.TAIL_WORDS)
INTRODUCTION = f"""# Stacker features

The stacker adjusts the mean of the encoders' probabilities with LightGBM trees and a linear model
over the features below. Their names are the keys of `feature_importance` in `metrics.json`.
`python docs/write_features.py` generates this page from the registry.

A pair's features depend only on its own list, and not on the row order. A fraction with an empty
denominator is missing (NaN), unless its definition says "or 0". So is a mean over the other pairs of a
single-product list. List statistics count a missing value as 0, and none changes when every row of the
list is repeated.

## Terminology

| Name | Definition |
|---|---|
| List | The pairs of one query in one call. |
| Normalized text | Text without case, character width or Latin accents. All matching uses it. |
| Term | A word or a number. In Japanese, a kanji or two adjacent characters. A text's terms are a set. |
| Stem | A word without a final `s`. |
| Match | The title has the term. A word of four or more letters also matches if its stem occurs in the title with separators removed. |
| Head | The text before the first of {TAIL_WORDS}. |
| Head word | The stem of the head's last word of at least three letters. |
| Quantity | A number, and up to two following letters as its unit. |
| IDF | `log((N + 1) / (n + 0.5))`, where `n` of `N` distinct training titles have the term. Counts are stored for {document_frequencies.MAX_TERMS:,} terms from up to {document_frequencies.MAX_TITLES:,} titles. |
| Embedding | The L2-normalized sum of a text's centered term vectors. The vectors are a {term_vectors.DIMENSION}-dimensional SVD of the positive pointwise mutual information of terms in training titles. |
| Category | One of a feature's {training_set.MAX_CATEGORIES} training values that occur in the most lists, and in at least {training_set.MIN_CATEGORY_QUERIES}; any other value is missing. Only the trees use categories. |

A training row's IDF and embeddings come from the other folds' titles. `{{encoder}}` stands for an
encoder's name; those features exist only in a model with several encoders. The locale and language
features are omitted for data with one locale and one language. `{{column}}` stands for one of
[your own columns](data.md#features); a feature of an empty cell is missing.
"""  # noqa: E501
EXTENSION_GUIDE = """## Adding a group

1. Add a module to `pipeline/shelfrank/stacking/features/` that defines `GROUP`:

   ```python
   from shelfrank.stacking.features.base import Columns, FeatureContext, FeatureGroup


   def compute_title_length(context: FeatureContext) -> Columns:
       return {"title_length": context.text.pairs["product_title"].str.len().to_numpy()}


   GROUP = FeatureGroup(
       "Title length", {"title_length": "Number of characters in the title."}, compute_title_length
   )
   ```

   Set `depends_on_list=True` if it reads `context.group_ids`, and `is_categorical=True` if its
   values are strings. `context.text` caches normalized text, terms, languages and embeddings.
2. Append it to `FEATURE_GROUPS` in `registry.py`.
3. Regenerate this page, and increment the version of the stacking step so that cached stackers are refitted.

A saved model lists its features by name, and scoring computes only their groups. A new group therefore
changes no saved model. To change what a released feature computes, give it a new name.
"""  # noqa: E501


def render_group(group: FeatureGroup) -> str:
    lines = [f"## {group.name}", ""]
    if group.depends_on_list:
        lines += ["These depend on the list; `stack.per_query=false` omits them.", ""]
    if group.is_categorical:
        lines += ["These are categories.", ""]
    lines += ["| Feature | Definition |", "|---|---|"]
    lines += [f"| `{name}` | {definition} |" for name, definition in group.definitions.items()]
    return "\n".join(lines) + "\n"


def render_page() -> str:
    groups = [*FEATURE_GROUPS]
    for kind in ("numeric", "categorical"):
        groups += create_column_groups("{column}", kind)
    return "\n".join([INTRODUCTION, *map(render_group, groups), EXTENSION_GUIDE])


if __name__ == "__main__":
    PAGE_PATH.write_text(render_page(), encoding="utf-8")
