"""hassfest's rules for a custom integration. hassfest itself is in no package, only in Home Assistant's repository."""

import json
import re
from pathlib import Path
from string import Formatter

from awesomeversion import AwesomeVersion
from homeassistant import loader
from homeassistant.const import Platform, __version__
from homeassistant.helpers import config_validation as cv
from homeassistant.helpers import service
from homeassistant.setup import async_setup_component

ROOT = Path(__file__).parents[2]
DIRECTORY = ROOT / "custom_components" / "edged"
MANIFEST = json.loads((DIRECTORY / "manifest.json").read_text())
STRINGS = json.loads((DIRECTORY / "translations" / "en.json").read_text())


def list_items(tree):
    for key, value in tree.items():
        yield key, value
        yield from list_items(value) if isinstance(value, dict) else ()


def test_manifest_has_known_sorted_keys_and_declares_its_imports():
    assert list(MANIFEST) == ["domain", "name", *sorted(MANIFEST.keys() - {"domain", "name"})]
    required_keys = {"codeowners", "config_flow", "documentation", "iot_class", "version"}
    assert required_keys <= MANIFEST.keys() <= loader.Manifest.__optional_keys__
    assert MANIFEST["domain"] == DIRECTORY.name and MANIFEST["documentation"].startswith("https://")
    assert AwesomeVersion(MANIFEST["version"]).valid
    allowed = {*Platform, *MANIFEST["dependencies"]}
    for path in DIRECTORY.glob("*.py"):
        imports = set(re.findall(r"homeassistant\.components(?:\.| import )(\w+)", path.read_text()))
        assert imports <= allowed | {path.stem}


def test_hacs_finds_one_integration_for_the_tested_release():
    assert [path.name for path in DIRECTORY.parent.iterdir()] == ["edged"]
    assert AwesomeVersion(json.loads((ROOT / "hacs.json").read_text())["homeassistant"]) <= __version__


def test_translations_have_valid_keys_and_plain_text():
    for key, value in list_items(STRINGS):
        cv.slug(key)
        if isinstance(value, str):
            assert cv.string_with_no_html(value) == value.strip()
            assert not re.search(r"://|www\.|'{\w+}'|\[%", value)
            assert all(field is None or field.isidentifier() for _, field, _, _ in Formatter().parse(value))
        elif "data" in value:
            assert value["data"].keys() == value["data_description"].keys()
    assert STRINGS["config_subentries"]["person"].keys() >= {"entry_type", "initiate_flow", "step"}


async def test_each_action_has_a_valid_description_texts_and_an_icon(hass):
    assert await async_setup_component(hass, "edged", {})
    descriptions = (await service.async_get_all_descriptions(hass))["edged"]  # validates services.yaml
    icons = json.loads((DIRECTORY / "icons.json").read_text())["services"]
    assert descriptions.keys() == STRINGS["services"].keys() == icons.keys()
    for name, action in hass.services.async_services_for_domain("edged").items():
        texts = STRINGS["services"][name]
        assert descriptions[name]["fields"].keys() == texts["fields"].keys() == set(map(str, action.schema.schema))
        assert all(item["name"] and item["description"] for item in (texts, *texts["fields"].values()))
        assert cv.icon(icons[name]["service"]).startswith("mdi:")
