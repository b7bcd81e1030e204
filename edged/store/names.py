"""Validation of speaker names, and the slugs that represent names in paths and MQTT topics."""

import hashlib
import re
import unicodedata
from unicodedata import bidirectional, category, combining, normalize

from edged.errors import EdgedError
from edged.messages import Message

MAX_NAME_LENGTH = 64
RESERVED_NAMES = {"none", "unknown", "unavailable"}  # Home Assistant reads these states as "no speaker"
_BIDI_CONTROLS = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}
# Unicode's default-ignorable code points outside category Cf, and the blank Braille pattern.
_INVISIBLE = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0000-\U000e0fff]"
)
_COLON_LOOKALIKES = "\u0589\u05c3\u16ec\u205a\u2236\ua4fd\ufe30"  # those without COLON in their Unicode name
_JOINERS, _VIRAMA = "\u200c\u200d", 9  # the second is a canonical combining class
_LOOKALIKE_SCRIPTS = ("CYRILLIC", "GREEK", "ARMENIAN", "CHEROKEE", "DEVANAGARI", "GUJARATI")


def normalize_name(name: str) -> str:
    """Returns the comparison form of `name`, which ignores case, spacing, Unicode form and curly apostrophes."""
    return " ".join(normalize("NFKC", name.casefold()).replace("\u2019", "'").split())


def clean_name(name: str) -> str:
    """Returns `name` as stored and displayed, in NFC with single spaces. Raises `EdgedError` if it is invalid."""
    cleaned = normalize("NFC", name).strip()
    if any(category(char) in {"Cc", "Cs"} or bidirectional(char) in _BIDI_CONTROLS for char in cleaned):
        text = f"the name {name!a} contains a control character or is not valid text"
        raise EdgedError(Message(text, "invalid_name", limit=MAX_NAME_LENGTH))
    cleaned = " ".join(cleaned.split())
    if not 0 < len(cleaned) <= MAX_NAME_LENGTH:
        text = f"a name must have 1 to {MAX_NAME_LENGTH} characters, got {len(cleaned)}"
        raise EdgedError(Message(text, "invalid_name", limit=MAX_NAME_LENGTH))
    if normalize_name(cleaned) in RESERVED_NAMES:
        text = f"{cleaned!r} cannot be a name, because it means that nobody was recognised"
        raise EdgedError(Message(text, "reserved_name", name=cleaned))
    return cleaned


def _is_deceptive(word: str, index: int) -> bool:
    """Returns whether the character at `index` is invisible, a colon, or a look-alike in a Latin word."""
    char, previous, following = word[index], word[index - 1] if index else " ", word[index + 1 : index + 2]
    if char in _JOINERS:  # the Indic scripts need them beside a virama, and Persian and emoji inside a word
        can_join = bidirectional(previous) == "AL" or category(previous) in ("So", "Sk") or previous == "\ufe0f"
        return _VIRAMA not in map(combining, previous + following) and not (can_join and following)
    if (unicode_name := unicodedata.name(char, "")).startswith("VARIATION SELECTOR"):
        return category(previous) != "So" and not unicodedata.name(previous, "").startswith("CJK")
    if unicode_name.startswith(_LOOKALIKE_SCRIPTS):
        return any(unicodedata.name(other, "").startswith("LATIN") for other in word)
    is_colon = "COLON" in unicode_name.split() or char in _COLON_LOOKALIKES
    return is_colon or category(char) == "Cf" or bool(_INVISIBLE.match(char))


def escape_name(name: str) -> str:
    """Returns `name` with each character that could make it pass for another name written as `[U+XXXX]`."""
    return "".join(
        f"[U+{ord(char):04X}]" if _is_deceptive(word, index) else char
        for word in re.split("([ -])", name)
        for index, char in enumerate(word)
    )


def validate_new_name(name: str) -> str:
    """Like `clean_name`, but also refuses a name that could pass for another. Stored names are exempt."""
    if (escaped := escape_name(cleaned := clean_name(name))) != cleaned:
        cause = "a colon, an invisible character, or letters of another script in a Latin word"
        text = f"the name '{escaped}' could pass for another, because it has {cause}"
        raise EdgedError(Message(text, "deceptive_name"))
    return cleaned


def make_slug(text: str) -> str:
    """Returns a slug of `[a-z0-9-]`: up to 24 ASCII characters of `text`, and a digest that makes it unique."""
    ascii_text = normalize("NFKD", text).encode("ascii", "ignore").decode().lower()
    prefix = re.sub("[^a-z0-9]+", "-", ascii_text)[:24].strip("-") or "x"
    return f"{prefix}-{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:10]}"


def get_speaker_key(name: str) -> str:
    """Returns the store's key for `name`. Names with the same `normalize_name` have the same key."""
    return make_slug(normalize_name(name))
