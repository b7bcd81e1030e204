"""Checks that links between the Markdown files, and the pages that the source names, exist."""

import re

import pytest

from tests.support import docs
from tests.support.audio import ROOT

SOURCE_DIRECTORIES = ("custom_components", "docs", "edged", "systemd", "tests", "tools", "translations")
SOURCE_SUFFIXES = {"", ".html", ".js", ".json", ".md", ".py", ".service", ".sh", ".toml", ".yaml"}


def read_prose(page):
    """Returns the Markdown file `page` without its fenced blocks."""
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.S | re.M)


def read_anchors(page):
    """Returns the anchor that GitHub gives each heading of `page`, without the suffix for a repeated heading."""
    headings = re.findall(r"^#+ (.*)", read_prose(page), re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def read_relative_links(page):
    """Returns the target file and the anchor, which may be empty, of each relative link in `page`."""
    links = re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", read_prose(page))
    return [(page.parent / path if path else page, anchor) for path, anchor in links]


@pytest.mark.parametrize("page", [*docs.PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_have_exactly_one_target(page):
    broken_links = [
        f"{target.name}#{anchor}"
        for target, anchor in read_relative_links(page)
        if not target.exists() or (anchor and read_anchors(target).count(anchor) != 1)
    ]
    assert not broken_links


def test_readme_links_to_every_page():
    assert set(docs.PAGES) - {target for target, _ in read_relative_links(ROOT / "README.md")} == {ROOT / "README.md"}


def test_pages_named_in_source_exist():
    paths = [*ROOT.iterdir(), *(path for name in SOURCE_DIRECTORIES for path in (ROOT / name).rglob("*"))]
    mentions = {
        (path, page_name)
        for path in paths
        if path.suffix in SOURCE_SUFFIXES and path.is_file()
        for page_name in re.findall(r"\bdocs/[\w-]+\.md\b", path.read_text(errors="replace"))
    }
    assert (ROOT / "NOTICE", "docs/method.md") in mentions
    assert not {(path, page_name) for path, page_name in mentions if not (ROOT / page_name).exists()}
