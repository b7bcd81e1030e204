import itertools

import pytest
from unicode_rbnf import RbnfEngine

from edged.recognition.digits import extract_digits


@pytest.mark.parametrize(
    ("text", "language", "expected"),
    [
        (" 4, 7, 1, 9.", "en", "4719"),
        ("0-475.", "en", "0475"),
        ("4,719", None, "4719"),
        ("Four, seven 1-nine!", None, "4719"),
        ("forty-seven nineteen", "en-US", "4719"),
        ("oh one o five", "en_GB", "0105"),
        ("Someone often says 4719", "en", "4719"),
        ("4719 twenty", "en", "471920"),
        ("4719 and one more", "en", "47191"),
        ("Vier, FÜNF, eins, zwo.", "de-DE", "4512"),
        ("siebenundvierzig dreißig", "de", "4730"),
        ("four seven 1 9", "de", "19"),
        ("septante-et-un zéro un", "fr-BE", "7101"),
        ("fire null én ni", "nb", "4019"),
        ("четыре, ноль, одна, две", "ru", "4012"),
        ("密码是四七幺〇。", "zh-CN", "4710"),
        ("사칠일구입니다", "ko", "4719"),
        ("\u0664\u0667 \uff11\uff19", "ar", "4719"),
        ("4 seven 1 9", "xx", "419"),
        ("4 seven 1 9", "../en", "419"),
        ("Thank you.", "en", ""),
        ("", "en", ""),
    ],
)
def test_digits_are_extracted(text, language, expected):
    assert extract_digits(text, language) == expected


def test_every_pair_of_spelled_digits_is_extracted_in_every_language():
    digits = "".join(map("".join, itertools.product("0123456789", repeat=2)))
    for language in RbnfEngine.get_supported_languages():
        engine = RbnfEngine.for_language(language)
        words = [engine.format_number(digit).text for digit in range(10)]
        assert extract_digits(", ".join(words[int(digit)] for digit in digits), language) == digits, language
