"""`classads.quote` must give what a real schedd takes for the same text, in the old syntax that it reads."""

import json
import sys

import pytest

from tests.pool.harness import running_pool

TEXTS = ["DOM\\kim", "DOM/kim", "two\\\\back", 'a "quoted" word', "not\\n a newline", "josé", "jos?", "日本語"]
MATCH = """
import json, sys
from htcondor_medic.condor.classads import quote
from htcondor_medic.condor.config import Config
from htcondor_medic.condor.connect import client_for
from htcondor_medic.condor.daemons import local_daemon

config = Config.load().of("schedd")
client, schedd = client_for(config), local_daemon(config, "schedd")
found = [client.jobs(schedd, ("Text",), f"Text =?= {quote(text)}") for text in json.load(sys.stdin)]
print(json.dumps([type(client).__name__, found]))
"""


@pytest.mark.main_path
@pytest.mark.parametrize(("version", "client"), [("25", "ByBindings"), ("23", "ByTools")])
def test_each_text_matches_its_own_job_and_no_other(version, client):
    with running_pool("DAEMON_LIST = MASTER COLLECTOR SCHEDD", version=version, hooks=False) as pool:
        for text in TEXTS:
            pool.submit('hold = true\n+Text = "{}"'.format(text.replace('"', '\\"')))
        assert [ad["Text"] for ad in sorted(pool.jobs(), key=lambda ad: ad["ClusterId"])] == TEXTS
        answer = pool.run(sys.executable, "-c", MATCH, stdin=json.dumps(TEXTS)).stdout
        assert json.loads(answer) == [client, [[{"Text": text}] for text in TEXTS]]
