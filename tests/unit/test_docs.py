"""The manual names everything that is public."""

import re
from pathlib import Path

from docs.generate import generated
from htcondor_medic import attributes as ads
from htcondor_medic.reports import watchers

ROOT = Path(__file__).parents[2]


def page(name):
    return (ROOT / "docs" / name).read_text()


def test_the_generated_parts_are_up_to_date():
    assert [path.name for path, text in generated().items() if path.read_text() != text] == [], "run ./dev docs"


def test_each_attribute_is_listed():
    attributes = {*ads.OF_JOBS, *ads.OF_DAEMONS, *ads.OF_SCHEDDS, *ads.OF_SLOTS, *watchers.ATTRIBUTES} - {"Machine"}
    assert attributes <= set(re.findall(r"`(\w+)`", page("attributes.md")))


def test_the_readme_leads_to_every_page_and_no_link_is_broken():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
    links = {path: re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", path.read_text()) for path in pages}
    assert [link for path in pages for link in links[path] if not (path.parent / link).exists()] == []
    assert {f"docs/{path.name}" for path in ROOT.glob("docs/*.md")} <= set(links[ROOT / "README.md"])
