import pytest

from htcondor_medic.detect.tracker import track
from htcondor_medic.settings import Settings
from tests.unit.builders import T0, moment, symptom, unknown_of


class Passes:
    def __init__(self):
        self.ages, self.before = {}, None

    def __call__(self, now, *symptoms, unknown=(), **options):
        now = now.after(self.before)
        found, self.ages = track(
            symptoms,
            self.ages,
            unknown_of(*unknown),
            Settings(grace=120),
            now=now,
            elapsed=now.elapsed(self.before),
            **options,
        )
        self.before = now
        return found

    @property
    def confirmed_for(self):
        return self.ages[symptom().key].confirmed_for


@pytest.fixture
def run():
    return Passes()


def test_a_symptom_becomes_a_finding_after_its_grace_and_keeps_its_start(run):
    assert [run(moment(at), symptom()) for at in (0, 60)] == [[], []]
    assert [found.finding.since for at in (119.5, 180) for found in run(moment(at), symptom())] == [T0, T0]


def test_a_symptom_that_misses_a_pass_starts_again(run):
    run(moment(0), symptom())
    run(moment(60))
    assert not run(moment(120), symptom())


def test_the_grace_starts_after_htcondors_own_timeout(run):
    leaving = symptom(since=T0, htcondor_timeout=600)
    assert [at for at in range(0, 800, 60) if run(moment(at), leaving)] == [720, 780]


def test_a_symptom_that_knows_its_own_start_is_found_on_the_first_pass(run):
    assert run(moment(500), symptom(since=T0))


@pytest.mark.parametrize("jump", [86400, -86400])
def test_a_clock_jump_neither_ages_a_symptom_nor_holds_it_up(run, jump):
    run(moment(0))
    seen = [bool(run(moment(at, jump=jump), symptom(since=T0 + 30))) for at in (60, 120, 180)]
    assert seen == [False, False, True]


def test_one_pass_waives_the_grace_only_for_what_is_certain(run):
    found = run(moment(0), symptom("a", certain=True), symptom("b"), one_pass=True)
    assert [each.subject for each in found] == ["a"]


@pytest.mark.parametrize(
    "interruption",
    [
        pytest.param(lambda run: run(moment(240), unknown=["OrphanedClaim"]), id="a pass that could not look"),
        pytest.param(lambda run: run(moment(240), symptom(cause="ScheddHung")), id="another cause"),
        pytest.param(lambda run: run(moment(240, boot="boot-2"), symptom()), id="a reboot"),
        pytest.param(lambda run: run(moment(240), symptom(), unknown=["OrphanedClaim"]), id="seen, but not all of it"),
    ],
)
def test_a_finding_keeps_its_start_but_is_confirmed_again_after(run, interruption):
    for at in (0, 60, 120, 180):
        run(moment(at), symptom())
    assert run.confirmed_for == 60
    interruption(run)
    assert [found.finding.since for found in run(moment(300), symptom())] == [T0]
    assert run.confirmed_for == 0


def test_time_in_which_no_pass_ran_does_not_count_as_confirmed(run):
    for at in (0, 60, 120, 4000):
        run(moment(at), symptom())
    assert run.confirmed_for == 0


def test_a_gap_about_another_subject_does_not_hold_a_finding_back(run):
    for at in (0, 60, 120, 180):
        run(moment(at), symptom(), unknown=["OrphanedClaim", ["another"]])
    assert run.confirmed_for == 60
