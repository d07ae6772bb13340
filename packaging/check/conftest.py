"""The release check: what is built, installed as sites install it. Run it with ./dev release."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.accounts import make_accounts

CHECKOUT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session", autouse=True)
def _accounts():
    make_accounts()


@pytest.fixture(scope="session")
def folder():
    """Outside the checkout, and readable by every account, which pytest's own folders are not."""
    path = Path(tempfile.mkdtemp(prefix="medic-release-", dir="/var/tmp"))
    path.chmod(0o755)
    yield path
    shutil.rmtree(path)


@pytest.fixture(scope="session")
def built(folder):
    """What there is to install, by kind. The git URL gives the last commit, and the rest the working tree."""
    subprocess.run([CHECKOUT / "packaging/build.sh", folder / "dist"], check=True)
    patterns = {"wheel": "*.whl", "sdist": "*.tar.gz", "deb": "*.deb", "rpm": "*.rpm"}
    files = {kind: next((folder / "dist").glob(pattern)) for kind, pattern in patterns.items()}
    return {**files, "git": f"git+{CHECKOUT.as_uri()}"}
