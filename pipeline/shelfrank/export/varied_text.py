"""Synthetic products in many scripts and styles, for int8 calibration and the parity gate.

Static int8 scales clip the activations that calibration did not observe. A shop's training rows
are often in one language and one style, whereas the deployed model receives any text.
"""

import pandas as pd

from shelfrank.tables.columns import PRODUCT_TEXT_COLUMNS
from shelfrank.tokenization.pair_tokenizer import PairTokenizer
from shelfrank.tokenization.token_array import TokenArray

Products = tuple[tuple[str, str, str], ...]

# (query, title, description), written by a language model. The two sets share no text.
CALIBRATION_PRODUCTS = (
    ("steel water bottle", "Insulated Steel Water Bottle, 32 oz", "Keeps drinks cold all day!"),
    ("m8 x 40 bolt", "HX-8840 M8x40mm A2-70 DIN933 (50 pcs)", "1.25 mm; 3/16 in; +/-0.02; #4471"),
    (
        "電気ケトル",
        "電気ケトル 1.2L 温度調節 ホワイト",
        "すぐにお湯が沸き、空だき防止機能付きで安心です。",
    ),
    (
        "こども ながぐつ",
        "【送料無料】キッズ　レインブーツ　１８ｃｍ",
        "軽くて滑りにくい、通園用の長靴。",
    ),
    (
        "ﾏｳｽ 無線",
        "ワイヤレスマウス 静音 USB充電式 (ブラック)",
        "★対応機種：ノートパソコン、タブレット★",
    ),
    ("sartén de inducción", "Sartén antiadherente de 28 cm", "Fácil de limpiar, ¡ahorra energía!"),
    ("bürostuhl", "Höhenverstellbarer Bürostuhl mit Armlehnen", "Für große Räume geeignet."),
    ("保温杯", "不锈钢保温杯 大容量 男女通用", "双层真空设计，长效保温，方便携带。"),
    ("무선 청소기", "가정용 무선 청소기 강력 흡입", "가볍고 조용하며 충전이 빠릅니다."),
    ("зимняя куртка", "Куртка зимняя мужская с капюшоном", "Тёплая и непромокаемая ткань."),
    ("حقيبة ظهر", "حقيبة ظهر مدرسية مقاومة للماء", "خفيفة الوزن مع جيوب متعددة."),
    ("सूती कुर्ता", "पुरुषों के लिए सूती कुर्ता", "गर्मियों के लिए आरामदायक कपड़ा।"),
    ("พัดลมตั้งโต๊ะ", "พัดลมตั้งโต๊ะ ขนาดเล็ก", "ปรับความแรงได้สามระดับ เสียงเงียบ"),
    ("gift", "🎁🎉 *** Best Gift Ever *** ❤️ ™ ® ©", "✔ new ✔ sale >>> 50% off <<< $$$ !!!"),
)
PARITY_PRODUCTS = (
    ("dog leash", "Reflective Nylon Dog Leash, 6 ft", "Padded handle for medium and large dogs."),
    ("cr2032", "CR2032 3V 220mAh Li-MnO2 [10-Pack]", "Replaces DL2032/ECR2032; 20 x 3.2 mm"),
    (
        "折りたたみ傘",
        "折りたたみ傘 自動開閉 晴雨兼用",
        "風に強い十本骨で、収納ポーチが付いています。",
    ),
    (
        "ねこ おもちゃ",
        "【国産】猫じゃらし　羽根付き　３本セット",
        "運動不足とストレスの解消にどうぞ。",
    ),
    ("zapatillas niña", "Zapatillas de niña con velcro", "Suela flexible y cómoda, talla 30."),
    ("台灯", "护眼台灯 学生宿舍 可调光", "三档色温，触摸开关。"),
    ("чайник", "Чайник заварочный стеклянный", "Съёмный фильтр, объём один литр."),
    ("캠핑 의자", "접이식 캠핑 의자 초경량", "보관 가방이 포함되어 있습니다."),
)


def build_varied_pairs(products: Products, max_length: int) -> pd.DataFrame:
    """Return four pairs per product: matching and not, short and long, in both letter cases."""
    rows = []
    for index, (query, title, description) in enumerate(products):
        other_query = products[index - 1][0]
        long_description = " ".join([description, title] * (max_length // 16))
        rows += [
            (query, title, ""),
            (other_query, title, description),
            (query.upper(), title.upper(), long_description.upper()),
            (other_query.upper(), query.upper(), ""),
        ]
    pairs = pd.DataFrame(rows, columns=["query", "product_title", "product_description"])
    return pairs.reindex(columns=["query", "product_id", *PRODUCT_TEXT_COLUMNS], fill_value="")


def tokenize_varied_text(
    products: Products, pair_tokenizer: PairTokenizer, is_single_text: bool
) -> TokenArray:
    """Tokenize the pairs of `products`, or with `is_single_text` only their product text."""
    pairs = build_varied_pairs(products, pair_tokenizer.max_length)
    if not is_single_text:
        return pair_tokenizer.tokenize_pairs(pairs)
    texts = pairs["product_title"] + " " + pairs["product_description"]
    return pair_tokenizer.tokenize_texts(texts.str.strip().tolist())
