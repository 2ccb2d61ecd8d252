"""Write titles.csv and events.csv: synthetic products, and sessions within one category each.

No brand, product or user is real.
"""

import csv
import random
from datetime import datetime, timedelta
from pathlib import Path

from generate import BRANDS, COLORS

# category: (product types, is_bulky)
CATEGORIES = {
    "kitchen": (("kettle", "frying pan", "toaster", "saucepan", "whisk", "teapot"), False),
    "audio": (("headphones", "earbuds", "speaker", "microphone", "headset", "amplifier"), False),
    "office": (("fountain pen", "stapler", "notebook", "ruler", "binder", "marker"), False),
    "bags": (("backpack", "satchel", "tote", "wallet", "purse", "duffel"), False),
    "lighting": (("desk lamp", "bulb", "torch", "lantern", "spotlight", "dimmer"), False),
    "furniture": (("sofa", "wardrobe", "bookcase", "armchair", "dining table", "bed"), True),
}
TITLE_SUFFIXES = ("", "", "with warranty", "for the home", "2 pack", "new model", "classic")
PRODUCT_COUNT, SESSION_COUNT = 480, 500


def main() -> None:
    rng, start_time = random.Random(0), datetime(2024, 1, 1)
    products = []
    for index in range(PRODUCT_COUNT):
        category = rng.choice(list(CATEGORIES))
        product_types, is_bulky = CATEGORIES[category]
        model_code = f"{rng.choice('KLMX')}-{rng.randrange(10, 99)}"
        words = (rng.choice(BRANDS), rng.choice(COLORS)[0], rng.choice(product_types), model_code)
        title = " ".join((*words, rng.choice(TITLE_SUFFIXES))).strip()
        listing_date = (start_time + timedelta(hours=9 * index)).date()
        products.append((f"{index:04}", title, category, "yes" if is_bulky else "no", listing_date))
    events = []
    for session_index in range(SESSION_COUNT):
        category, user_id = rng.choice(list(CATEGORIES)), f"u{rng.randrange(60)}"
        candidate_ids = [product[0] for product in products if product[2] == category]
        viewed_ids = rng.sample(candidate_ids, rng.randint(2, 5))
        for position, product_id in enumerate(viewed_ids):
            timestamp = start_time + timedelta(hours=session_index, seconds=40 * position)
            events.append((user_id, timestamp, product_id))
    for file_name, header, rows in (
        ("titles.csv", ("product_id", "title", "category", "bulky", "date"), products),
        ("events.csv", ("user_id", "timestamp", "product_id"), events),
    ):
        with Path(__file__).with_name(file_name).open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows([header, *rows])


if __name__ == "__main__":
    main()
