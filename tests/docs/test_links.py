"""Relative links in the Markdown files resolve, including their anchors."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DOC_PAGES = sorted((ROOT / "docs").rglob("*.md"))


def find_links(page):
    """Pairs of a target path and an anchor, which may be empty."""
    links = re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", page.read_text())
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in links]


def find_anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", ROOT / "CHANGELOG.md", *DOC_PAGES], ids=lambda p: p.stem
)
def test_links_resolve(page):
    for target, anchor in find_links(page):
        assert target.exists()
        assert not anchor or anchor in find_anchors(target)


def test_the_readme_links_every_page():
    linked_pages = {target for target, _ in find_links(ROOT / "README.md")}
    assert {page.resolve() for page in DOC_PAGES} <= linked_pages
