import importlib
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from htcondor_medic.clock import ClockReading
from htcondor_medic.detect.tracker import SymptomAge, track
from htcondor_medic.faults.catalog import FAULTS
from htcondor_medic.heal.planner import PastAction, Situation, Step, plan, subjects
from htcondor_medic.model import Healable
from htcondor_medic.settings import Settings
from htcondor_medic.store import journal, state
from tests.unit.builders import T0, symptom, unknown_of

HEALING = Settings(heal=frozenset({"OrphanedClaim", "StuckRemoval", "ClaimFailure"}), heal_after=300, heal_limit=3)
REMEDIES = {name: remedy for name, fault in FAULTS.items() for remedy in fault.remedies.values()}
OLD_ENOUGH = SymptomAge("OrphanedClaim", "a", "Forgotten", T0, 0, 1000, 1000, 300)


def steps(findings, age=OLD_ENOUGH, **situation):
    situation = Situation(**{"settings": HEALING, "remedies": REMEDIES, "population": 100, **situation})
    return [(d.step, d.sentence) for d in plan(findings, {each.key: age for each in findings}, situation)]


def past(subject="other", age=10, has_outcome=True):
    return PastAction(age, frozenset({symptom(subject).key}), has_outcome)


@pytest.mark.parametrize(
    ("situation", "step", "words"),
    [
        ({}, Step.ACT, "acting"),
        ({"age": OLD_ENOUGH._replace(confirmed_for=299)}, Step.WAIT, "MEDIC_HEAL_AFTER"),
        ({"age": OLD_ENOUGH._replace(htcondor_timeout=600, observed_for=599)}, Step.WAIT, "MEDIC_HEAL_AFTER"),
        ({"age": OLD_ENOUGH._replace(confirmed_for=0), "by_hand": True, "settings": Settings()}, Step.ACT, "acting"),
        ({"age": OLD_ENOUGH._replace(unknown=True), "by_hand": True}, Step.WAIT, "could be checked"),
        ({"obstacle": "it is paused", "by_hand": True}, Step.HOLD, "paused"),
        ({"history": [past()] * 3}, Step.HOLD, "MEDIC_HEAL_LIMIT"),
        ({"history": [past(age=3600)] * 3}, Step.ACT, "acting"),
        ({"history": [past("a", age=9000)] * 3}, Step.HOLD, "3 attempts"),
        ({"history": [past("a", has_outcome=False)]}, Step.WAIT, "outcome"),
        ({"settings": replace(HEALING, dry_run=True)}, Step.DRY_RUN, "MEDIC_HEAL_DRY_RUN"),
    ],
)
def test_each_condition_has_its_sentence(situation, step, words):
    ((decided, sentence),) = steps([symptom()], **situation)
    assert decided is step and words in sentence


def test_a_fault_that_the_knob_does_not_name_is_not_even_considered():
    assert steps([symptom()], settings=Settings()) == []


@pytest.mark.parametrize(
    ("failing", "population", "heals_in_mass_failure", "mass_failure"),
    [(5, 19, False, True), (5, 20, False, False), (4, 4, False, False), (5, 5, True, False)],
)
def test_a_mass_failure_is_five_subjects_and_over_a_quarter(failing, population, heals_in_mass_failure, mass_failure):
    decided = steps(
        [symptom(str(at), healable=Healable(in_mass_failure=heals_in_mass_failure)) for at in range(failing)],
        population=population,
    )
    assert all("so many fail" in sentence for _, sentence in decided) is mass_failure


@pytest.mark.parametrize(("htcondor_timeout", "step"), [(0, Step.HOLD), (600, Step.ACT)])
def test_subjects_in_their_grace_make_a_mass_failure_unless_htcondor_still_has_time(htcondor_timeout, step):
    young = OLD_ENOUGH._replace(htcondor_timeout=htcondor_timeout, age=10, observed_for=10, confirmed_for=None)
    ages = {symptom().key: OLD_ENOUGH, **{symptom(str(at)).key: young for at in range(30)}}
    (decision,) = plan([symptom()], ages, Situation(HEALING, REMEDIES, population=100))
    assert decision.step is step


def test_naming_one_subject_by_hand_does_not_hide_the_mass_failure():
    many = [symptom(str(at)) for at in range(8)]
    (decision,) = plan(
        many, {}, Situation(HEALING, REMEDIES, by_hand=True), lambda each: each if each is many[0] else None
    )
    assert "so many fail" in decision.sentence


def test_a_dry_run_uses_none_of_the_limit():
    decided = steps([symptom(str(at)) for at in range(4)], settings=replace(HEALING, dry_run=True, heal_limit=1))
    assert [step for step, _ in decided] == [Step.DRY_RUN] * 4


def test_a_clusters_stuck_jobs_are_one_action():
    jobs = [f"{cluster}.{proc}" for cluster in (1, 2) for proc in range(100)]
    stuck = [symptom(job, "StuckRemoval", jobs=(job,), healable=Healable(in_mass_failure=True)) for job in jobs]
    assert [step for step, _ in steps(stuck)] == [Step.ACT] * 2


SUBJECTS = "abcdefg"
PASS = st.fixed_dictionaries(
    {
        "changes": st.dictionaries(st.sampled_from(SUBJECTS), st.sampled_from(["healthy", "sick", "hung"]), max_size=2),
        "mishap": st.sampled_from([None] * 12 + ["unknown", "pause", "state lost", "reboot", "asleep"]),
        "jump": st.sampled_from([0] * 8 + [86400, -86400]),
    }
)


def test_over_any_history_it_acts_only_on_what_has_stood_and_within_every_limit():
    acted_in_all = []

    @settings(max_examples=120)
    @given(st.lists(PASS, min_size=30, max_size=90), st.integers(0, 4), st.sampled_from([7, 100]))
    def check(history, limit, population):
        knobs = replace(HEALING, heal_limit=limit, heal_after=120, grace=60)
        world, stored, intents, acted = dict.fromkeys(SUBJECTS[:3], "sick"), state.encode(state.State()), [], []
        sick_for, true_time, booted_at, offset = Counter(), 0, -9000, 0
        for event in history:
            world.update(event["changes"])
            mishap = event["mishap"]
            true_time += 3000 if mishap == "asleep" else 60
            booted_at = true_time - 30 if mishap == "reboot" else booted_at
            # After a reboot there is only the clock to go by, so one that is also set forward is beyond any guard.
            offset += event["jump"] if not any(later["mishap"] == "reboot" for later in history) else 0
            memory = state.State() if mishap == "state lost" else state.decode(stored.encode())
            now = ClockReading(T0 + true_time + offset, true_time - booted_at, str(booted_at)).after(memory.clock)
            seen = {} if mishap == "unknown" else {name: how for name, how in world.items() if how != "healthy"}
            sick_for = Counter({name: sick_for[name] + 1 for name, how in seen.items() if how == "sick"})

            symptoms = [
                symptom(name, cause=how, healable=Healable() if how == "sick" else None) for name, how in seen.items()
            ]
            unknown = unknown_of("OrphanedClaim" if mishap == "unknown" else None)
            findings, memory.ages = track(
                symptoms, memory.ages, unknown, knobs, now=now, elapsed=now.elapsed(memory.clock)
            )
            memory.clock = now
            stored = state.encode(memory)
            earlier = [PastAction(journal.age(entry, now), entry["subjects"], True) for entry in intents]
            situation = Situation(knobs, REMEDIES, earlier, population, "it is paused" if mishap == "pause" else None)
            for decision in plan(findings, memory.ages, situation):
                assert decision.sentence.endswith(".")
                if decision.step is not Step.ACT:
                    continue
                (target,) = decision.symptoms
                assert mishap not in ("pause", "unknown", "asleep", "reboot", "state lost")
                assert sick_for[target.subject] >= 3
                assert len(symptoms) < 5 or len(symptoms) <= population / 4
                acted.append((true_time, target.subject))
                intents.append(
                    {
                        **now.to_json(),
                        "time": now.wall,
                        "subjects": frozenset(subjects(target, REMEDIES[target.finding.fault])),
                    }
                )
            assert sum(true_time - when < 3600 for when, _ in acted) <= limit
            assert max(Counter(name for _, name in acted).values(), default=0) <= 3
        acted_in_all.extend(acted)

    check()
    assert len(acted_in_all) > 100


@pytest.mark.parametrize("remedy", REMEDIES.values(), ids=REMEDIES)
def test_each_declared_remedy_has_its_action(remedy):
    assert callable(importlib.import_module(f"htcondor_medic.heal.remedies.{remedy.module}").Action.act)
