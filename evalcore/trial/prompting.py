"""Gives the agent its case: one prompt, all turns at once, or turn by turn."""

from collections.abc import Mapping
from dataclasses import replace

from evalcore.engines.protocol import Engine, Turn
from evalcore.errors import SkilltrialError
from evalcore.records.dialogue import Dialogue
from evalcore.records.trial import TrialSpec
from evalcore.suite.model import Case, Suite
from evalcore.trial.session import Ended, Session
from evalcore.trial.simulated_user import SimulatedUser
from evalcore.trial.turn_by_turn import Conversation
from evalcore.wording import listing


def conversation_secrets(suite: Suite, engine: Engine, environ: Mapping[str, str]) -> list[str]:
    """The simulated user's keys. Raises SkilltrialError if a conversation of the suite could not be held."""
    stuck = [f"{case.id} ({', '.join(needs)})" for case in suite.cases if (needs := _needs_of_session(case))]
    if stuck and not engine.capabilities.resumes:
        raise SkilltrialError(
            f"{engine.spec.name} cannot resume a session here, so it would get all turns at once. These cases cannot "
            f"work that way: {listing(stuck)}. Choose an engine that resumes, or leave them out with "
            "--exclude-case-name."
        )
    # The entry file names one simulator for all cases.
    users = (_user_of(case.dialogue, environ) for case in suite.cases if case.dialogue)
    return next((user.model.secrets for user in users if user), [])


async def converse(
    session: Session, first: Turn, spec: TrialSpec, environ: Mapping[str, str], deadline: float
) -> Ended:
    """`first` has all that every turn shares."""
    until_loaded = [skill.name for skill in spec.skills if skill.tested and spec.task.until_loaded]
    dialogue = spec.task.dialogue
    if dialogue is None:
        return await session.take(replace(first, prompt=spec.prompt), deadline, until_loaded)
    if dialogue.needs_resuming and not session.engine.capabilities.resumes:
        ended = await session.take(_all_at_once(first, spec, dialogue), deadline, until_loaded)
        return replace(ended, reply=replace(ended.reply, notes=(*ended.reply.notes, _at_once_note(spec, dialogue))))
    return await Conversation(
        session, first, spec, dialogue, _user_of(dialogue, environ), deadline, until_loaded
    ).hold()


def _user_of(dialogue: Dialogue, environ: Mapping[str, str]) -> SimulatedUser | None:
    if dialogue.simulator is None:
        return None
    # Its HTTP client is slow to import.
    from evalcore.trial.simulator_model import SimulatorModel

    return SimulatedUser(SimulatorModel(dialogue.simulator, environ), dialogue.scenario)


def _needs_of_session(case: Case) -> list[str]:
    """What in the case depends on seeing each reply before the next message."""
    dialogue = case.dialogue
    if not (dialogue and dialogue.needs_resuming):
        return []
    needs = {
        "the simulated user": dialogue.simulator is not None,
        "captures": any(turn.capture for turn in dialogue.turns),
        "post-conditions": any(turn.post_condition for turn in dialogue.turns),
        "turn rules": any(check.turn for check in case.checks),
    }
    return [name for name, needed in needs.items() if needed]


def _all_at_once(first: Turn, spec: TrialSpec, dialogue: Dialogue) -> Turn:
    messages = (spec.prompt, *(turn.content or "" for turn in dialogue.turns[1:]))
    return replace(first, prompt="\n\n".join(messages), brief=first.brief and replace(first.brief, messages=messages))


def _at_once_note(spec: TrialSpec, dialogue: Dialogue) -> str:
    timed = " The turns' own timeout_seconds did not apply." * any(turn.timeout_seconds for turn in dialogue.turns)
    return f"{spec.engine.name} cannot resume a session here, so it got all of a case's turns at once.{timed}"
