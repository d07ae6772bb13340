"""Archives and folders: what is attached is read, or the report says that it was not."""

import gzip
import io
import os
import random
import tarfile
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from htcondor_medic.saved.attached import archives, folders
from tests.unit.logs import cases, diagnose, verdicts, write

RESET = {("ClaimFailure", "Reset", cases.HOST)}
FAILURE, HEALTHY = cases.unreachable(0).encode(), cases.spawned(0).encode()
CORE = random.Random(1).randbytes(900_000)


def tar(files, compression="gz"):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode=f"w:{compression}") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def zipped(files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


def beside_a_healthy_log(folder, content):
    return diagnose(write(folder, {"MasterLog": HEALTHY, "attached": content}))


def why(report):
    assert report["status"] != "OK"
    return " ".join(gap["why"] for gap in report["unchecked"])


@pytest.mark.parametrize(
    "content",
    [
        zipped({"log/SchedLog": FAILURE}),
        tar({"core": CORE, "SchedLog": FAILURE}),
        tar({"MasterLog": HEALTHY, "SchedLog.gz": gzip.compress(FAILURE)}, ""),
        tar({"ap.zip": zipped({"old.tar.xz": tar({"SchedLog": FAILURE}, "xz")})}, "bz2"),
        gzip.compress(gzip.compress(FAILURE)),
    ],
    ids=["zip", "after a core file", "gzip in tar", "nested", "twice"],
)
def test_a_log_is_found_however_it_is_packed(tmp_path, content):
    report = beside_a_healthy_log(tmp_path, content)
    assert verdicts(report) == RESET and not report["unchecked"]
    assert sorted(os.listdir(tmp_path)) == ["MasterLog", "attached"]


@pytest.mark.parametrize("pack", [tar, zipped])
def test_an_archives_rotated_files_are_read_in_order_and_cited_by_their_paths(tmp_path, pack):
    content = pack({"./log/SchedLog": cases.started(60).encode(), "./log/SchedLog.old": FAILURE})
    (finding,) = beside_a_healthy_log(tmp_path, content)["findings"]
    assert finding["resolved"] and finding["evidence"][0]["source"] == f"{tmp_path}/attached/log/SchedLog.old"


def encrypted():
    content = bytearray(zipped({"SchedLog": FAILURE}))
    content[content.rindex(b"PK\x01\x02") + 8] |= 1
    return bytes(content)


def nested(times):
    return gzip.compress(nested(times - 1)) if times else FAILURE


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"\x28\xb5\x2f\xfd" + bytes(20), "zstd file; unpack it first"),
        (encrypted(), "encrypted"),
        (nested(9), "packed over 8 times"),
        (zipped({"SchedLog": FAILURE})[:-30], "damaged"),
        (tar({"MasterLog": HEALTHY, "SchedLog": FAILURE}, "")[:1024], "ends early"),
        (tar({"core": CORE, "SchedLog": FAILURE})[:500_000], "ends early"),
    ],
    ids=["zstd", "encrypted", "too deep", "cut zip", "tar cut between files", "cut tgz"],
)
def test_what_cannot_be_unpacked_is_unknown(tmp_path, content, words):
    assert words in why(beside_a_healthy_log(tmp_path, content))


@pytest.mark.parametrize("pack", [tar, zipped])
@pytest.mark.parametrize(
    ("limit", "value", "files", "words"),
    [
        ("FREE_EXPANSION", 1 << 16, {"SchedLog": HEALTHY * 50_000}, "200 times its size"),
        ("MAX_MEMBERS", 5, {f"{number}.log": HEALTHY for number in range(6)}, "over 5 files"),
        ("MAX_HELD", 1 << 16, {"inner.zip": zipped({"core": CORE})}, "MiB of memory"),
    ],
    ids=["size", "count", "memory"],
)
def test_each_limit_is_named_when_it_is_met(tmp_path, monkeypatch, pack, limit, value, files, words):
    monkeypatch.setattr(archives, limit, value)
    assert words in why(beside_a_healthy_log(tmp_path, pack(files)))


@settings(max_examples=60)
@given(st.sampled_from([tar, zipped, lambda files: tar(files, "")]), st.integers(0, 600), st.binary(max_size=4))
def test_a_damaged_archive_does_not_stop_the_other_files(tmp_path_factory, pack, place, damage):
    content = pack({"StartLog": HEALTHY})
    files = {"a": content[:place] + damage + content[place + len(damage) :], "b": FAILURE}
    assert verdicts(diagnose(write(tmp_path_factory.getbasetemp() / "damaged", files))) == RESET


def test_a_linked_folder_is_read_once(tmp_path):
    write(tmp_path / "elsewhere", {"SchedLog": FAILURE})
    top = write(tmp_path / "top", {"MasterLog": HEALTHY})
    for name, target in {"ap": "../elsewhere", "again": "../elsewhere", "itself": "."}.items():
        (top / name).symlink_to(target)
    report = diagnose(top)
    assert [finding["count"] for finding in report["findings"]] == [1] and not report["unchecked"]


@pytest.mark.parametrize("make", [lambda path: path.symlink_to("gone"), lambda path: path.symlink_to(path), os.mkfifo])
def test_a_log_that_is_no_file_is_unknown(tmp_path, make):
    make(write(tmp_path, {"MasterLog": HEALTHY}) / "SchedLog")
    assert [gap["what"] for gap in diagnose(tmp_path)["unchecked"]] == [str(tmp_path / "SchedLog")]


def test_folders_have_limits_on_depth_and_count(tmp_path, monkeypatch):
    write(tmp_path, {"MasterLog": HEALTHY}).joinpath(*"d" * 101).mkdir(parents=True)
    assert "over 100 levels" in why(diagnose(tmp_path))
    monkeypatch.setattr(folders, "MAX_FILES", 50)
    assert "over 50 files" in why(diagnose(tmp_path))


def test_our_own_state_is_not_read_in_a_folder_or_an_archive(tmp_path):
    state = {"state.jsonl": b"{}", "findings.jsonl": FAILURE, "debug.log": FAILURE}
    write(tmp_path, {"MasterLog": HEALTHY, "copy.tgz": tar({f"medic/schedd/{name}": state[name] for name in state})})
    write(write(tmp_path / "medic", {}) / "schedd", state)
    assert diagnose(tmp_path)["status"] == "OK"
    assert verdicts(diagnose(write(tmp_path / "medic", {"SchedLog": FAILURE}))) == RESET
