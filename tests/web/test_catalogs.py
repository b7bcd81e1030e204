"""Every text that the page can ask for is in every language's catalog."""

import ast
import json
import re
from pathlib import Path

import pytest

import edged
from edged.problems import ProblemCode
from edged.web.server import STATIC_DIRECTORY

CATALOGS = {path.stem: json.loads(path.read_text()) for path in (STATIC_DIRECTORY / "locales").glob("*.json")}
ENGLISH = CATALOGS["en"]
SCRIPTS = "\n".join(path.read_text() for path in STATIC_DIRECTORY.glob("*.js"))


def find_placeholders(value):
    """Returns the placeholders and the code spans in each plural form of `value`."""
    forms = value if isinstance(value, dict) else {"": value}
    return {form: set(re.findall(r"\{\w+\}|`[^`]*`", text)) for form, text in forms.items()}


def find_message_arguments():
    """Returns the code and the argument names of each `Message(text, "code", ...)` in the package."""
    trees = (ast.parse(path.read_text()) for path in Path(edged.__file__).parent.rglob("*.py"))
    calls = (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Call))
    return [
        (call.args[1].value, {keyword.arg for keyword in call.keywords})
        for call in calls
        if ast.unparse(call.func) == "Message" and isinstance(call.args[-1], ast.Constant)
    ]


@pytest.mark.parametrize("language", ["de", "es", "fr"])
def test_translation_has_every_key_and_placeholder(language):
    catalog = dict(CATALOGS[language])
    assert "Model-translated" in catalog.pop("_comment")
    assert {key: find_placeholders(value) for key, value in catalog.items()} == {
        key: find_placeholders(value) for key, value in ENGLISH.items()
    }


def test_scripts_use_exactly_the_catalogs_keys():
    keys = set(re.findall(r'\b(?:t|renderText)\(\s*"([\w.]+)"', SCRIPTS))
    computed_prefixes = set(re.findall(r"`(\w+)\.\$\{", SCRIPTS))
    assert keys <= ENGLISH.keys()
    assert {key for key in ENGLISH if key.partition(".")[0] not in computed_prefixes} <= keys


def test_every_message_and_problem_has_a_text():
    messages = find_message_arguments()
    assert {f"message.{code}" for code, _ in messages} == {key for key in ENGLISH if key.startswith("message.")}
    for code, arguments in messages:
        assert set(re.findall(r"\{(\w+)\}", str(ENGLISH[f"message.{code}"]))) <= arguments, code
    shown_elsewhere = {ProblemCode.UPSTREAM, ProblemCode.MUTE_AWAITS_BROKER, ProblemCode.TRAINING}
    for code in set(ProblemCode) - shown_elsewhere:
        assert {f"cause.{code}", f"failure.{code}"} <= ENGLISH.keys()
