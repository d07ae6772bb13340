"""The words with which errors start."""

import re

STACK = r"(?:AUTHENTICATE|SECMAN|CEDAR|SCHEDD|QMGMT|FS|TOKEN|SCITOKENS|KERBEROS|SSL|GSI|DCSchedd::\w+):\d{1,4}:"
OF_A_TOOL = re.compile(
    r"(?:(?:condor_\w{1,20}: )?(?:ERROR|Error):? )?"
    r"(?:Can't find address(?:es)? (?:of|for)|cannot get address of schedd|Collector has no record of"
    r"|Extra Info: You probably saw|Unable to locate (?:local|remote) (?:schedd|daemon)"
    r"|Failed to (?:connect to (?:local )?queue manager|commit job submission|create (?:proc|cluster)\b"
    r"|process job credential|parse command file|open command file|queue job\b)"
    r"|on Line \d{1,9} of |Submit requirement \S+ |store_cred\b|The credmon did not|Number of submitted jobs would"
    r"|Couldn't (?:find/\w+ all jobs|contact the condor_collector)|Queue transaction failed"
    r"|Failed to set attribute \"|Unable to fetch job ad|\"\S{1,300}\" already exists"
    rf"|File specified in CONDOR_CONFIG|Neither the environment variable CONDOR_CONFIG|{STACK})"
    r"|-- (?:Failed to fetch ads|Parse error in constraint)|Error: communication error"
    r"|[\w.]{0,60}HTCondor\w{0,20}(?:Error|Exception): |^condor_\w{1,20}: "
)
"""Words that only HTCondor's tools print."""
OF_ANY_PROGRAM = re.compile(r"(?:ERROR|Error)(?::|$)")
