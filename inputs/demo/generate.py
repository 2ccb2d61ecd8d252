"""Write pairs.csv: synthetic products and queries in three languages, labeled by a rule.

A product of the query's type and color is Exact; another color is a Substitute; the type's
accessory is a Complement; any other type is Irrelevant. No brand, id or judgment is real.
"""

import csv
import random
from collections.abc import Iterator
from pathlib import Path

LOCALES = ("us", "es", "jp")
# (product, accessory), each in the languages of LOCALES
PRODUCT_TYPES = [
    (("kettle", "hervidor", "電気ケトル"), ("descaler", "descalcificador", "洗浄剤")),
    (("backpack", "mochila", "リュック"), ("rain cover", "funda de lluvia", "レインカバー")),
    (("desk lamp", "flexo", "デスクライト"), ("spare bulb", "bombilla", "交換電球")),
    (("bicycle", "bicicleta", "自転車"), ("chain lock", "candado", "チェーンロック")),
    (("headphones", "auriculares", "ヘッドホン"), ("ear pads", "almohadillas", "イヤーパッド")),
    (("tent", "tienda de campaña", "テント"), ("ground pegs", "piquetas", "ペグ")),
    (("frying pan", "sartén", "フライパン"), ("glass lid", "tapa de cristal", "ガラス蓋")),
    (("fountain pen", "pluma", "万年筆"), ("ink cartridges", "cartuchos de tinta", "インク")),
    (("camera", "cámara", "カメラ"), ("tripod", "trípode", "三脚")),
    (("guitar", "guitarra", "ギター"), ("strings", "cuerdas", "替え弦")),
]
COLORS = [
    ("red", "rojo", "レッド"),
    ("blue", "azul", "ブルー"),
    ("black", "negro", "ブラック"),
    ("green", "verde", "グリーン"),
]
BRANDS = ("Demoline", "Fictico", "Mockwell", "Samplia")
QUERY_TEMPLATES = ("{color} {product}", "{product} color {color}", "{product} {color}")
ACCESSORY_TEMPLATES = (
    "{accessory} for your {product}",
    "{accessory} para {product}",
    "{product}用 {accessory}",
)
BULLETS = (
    "<b>Synthetic</b> item &amp; no real offer",
    "Artículo <b>sintético</b>, no es una oferta",
    "<b>架空</b>の商品です",
)


def generate_rows(generator: random.Random) -> Iterator[dict[str, str]]:
    """Yield six judged products for each of three queries per locale and product type."""
    for language_index, locale in enumerate(LOCALES):
        for product_type in PRODUCT_TYPES:
            type_name, accessory_name = (names[language_index] for names in product_type)
            other_types = [other for other in PRODUCT_TYPES if other != product_type]
            for query_color in generator.sample(COLORS, 3):
                query = QUERY_TEMPLATES[language_index].format(
                    product=type_name, color=query_color[language_index]
                )
                split = "test" if generator.random() < 0.25 else "train"
                other_colors = [other for other in COLORS if other != query_color]
                for label in ["E", "E", "S", "I", *generator.sample("ESCC", 2)]:
                    color_names = query_color if label == "E" else generator.choice(other_colors)
                    color = color_names[language_index]
                    unrelated_name = generator.choice(other_types)[0][language_index]
                    name = unrelated_name if label == "I" else type_name
                    if label == "C":
                        name = ACCESSORY_TEMPLATES[language_index].format(
                            product=name, accessory=accessory_name
                        )
                    brand = generator.choice(BRANDS)
                    title = f"{brand} {name} {color} X{generator.randint(10, 99)}"
                    has_bullets = generator.random() < 0.3
                    yield {
                        "query": query,
                        "product_locale": locale,
                        "product_title": title,
                        "product_brand": brand,
                        "product_color": color,
                        "product_bullet_point": BULLETS[language_index] if has_bullets else "",
                        "esci_label": label,
                        "split": split,
                    }


if __name__ == "__main__":
    rows = list(generate_rows(random.Random(0)))
    with Path(__file__).with_name("pairs.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
