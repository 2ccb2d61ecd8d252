import tiny
from shelfrank.training.unrelated import sample_unrelated_pairs


def build_pairs(rows):
    pairs = tiny.build_test_pairs(
        [dict(zip(("query", "product_title", "locale"), row, strict=True)) for row in rows]
    )
    return pairs.assign(fold=range(len(pairs)))


def test_pairs_share_a_locale_but_no_word_stem():
    pairs = build_pairs(
        [
            ("Cordless drills", "Makita driver kit", "us"),
            ("power tool", "18 V DRILL", "us"),
            ("garden hose", "Rubber hose, 50 ft", "us"),
            ("水筒", "真空ボトル", "jp"),
            ("ノート", "大学ノート 5冊", "jp"),
        ]
    )
    unrelated = sample_unrelated_pairs(pairs, 200, seed=0)
    assert set(zip(unrelated["query"], unrelated["product_title"], strict=True)) == {
        ("Cordless drills", "Rubber hose, 50 ft"),
        ("power tool", "Makita driver kit"),
        ("power tool", "Rubber hose, 50 ft"),
        ("garden hose", "Makita driver kit"),
        ("garden hose", "18 V DRILL"),
        ("水筒", "大学ノート 5冊"),
        ("ノート", "真空ボトル"),
    }
    assert (unrelated["query"] == pairs["query"].array[unrelated["fold"]]).all()


def test_shop_with_one_kind_of_product_gets_no_pairs():
    pairs = build_pairs([("red shoes", "Trail shoe", "us"), ("running shoe", "Road shoes", "us")])
    assert sample_unrelated_pairs(pairs, 10, seed=0).empty
    assert sample_unrelated_pairs(pairs, 0, seed=0).empty
