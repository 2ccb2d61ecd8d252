"""Baseline title classifiers, built directly on scikit-learn and fastText.

Usage: python titles_baselines.py svm|fasttext FILE LABEL
"""

import json
import os
import re
import sys
import tempfile
import time

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import average_precision_score, f1_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC


def train_svm(titles, labels):
    vectorizer = TfidfVectorizer(
        analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True, strip_accents="unicode", min_df=2
    )
    model = make_pipeline(vectorizer, LinearSVC(random_state=0)).fit(titles, labels)
    return lambda test_titles: (model.predict(test_titles), model.decision_function(test_titles))


def train_fasttext(titles, labels):
    import fasttext

    def normalize_title(title):
        return " ".join(re.findall(r"\w+", title.lower()))

    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        order = np.random.default_rng(0).permutation(len(titles))
        file.writelines(f"__label__{labels[i]} {normalize_title(titles[i])}\n" for i in order)
        file.flush()
        options = {"epoch": 25, "lr": 0.5, "wordNgrams": 2, "thread": os.cpu_count(), "verbose": 0}
        model = fasttext.train_supervised(file.name, **options)

    def predict_labels(test_titles):
        names, values = model.predict([normalize_title(title) for title in test_titles])
        predicted = np.array([int(name[0].removeprefix("__label__")) for name in names])
        return predicted, np.where(predicted == 1, np.ravel(values), 1 - np.ravel(values))

    return predict_labels


BASELINES = {"svm": train_svm, "fasttext": train_fasttext}


def evaluate_baseline(name, path, label_column):
    table = pd.read_csv(path, dtype=str, keep_default_na=False)
    # Classes are indexed by descending frequency, so that the rarer of two is 1.
    labels = pd.Index(table[label_column].value_counts().index).get_indexer(table[label_column])
    titles, is_test = table["title"].to_numpy(), (table["split"] == "test").to_numpy()
    start_time = time.perf_counter()
    predict_labels = BASELINES[name](titles[~is_test], labels[~is_test])
    seconds = time.perf_counter() - start_time
    predicted, scores = predict_labels(titles[is_test])
    if labels.max() == 1:
        return {"seconds": seconds, "test": average_precision_score(labels[is_test], scores)}
    return {"seconds": seconds, "test": f1_score(labels[is_test], predicted, average="macro")}


if __name__ == "__main__":
    print(json.dumps(evaluate_baseline(*sys.argv[1:])))
