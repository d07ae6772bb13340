"""The page as a real browser builds and lays it out."""

import datetime
import html
import http.server
import json
import re
import subprocess
import threading

import pytest

from htcondor_medic.faults.catalog import FAULTS
from htcondor_medic.publish.page import to_page
from htcondor_medic.publish.week import Lane, read_week
from htcondor_medic.run.history_stage import record
from htcondor_medic.store.history import FILE_NAME
from tests.unit.pool_ads import NOW, failing, orphan, silence, slot, view_of, watcher

HOSTILE = (
    """"'></title></style></a><script>document.title="owned"</script><img src=x onerror="document.title='owned'">"""
)
CHROMIUM = (
    "chromium --headless --no-sandbox --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --no-proxy-server --window-size=1100,900 --dump-dom"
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
    ticks: all(".axis span").map(tick => tick.textContent),
    totals: all("#totals .card").map(card => card.innerText.split(String.fromCharCode(10)).join(" ").trim()),
    columns: all(".columns > div").map(day => [...day.querySelectorAll("div")].map(part => part.offsetHeight)),
    sections: all("section").map(section => [section.id, section.offsetTop]),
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
    slots.append(slot("ep14", Draining=True, DrainReason=HOSTILE, MedicVersion=HOSTILE))
    schedds = [failing(HOSTILE, [HOSTILE], TotalIdleJobs=1, MedicConditions={HOSTILE: 1})]
    watchers = [watcher(host=HOSTILE + ".cm", MedicSwitches=[silence("ep99", Reason=HOSTILE)])]
    view, folder = view_of(schedds, slots, group_by="Site", watchers=watchers), tmp_path_factory.mktemp("browser")
    for days, cores in ((3, 40), (1, 20)):
        then = datetime.datetime.fromtimestamp(NOW).replace(hour=12).timestamp() - days * 86400
        for ad in (slot("ep1", HOSTILE, Cpus=cores, MedicSince=then - 3600), slot("ep1")):
            record(folder / FILE_NAME, view_of(slots=[ad], now=then), 210)
    return in_browser(to_page(view, HOSTILE, read_week(folder, NOW)), folder)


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
    assert seen["ticks"] == ["60 min ago", "45 min ago", "30 min ago", "15 min ago"]


def test_the_figures_at_the_top_are_the_whole_pools(seen):
    assert seen["totals"] == ["0 of 28 cores in use", "0 running jobs", "1 idle job", "0 held jobs", "4 open findings"]


def test_a_days_column_is_as_high_as_its_loss(seen):
    assert seen["columns"] == [[], [], [], [112], [], [56], []]


def test_the_findings_come_first_and_then_what_is_not_checked(seen):
    assert [name for name, _ in sorted(seen["sections"], key=lambda one: one[1])][:2] == ["findings", "unchecked"]


def test_each_fault_has_a_colour_of_its_own_whatever_it_has_cost():
    colours = [{Lane(fault, count, [count], []).colour for count in (1, 9)} for fault in FAULTS]
    assert len(set.union(*colours)) == len(FAULTS)


def test_every_link_leads_to_a_finding_on_the_page(seen):
    assert set(seen["links"]) == {"summary"}


def test_a_page_that_refreshes_shows_the_next_one_even_after_a_link_was_followed(tmp_path):
    pages = [to_page(view_of(slots=[orphan("ep1", "ap1")]), "first", refresh=1), to_page(view_of(), "second")]

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(pages.pop(0).encode() if self.path.startswith("/page.html") else b"")

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/page.html#finding-1"
        command = [*CHROMIUM.split(), "--virtual-time-budget=5000", f"--user-data-dir={tmp_path}", address]
        dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
        server.shutdown()
    assert "<title>Unknown: HTCondor pool second</title>" in dom


def test_the_page_loads_nothing_and_forbids_scripts():
    page = to_page(view_of(slots=[orphan("ep1", "ap1")]), "cm")
    assert "default-src 'none'" in page
    assert not re.search(r'<script|<link|src=|url\(|@import|href="[^#]', page)
