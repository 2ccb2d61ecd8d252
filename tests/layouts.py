"""Writing the demo dataset in the released ESCI layout and in the competition's layout."""

import tiny
from shelfrank.datasets.labels import LABEL_CODES, LABEL_NAMES
from shelfrank.datasets.layouts import RELEASED_EXAMPLES, RELEASED_PRODUCTS

PRODUCT_COLUMNS = [
    "product_id",
    "product_title",
    "product_bullet_point",
    "product_brand",
    "product_color",
]


def build_rows_with_ids():
    rows = tiny.read_demo_table()
    rows["example_id"] = range(100, 100 + len(rows))
    rows["query_id"] = rows["query"].factorize()[0]
    # The same id identifies a different product in each locale.
    rows["product_id"] = [f"B0{n:08}" for n in rows.groupby("product_locale").cumcount()]
    return rows


def write_released(directory):
    rows = build_rows_with_ids()
    rows["small_version"] = (rows["query_id"] % 2 == 0).astype(int)
    rows["large_version"] = 1
    directory.mkdir()
    rows.drop(columns=PRODUCT_COLUMNS[1:]).to_parquet(directory / RELEASED_EXAMPLES)
    products = rows[[*PRODUCT_COLUMNS, "product_locale"]].replace("", None)
    products.sample(frac=1, random_state=0).to_parquet(directory / RELEASED_PRODUCTS)
    return rows


def write_competition(directory, tasks=(1, 2, 3), suffix=".csv.zip"):
    rows = build_rows_with_ids().assign(query_locale=lambda frame: frame["product_locale"])
    rows["substitute_label"] = rows["esci_label"].map(
        lambda label: "substitute" if label == "S" else "no_substitute"
    )
    rows["esci_label"] = rows["esci_label"].map(dict(zip(LABEL_CODES, LABEL_NAMES, strict=True)))
    catalog = rows[[*PRODUCT_COLUMNS, "product_locale"]]
    catalog = catalog.rename(columns={"product_color": "product_color_name"})
    train, test = rows[rows["split"] == "train"], rows[rows["split"] == "test"]
    for task in tasks:
        columns = ["query_id" if task == 1 else "example_id", "query", "query_locale", "product_id"]
        files = {
            "product_catalogue": catalog,
            "train": train[[*columns, "substitute_label" if task == 3 else "esci_label"]],
            "test_public": test[columns].iloc[6 * task :],
        }
        (directory / f"task_{task}_name").mkdir(parents=True)
        for name, table in files.items():
            table.to_csv(directory / f"task_{task}_name" / f"{name}-v0.3{suffix}", index=False)
    return train, test
