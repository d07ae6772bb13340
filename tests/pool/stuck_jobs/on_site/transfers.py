"""Jobs whose images, URLs or credentials fail them."""

from tests.pool.stuck_jobs.on_site import server
from tests.pool.stuck_jobs.on_site.case import RUNNING, WORKS, Scene, Trouble, directory, submit, submits
from tests.pool.stuck_jobs.on_site.held import code
from tests.site.hosts import add_apptainer

_LOOPS = "NumShadowStarts >= 5"
_CERTIFICATE = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=user -days 1 -keyout key -out cert 2>/dev/null"
_PROXY = "; cat cert key > proxy; chmod 600 proxy; export _CONDOR_CRED_MIN_TIME_LEFT=0"
_NOT_ITS_SIZE = "(?i)shorter or smaller|save checkpoints"


def _runs_where_its_directory_is_not_mounted(site):
    shared = directory(site)
    site["ep1"].run("mount", "-t", "tmpfs", "-o", "mode=755", "hidden", shared)
    return submit(site, f"should_transfer_files = NO\ninitialdir = {shared}/run", before=f"mkdir {shared}/run")


SCENES = [
    Scene(
        [
            Trouble(
                "Its input URL gives 404",
                submits("transfer_input_files = SERVER/404/ref.fa"),
                code(13),
                ("404", "ref.fa"),
                false=("(?i)server may be down",),
            ),
            Trouble(
                "Its input URL gives 503",
                submits("transfer_input_files = SERVER/503/ref.fa"),
                code(13),
                ("503", "(?i)server"),
                who="Owner Admin Nobody",
                false=("404",),
            ),
            Trouble(
                "Its server accepts and never answers",
                submits("transfer_input_files = SERVER/silent/ref.fa"),
                code(13),
                ("(?i)lack of progress|no progress|no data|did not answer|timed out",),
                who="Owner Admin Nobody",
            ),
            Trouble(
                "Its upload is refused",
                submits('transfer_output_files = r\ntransfer_output_remaps = "r = SERVER/put/r"', "echo 1 > r"),
                code(12),
                ("403", "(?i)credential|token|permission"),
            ),
            Trouble(
                "It lacks an OAuth credential",
                submits('+OAuthServicesNeeded = "scitokens"'),
                code(4),
                ("scitokens", "(?i)no credential|missing|has none|not (been )?(stored|found|available)|does not have"),
                who="Owner Admin",
            ),
            Trouble(
                "Its proxy has expired",
                submits(
                    "x509userproxy = proxy",
                    WORKS,
                    before=f"faketime -f -86380 {_CERTIFICATE}{_PROXY}",
                    then="sleep 20",
                ),
                f"{RUNNING} && x509UserProxyExpiration < time() - 60",
                ("(?i)proxy", "expired"),
            ),
            Trouble(
                "Its machine has not mounted the shared file system",
                _runs_where_its_directory_is_not_mounted,
                "JobStatus == 5",
                ("ep1", "(?i)mount|shared file system"),
                who="Admin",
            ),
        ],
        before=server.start,
    ),
    Scene(
        [
            Trouble(
                "Its image is corrupt",
                submits("container_image = bad.sif", before="head -c 100k /dev/urandom > bad.sif"),
                _LOOPS,
                ("image format not recognized",),
                false=(_NOT_ITS_SIZE,),
            ),
            Trouble(
                "Its image does not exist",
                submits("container_image = /cvmfs/unpacked.example.org/tf:2.99\ntransfer_container = false"),
                _LOOPS,
                ("tf:2.99", "(?i)no such file|does not exist"),
                who="Owner Admin",
                false=(_NOT_ITS_SIZE,),
            ),
            Trouble(
                "Its proxy was deleted after it was submitted",
                submits("x509userproxy = proxy", before=_CERTIFICATE + _PROXY, then="rm proxy"),
                _LOOPS,
                ("(?i)proxy", "(?i)does not exist|missing|cannot be read|no such file"),
            ),
        ],
        before=lambda site: add_apptainer(site["ep1"]),
    ),
]
