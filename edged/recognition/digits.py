"""Finds the digits in a transcript, which a speech-to-text engine may write as numerals or as words."""

import re
import unicodedata
from functools import cache

DEFAULT_LANGUAGE = "en"
LANGUAGE_ALIASES = {"nb": "no", "iw": "he", "tl": "fil"}  # pipeline language -> unicode-rbnf's
UNSPACED_LANGUAGES = {"ja", "km", "ko", "lo", "my", "th", "yue", "zh"}  # their number words need no separator
COLLOQUIAL_DIGITS = {"en": {"oh": 0, "o": 0}, "de": {"zwo": 2}, "zh": {"幺": 1}}  # usual in codes, and not in CLDR


def _normalize_text(text: str) -> str:
    """Returns `text` case-folded, with each run of punctuation, symbols and white space replaced by one space."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    return " ".join("".join(char if unicodedata.category(char)[0] in "LMN" else " " for char in folded).split())


def _spell_numbers(language: str) -> dict[str, int]:
    """Returns the words for 0 to 99 in the unicode-rbnf `language`, with every inflection of a single digit."""
    from unicode_rbnf import RbnfEngine

    engine = RbnfEngine.for_language(language)
    default_ruleset = [engine.format_number(10).text_ruleset]
    return {
        _normalize_text(word): number
        for number in range(100)
        for word in engine.format_number(number, None, default_ruleset if number > 9 else None).text_by_ruleset.values()
    }


@cache
def _compile_lexicon(language: str | None) -> tuple[re.Pattern[str], dict[str, int]]:
    """Returns the pattern that matches a numeral or a number word of `language`, and the value of each word."""
    numbers = _spell_numbers(language) if language else {}
    base_language = (language or "").partition("_")[0]
    numbers |= COLLOQUIAL_DIGITS.get(base_language, {})
    words = [re.escape(word) for word in sorted(numbers, key=len, reverse=True)]
    word_pattern = "{}" if base_language in UNSPACED_LANGUAGES else r"(?<![^ \d]){}(?![^ \d])"
    return re.compile("|".join([r"\d", *map(word_pattern.format, words)])), numbers


def _find_supported_language(tag: str) -> str | None:
    """Returns unicode-rbnf's name for a language `tag` such as "fr-BE" or "en-US", or None if it has no rules."""
    from unicode_rbnf import RbnfEngine

    supported = {name.lower(): name for name in RbnfEngine.get_supported_languages()}
    name = tag.lower().replace("-", "_")
    base = name.partition("_")[0]
    return supported.get(name) or supported.get(LANGUAGE_ALIASES.get(base, base))


def extract_digits(text: str, language: str | None) -> str:
    """Returns all digits of `text` in order, in ASCII: "4719" for "4, seven, one 9", "4,719" or "forty-seven 19".

    Words are read in `language`, by default English. In a language that unicode-rbnf lacks, only numerals are found.
    """
    pattern, numbers = _compile_lexicon(_find_supported_language(language or DEFAULT_LANGUAGE))
    tokens = pattern.findall(_normalize_text(text))
    return "".join(str(numbers[token] if token in numbers else int(token)) for token in tokens)
