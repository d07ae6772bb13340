import re

import pytest

from htcondor_medic.attributes import OF_JOBS
from htcondor_medic.cli.output import seconds_in
from htcondor_medic.condor.config import Config
from htcondor_medic.faults.catalog import FAULTS, read_settings
from htcondor_medic.install import drop_in


def read(**knobs):
    return read_settings(Config(knobs, "schedd"))


def test_the_drop_in_shows_the_real_defaults_and_sets_no_knob():
    text = drop_in.drop_in()
    shown = dict(re.findall(r"(?m)^# (MEDIC_[A-Z_]+) = ?(.*)", text))
    shown["MEDIC_STATE_DIR"] = "/log/medic"
    assert len(shown) >= 8 and read(**shown) == read()
    assert not re.search(r"(?m)^MEDIC_", text)


def test_the_drop_in_guards_every_job_attribute():
    protected, _, transform = drop_in.drop_in().partition("PROTECTED_JOB_ATTRS =")[2].partition("\n\n")
    names = set(OF_JOBS)
    assert set(re.findall(r"Medic\w+", protected)) == set(re.findall(r"DELETE (\w+)", transform)) == names
    assert set(re.findall(r"unparse\((\w+)\)", transform)) == names


def test_knobs_may_be_expressions_in_any_case_and_for_one_daemon():
    knobs = {"MEDIC_GRACE": "5 * 60", "MEDIC_GRACE_BLACKHOLE": "7", "MEDIC_HEAL": "safe,blackhole"}
    settings = read(**knobs, **{"SCHEDD.MEDIC_PERIOD": "9", "STARTD.MEDIC_PERIOD": "1"})
    assert (settings.period, settings.grace_for("GhostJob"), settings.grace_for("BlackHole")) == (9, 300, 7)
    assert (settings.heal, settings.problems) == ({"OrphanedClaim", "StuckRemoval", "BlackHole"}, ())
    assert read(MEDIC_DISABLE="ALL").disabled == set(FAULTS)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("MEDIC_PERIOD", value) for value in ("0", "5m", "true", "1 +", '"60"', "1e99")),
        ("MEDIC_GRACE", "-1"),
        ("MEDIC_HEAL", "InstanceLock"),
        ("MEDIC_HEAL", "ALL"),
        ("MEDIC_HEAL_DRY_RUN", "maybe"),
        ("MEDIC_STATE_DIR", "relative"),
    ],
)
def test_a_bad_value_is_named_and_gives_way_to_the_default(name, value):
    settings = read(**{name: value})
    assert [problem.what for problem in settings.problems] == [name]
    assert vars(settings) == {**vars(read()), "problems": settings.problems}


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90", 90), ("15m", 900), ("1h30m", 5400), ("2 days", 172800), ("", None), ("-5", None), ("5 months", None)],
)
def test_durations(text, seconds):
    assert seconds_in(text) == seconds
