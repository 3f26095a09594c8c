"""Counts what all the turns say about a skill, and keeps the most telling prompts. Its memory use is bounded."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import get_args

from evalcore.records.usage import Signal, UsagePrompt
from evalcore.redaction import MASK
from evalcore.reports.paging import clip
from evalcore.suite.model import Case
from evalcore.usage.masking import masked
from evalcore.usage.resemblance import Resemblance, resemblances
from evalcore.usage.signals import Sighting, Subject, sightings
from evalcore.usage.turns import Conversation
from evalcore.wording import shorten

SIGNALS: tuple[Signal, ...] = get_args(Signal)
MOST_PER_SIGNAL = 50
_BATCH_PROMPTS = 1_000
_BATCH_CHARACTERS = 8_000_000
_LONGEST_TEXT = 700
_LONGEST_FOLLOW_UP = 200
_LONGEST_MASKED = 30_000


@dataclass
class _Lead:
    rank: tuple[bool, bool, float, float]
    sighting: Sighting | None
    resemblance: Resemblance
    times: int = 1
    prompt: UsagePrompt | None = None


class Survey:
    """`offered` is counted by engine and by how the skill was listed."""

    def __init__(self, subject: Subject, conversations: Iterable[Conversation]) -> None:
        self.conversations = 0
        self.offered: Counter[tuple[str, str]] = Counter()
        self.loaded: Counter[str] = Counter()
        self.signals: Counter[Signal] = Counter()
        self._subject = subject
        self._leads: dict[Signal, dict[tuple[str, int], _Lead]] = {signal: {} for signal in SIGNALS}
        self._cases = {_fingerprint(case.prompt): case for case in subject.cases}
        self._has_masked_case = any(MASK in case.prompt for case in subject.cases)
        wanted = [case.prompt for case in subject.cases if case.should_trigger is not False and not case.holdout]
        self._texts = [f"{subject.name} {subject.description}", *wanted]

        batch: list[Sighting] = []
        size = 0
        for conversation in conversations:
            self.conversations += 1
            for sighting in sightings(conversation, subject):
                self._count(sighting)
                size += len(sighting.turn.prompt)
                if sighting.signal:
                    batch.append(sighting)
                if len(batch) >= _BATCH_PROMPTS or size >= _BATCH_CHARACTERS:
                    self._rank(batch)
                    batch, size = [], 0
        self._rank(batch)

    @property
    def prompts(self) -> list[UsagePrompt]:
        leads = (lead for signal in SIGNALS for lead in self._leads[signal].values())
        return [lead.prompt.replace(times=lead.times) for lead in leads if lead.prompt]

    def _count(self, sighting: Sighting) -> None:
        self.offered[sighting.conversation.engine, self._subject.listed_in(sighting.turn) or "unknown"] += 1
        if sighting.load:
            self.loaded["by_hand" if sighting.load.by_hand else "by_model"] += 1

    def _rank(self, batch: list[Sighting]) -> None:
        found = resemblances([each.turn.prompt for each in batch], self._subject.name, self._texts)
        for sighting, resemblance in zip(batch, found, strict=True):
            if sighting.signal and (sighting.signal != "resembles" or resemblance.words):
                self.signals[sighting.signal] += 1
                self._add(sighting, resemblance, self._leads[sighting.signal])
        for signal, leads in self._leads.items():
            best = sorted(leads.items(), key=lambda item: item[1].rank, reverse=True)[:MOST_PER_SIGNAL]
            self._leads[signal] = dict(best)
            # Masking is slow, so it waits until a prompt is among the best. The conversation is let go of then.
            for _, lead in best:
                if lead.sighting:
                    lead.prompt, lead.sighting = self._shown(lead.sighting, signal, lead.resemblance), None

    def _add(self, sighting: Sighting, resemblance: Resemblance, leads: dict[tuple[str, int], _Lead]) -> None:
        turn, fingerprint = sighting.turn, _fingerprint(sighting.turn.prompt)
        if (case := self._cases.get(fingerprint)) and case.holdout:
            return
        # A skill that was not offered could not be missed, and a call by hand says nothing of the description.
        rank = (
            self._subject.listed_in(turn) != "absent",
            not (sighting.load and sighting.load.by_hand),
            resemblance.score,
            turn.time.timestamp() if turn.time else 0,
        )
        key, lead = (sighting.conversation.engine, fingerprint), _Lead(rank, sighting, resemblance)
        if same := leads.get(key):
            lead = max(lead, same, key=lambda each: each.rank)
            lead.times = same.times + 1
        leads[key] = lead

    def _case_with(self, prompt: str) -> Case | None:
        """A case that was started from a prompt has it in its masked form."""
        case = self._cases.get(_fingerprint(prompt))
        if case is None and self._has_masked_case and len(prompt) <= _LONGEST_MASKED:
            return self._cases.get(_fingerprint(masked(prompt)))
        return case

    def _shown(self, sighting: Sighting, signal: Signal, resemblance: Resemblance) -> UsagePrompt | None:
        turn, case = sighting.turn, self._case_with(sighting.turn.prompt)
        if case and case.holdout:
            return None
        shown = masked(shorten(turn.prompt, _LONGEST_MASKED))
        if MASK in shown and resemblance.words:
            # A shared word may be the very password that was masked.
            (resemblance,) = resemblances([shown.replace(MASK, " ")], self._subject.name, self._texts)
        others = [load.skill for load in turn.loads if not sighting.load or load.skill != sighting.load.skill]
        follow_up = sighting.followed_by
        if follow_up and (later := self._case_with(follow_up)) and later.holdout:
            follow_up = None
        return UsagePrompt(
            id=sighting.id,
            text=clip(shown, _LONGEST_TEXT),
            engine=sighting.conversation.engine,
            signal=signal,
            loaded=sighting.load is not None,
            offered=self._subject.listed_in(turn),
            time=turn.time,
            times=1,
            other_skills=tuple(clip(masked(name), 100) for name in list(dict.fromkeys(others))[:5]),
            shared_words=tuple(clip(word, 40) for word in resemblance.words[:8]),
            followed_by=_excerpt(follow_up, _LONGEST_FOLLOW_UP) if follow_up else None,
            case_id=clip(case.id, 200) if case else None,
        )


def _excerpt(prompt: str, size: int) -> str:
    """Far more is masked than is shown, since a key that the cut had split would no longer be known by its shape."""
    return clip(masked(shorten(prompt, _LONGEST_MASKED)), size)


def _fingerprint(prompt: str) -> int:
    return hash(" ".join(prompt.casefold().split()))
