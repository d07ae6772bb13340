"""The manual names everything that is public."""

import re
from pathlib import Path

import pytest

from htcondor_medic import attributes as ads
from htcondor_medic.diagnose.catalog import FAULTS
from htcondor_medic.settings import KNOBS

ROOT = Path(__file__).parents[2]


def page(name):
    return (ROOT / "docs" / name).read_text()


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_has_a_section_with_all_its_causes(fault):
    section = page("faults.md").split(f"## {fault}\n")[1].split("\n## ")[0]
    assert set(FAULTS[fault].causes) <= set(re.findall(r"`(\w+)`", section))


def test_each_attribute_and_knob_is_listed():
    attributes = {*ads.OF_FINDINGS, *ads.OF_ACTIONS, *ads.OF_DAEMONS, *ads.OF_SCHEDDS}
    assert attributes <= set(re.findall(r"`(\w+)`", page("attributes.md")))
    assert {knob.name for knob in KNOBS if "GRACE_" not in knob.name} <= set(re.findall(r"`(\w+)`", page("knobs.md")))


def test_the_readme_leads_to_every_page_and_no_link_is_broken():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
    links = {path: re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", path.read_text()) for path in pages}
    assert [link for path in pages for link in links[path] if not (path.parent / link).exists()] == []
    assert {f"docs/{path.name}" for path in ROOT.glob("docs/*.md")} <= set(links[ROOT / "README.md"])
