"""Every file that states the version states that of the package, so that Home Assistant offers each update."""

import json
import re

import pytest
import yaml

from edged import __version__
from tests.support.audio import ROOT

VERSION_READERS = {
    "config.yaml": lambda text: yaml.safe_load(text)["version"],
    "custom_components/edged/manifest.json": lambda text: json.loads(text)["version"],
    "edged/web/openapi.json": lambda text: json.loads(text)["info"]["version"],
    "CHANGELOG.md": lambda text: re.search(r"^## (\d\S*)", text, re.M)[1],
    "docs/mqtt.md": lambda text: re.search(r'"version": "(.*?)"', text)[1],
}


@pytest.mark.parametrize("file_name", VERSION_READERS)
def test_file_has_package_version(file_name):
    assert VERSION_READERS[file_name]((ROOT / file_name).read_text()) == __version__
