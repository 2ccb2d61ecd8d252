"""The fraction of plainly unrelated products that a run's model labels Irrelevant.

python benchmarks/unrelated.py outputs/quick other_shop_titles.csv
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from shelfrank import RelevanceModel
from shelfrank.datasets.labels import LABEL_CODES
from shelfrank.datasets.pairs import get_group_ids
from shelfrank.datasets.preparation import PreparedDataset
from shelfrank.tables.columns import PRODUCT_TEXT_COLUMNS
from shelfrank.training.unrelated import sample_unrelated_pairs

PAIR_COUNT = 300


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("titles", type=Path, help="a CSV file with another shop's `title` column")
    options = parser.parse_args()
    model = RelevanceModel.load(options.run / "model")
    test = PreparedDataset.load(options.run / "work/prepare").test
    same_shop = sample_unrelated_pairs(test, PAIR_COUNT, seed=0)
    titles = pd.read_csv(options.titles)["title"].sample(len(same_shop), random_state=0)
    other_shop = same_shop.assign(**dict.fromkeys(("product_id", *PRODUCT_TEXT_COLUMNS), ""))
    other_shop["product_title"] = titles.array
    print("| Products | Each alone | In lists by query |\n|---|---|---|")
    for name, pairs in (("The same shop", same_shop), ("Another shop", other_shop)):
        fractions = (
            np.mean(model.predict_pairs(pairs, group_ids).predicted == LABEL_CODES.index("I"))
            for group_ids in (np.arange(len(pairs)), get_group_ids(pairs))
        )
        print(f"| {name} |", " | ".join(f"{fraction:.1%}" for fraction in fractions), "|")


if __name__ == "__main__":
    main()
