import pytest

from shelfrank.text.product_ids import format_product_id, has_mostly_amazon_ids


@pytest.mark.parametrize(
    ("product_id", "expected"),
    [
        ("B07XJ8C8F5", "B07XJ8"),
        ("0486418634", "book 048641"),
        ("080442957X", "book 080442"),
        ("843760494X", "843760"),
        ("9780306406157", "978030"),
        ("0486418635", ""),  # invalid check digit
        ("104044", ""),
        ("BRACKET001", ""),
        ("", ""),
    ],
)
def test_product_id_is_formatted_by_id_rules(product_id, expected):
    assert format_product_id(product_id) == expected


def test_ten_digit_skus_are_not_detected_as_isbns():
    skus = [str(number) for number in range(1_000_000_000, 1_000_000_200)]
    assert any(map(format_product_id, skus))
    assert not has_mostly_amazon_ids(skus)
    assert has_mostly_amazon_ids(["B07XJ8C8F5", "0486418634", "own-1"])
