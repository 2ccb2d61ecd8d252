"""The locale and the detected languages, as categorical features."""

from shelfrank.stacking.features.base import Columns, FeatureContext, FeatureGroup


def compute_categorical_features(context: FeatureContext) -> Columns:
    query_languages, title_languages = context.text.languages
    return {
        "locale": context.text.pairs["locale"].to_numpy(),
        "query_language": query_languages,
        "product_language": title_languages,
    }


GROUP = FeatureGroup(
    "Locale and languages",
    {
        "locale": "The pair's locale.",
        "query_language": "The detected language of the query; empty if it has no letters.",
        "product_language": "The detected language of the title; empty if it has no letters.",
    },
    compute_categorical_features,
    is_categorical=True,
)
