"""The page as a real browser builds and lays it out."""

import html
import json
import re
import subprocess

import pytest

from htcondor_medic.publish.page import to_page
from tests.unit.pool_ads import NOW, failing, orphan, slot, view_of

HOSTILE = (
    """"'></title></style></a><script>document.title="owned"</script><img src=x onerror="document.title='owned'">"""
)
CHROMIUM = (
    "chromium --headless --no-sandbox --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --window-size=1100,900 --dump-dom"
)
PROBE = """<script>addEventListener("load", () => {
  const all = selector => [...document.querySelectorAll(selector)];
  document.body.textContent = JSON.stringify({
    title: document.title,
    text: document.body.textContent,
    tags: all("body *").map(element => element.localName),
    attributes: all("body *").flatMap(element => element.getAttributeNames()),
    tiles: all(".tiles .tile").map(tile => [tile.title, getComputedStyle(tile).backgroundColor]),
    bars: all(".bar").map(bar => bar.offsetWidth / bar.parentElement.offsetWidth),
    links: all("a").map(link => document.getElementById(link.getAttribute("href").slice(1))?.localName),
    overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth,
  });
});</script>"""


def in_browser(page, folder):
    """What the browser makes of a page. Its security policy is taken out: escaping alone must keep text text."""
    page, policies = re.subn('<meta http-equiv="Content-Security-Policy"[^>]*>', PROBE, page)
    assert policies == 1
    (folder / "page.html").write_text(page, encoding="utf-8")
    command = [*CHROMIUM.split(), f"--user-data-dir={folder}/profile", (folder / "page.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    return json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.DOTALL)[1]))


def is_inert(seen):
    return (
        seen["title"] != "owned"
        and not {"script", "img", "style"} & set(seen["tags"])
        and set(seen["attributes"]) <= {"class", "id", "title", "href", "style", "open"}
    )


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    slots = [
        slot("ep10", Site="north"),
        slot("ep9", "DaemonCrash", "Loop", Site="north", MedicStatus="Critical", MedicSince=NOW - 900),
        slot("ep11", Site="north", MedicStatus="Unknown"),
        slot("ep12", Site="north", MedicStatus=None),
        slot(
            HOSTILE, HOSTILE, HOSTILE, Site=HOSTILE, MedicReason="W" * 600, MedicAdvice=HOSTILE, MedicUnchecked=HOSTILE
        ),
        orphan("ep13", HOSTILE),
    ]
    view = view_of([failing(HOSTILE, [HOSTILE])], slots, group_by="Site")
    return in_browser(to_page(view, HOSTILE), tmp_path_factory.mktemp("browser"))


def test_hostile_text_is_shown_and_does_nothing(seen):
    assert is_inert(seen)
    assert seen["title"].endswith(HOSTILE) and HOSTILE in seen["text"]
    assert seen["overflow"] == 0


def test_the_map_has_the_hosts_in_order_with_a_colour_for_each_state(seen):
    titles, colours = zip(*seen["tiles"][:4])
    assert titles == ("ep9: DaemonCrash (Loop)", "ep10: OK", "ep11: with no recent check", "ep12: without hooks")
    assert len(set(colours)) == 4


def test_a_bar_is_as_long_as_its_finding_has_lasted(seen):
    assert seen["bars"] == pytest.approx([1, 1, 1, 0.25], abs=0.01)


def test_every_link_leads_to_a_finding_on_the_page(seen):
    assert set(seen["links"]) == {"summary"}


def test_the_page_loads_nothing_and_forbids_scripts():
    page = to_page(view_of(slots=[orphan("ep1", "ap1")]), "cm")
    assert "default-src 'none'" in page
    assert not re.search(r'<script|<link|src=|url\(|@import|href="[^#]', page)
