"""Healing that an admin asks for. It ignores MEDIC_HEAL and MEDIC_HEAL_AFTER, and keeps every other safeguard."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from htcondor_medic.attributes import cluster_of
from htcondor_medic.condor.config import Config
from htcondor_medic.heal.healer import Healer
from htcondor_medic.heal.planner import Decision, Reason, Step
from htcondor_medic.model import Symptom
from htcondor_medic.run.healing_stage import population
from htcondor_medic.run.host_check import pass_by_hand
from htcondor_medic.run.pool_pause import follow_pool_pause
from htcondor_medic.store.directory import HookDirectory


class Proposal:
    """What could be done for one daemon now. With `targets`, only for the jobs, clusters and slots that they name."""

    def __init__(self, config: Config, targets: Sequence[str]) -> None:
        self._config, self._targets = config, targets
        self.result = result = pass_by_hand(config)
        with contextlib.suppress(OSError):  # an account that cannot write there cannot heal either
            follow_pool_pause(result.context, HookDirectory(config).path.parent, may_act=True)
        self.healer = Healer(result.context, HookDirectory(config).path, result.symptoms)
        self.decisions = self.healer.plan(
            result.state.ages, population(result), choose=lambda one: named_by(one, targets)
        )

    def dry_run(self, decision: Decision) -> Decision:
        due = decision.step in (Step.ACT, Step.DRY_RUN)
        return self.healer.carry_out(replace(decision, reason=Reason.DRY_RUN)) if due else decision

    def carry_out(self, agreed: Sequence[Decision], say: Callable[[str], None]) -> bool:
        """Says whether all went well. The admin may have taken minutes to agree, so it plans again, under the lock."""
        left = {subject for decision in agreed for subject in self.healer.subjects(decision.symptoms)}
        with HookDirectory(self._config).locked(wait=60):
            now = Proposal(self._config, self._targets)
            healer, daemons = now.healer, now.result.context.daemons
            for decision in now.decisions:
                if decision.step is Step.ACT and left.issuperset(healer.subjects(decision.symptoms)):
                    daemons.restart_budget()
                    done = healer.carry_out(decision)
                    say(f"Asked to {healer.describe(done)}." if done.step is Step.ACT else done.sentence)
                    left.difference_update(healer.subjects(decision.symptoms) if done.step is Step.ACT else ())
            if left:
                say("Not everything was done. Run this again to see what is left.")
            time.sleep(2)
            daemons.restart_budget()
            outcomes = healer.check_outcomes()
        for outcome in outcomes:
            say(f"{'Worked' if outcome['worked'] else 'Failed'}: {outcome['text']}.")
        if healer.without_outcome:
            say("The hook will check the outcome: see condor_medic journal.")
        return not left and all(outcome["worked"] for outcome in outcomes)


def named_by(symptom: Symptom, targets: Sequence[str]) -> Symptom | None:
    """The part of a symptom that the targets name."""
    finding = symptom.finding
    if not targets or any(slot in targets or slot.partition("@")[0] in targets for slot in finding.slots):
        return symptom
    jobs = tuple(job for job in finding.jobs if job in targets or cluster_of(job) in targets)
    return symptom.with_finding(jobs=jobs) if jobs and not finding.slots else None
