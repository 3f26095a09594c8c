"""Questions that the agent puts to the user, by a tool or in words."""

import re
from collections.abc import Iterator, Sequence

from evalcore.obstacles.trial_view import TrialView
from evalcore.records.evidence import ToolCall, TranscriptEntry
from evalcore.records.obstacle import Obstacle
from evalcore.records.trial import Dialogue
from evalcore.wording import shorten

# What an agent is told when its question ends the turn.
ANSWER_FOLLOWS = "The user has been shown your question, and will answer in the next message."
# Those of Claude Code, Codex, OpenCode and Qwen Code.
_TOOLS = ("AskUserQuestion", "request_user_input", "request_user_input_async", "question", "ask_user_question")
_CODE = re.compile(r"```.*?(```|\Z)", re.DOTALL)
_BETWEEN_SENTENCES = re.compile(r"(?<=[.!?\u061f])\s+|(?<=[\u3002\uff01\uff1f])")
_LIST_ITEM = re.compile(r"\s*([-\u2022]|\d+[.)]|[a-zA-Z][.)])\s")
_QUESTION = re.compile(
    r"(?i)[?\uff1f\u061f]$|^(please (tell|provide|specify|confirm|clarify|choose|share)"
    r"|(please |just )?(let me know|tell me) (which|what|where|who))\b"
)
# The agent says that it cannot go on without the answer.
_WAITING = re.compile(
    r"(?i)\b(before I|I (still |just |will )?need (to know|you|a few|some|more|one|the)|once (you|I know|I have)"
    r"|to (proceed|continue)|I (proceed|go ahead)|me to go ahead"
    r"|(could|can) you (please )?(tell|provide|clarify|specify))\b"
)
_PLEASANTRY = re.compile(
    r"(?i)\b((anything|something|what) (else|more)|any (other|more|further|questions|changes)|(do|work on) next"
    r"|^(would you like|(do you )?want|do you need|need) (me|a|an|any|help|more|to)"
    r"|(shall|should) I also|(can|may) I (help|assist|do for)"
    r"|(does|did) (that|this|it) (help|look|work|make|sound|answer)"
    r"|what (do )?you think|how are you|sounds? good|make sense|thoughts)\b"
)
_CHOICE_OF_MEANS = re.compile(r"(?i)\bto (use|pick|choose|go with) .* or ")
_ASKS_FOR_A_FACT = re.compile(
    r"(?i)(^|[,:] )(\w+ )?(which|what|where|who|when|how (many|much|long)|please|let me|tell me)\b|\bor\b"
)
# With such a prompt, a question may be the very thing that the agent was to write.
_WANTS_QUESTIONS = re.compile(
    r"(?i)\b(translate|rephrase|proofread"
    r"|(write|draft|generate|suggest|list|create|make|give me|come up with)( [\w'-]+){0,4} "
    r"(questions?|quiz|riddles?|survey|poll|flashcards?|headlines?|subject lines?))\b"
)
_LONGEST_LEAD_IN = 300


def asked_by_tool(transcript: Sequence[TranscriptEntry]) -> list[str]:
    """Each question with its choices, as a person would be shown it."""
    return [question for entry in transcript if entry.tool_call for question in questions_in(entry.tool_call)]


def questions_in(call: ToolCall) -> Iterator[str]:
    questions = call.arguments.get("questions") if call.name in _TOOLS else None
    for question in questions if isinstance(questions, list) else ():
        if isinstance(question, dict) and isinstance(text := question.get("question"), str):
            options = question.get("options")
            yield "\n".join([text, *(f"- {_choice(each)}" for each in (options if isinstance(options, list) else ()))])


def _choice(option: object) -> str:
    if not isinstance(option, dict):
        return str(option)
    return ": ".join(str(option[key]) for key in ("label", "description") if option.get(key))


def as_the_user_sees(answer: str, transcript: Sequence[TranscriptEntry]) -> str:
    """A turn's answer, after any question that the agent put by its tool and did not repeat."""
    unseen = [question for question in asked_by_tool(transcript) if question.partition("\n")[0] not in answer]
    return "\n\n".join(filter(None, [*unseen, answer])) if unseen else answer


def asked_user(trial: TrialView) -> Iterator[Obstacle]:
    """Only the last turn counts, since each earlier one had a reply."""
    last_turn = max((entry.turn for entry in trial.transcript), default=1)
    by_tool = asked_by_tool([entry for entry in trial.transcript if entry.turn == last_turn])
    question = next((each for each in by_tool if not _is_pleasantry(each.partition("\n")[0])), None)
    if not question and not trial.evidence.cut_short:
        answer, prompt = trial.evidence.final_message, trial.spec.task.prompt
        question = open_question(answer, prompt=prompt, wrote_files=bool(trial.changes))
    if question:
        yield Obstacle(cause="asked_user", evidence=shorten(question, 500), remedy=_remedy(trial.spec.task.dialogue))


def open_question(answer: str, *, prompt: str = "", wrote_files: bool = False) -> str | None:
    """The question on which the answer ends, if the agent waits for a reply. In doubt, it does not."""
    lines = [
        line
        for line in re.sub(r"[*`]", "", re.sub(r"(?m)^\s*\* ", "- ", _CODE.sub("Code.", answer[-4000:]))).splitlines()
        if line.strip()
    ]
    # Choices may follow the question, and so may a promise to go on.
    sentences = [
        sentence
        for line in lines
        for sentence in map(
            str.strip, _BETWEEN_SENTENCES.split(_LIST_ITEM.sub("", line, 1) if _LIST_ITEM.match(line) else line)
        )
        if sentence and (_QUESTION.search(sentence) or not _LIST_ITEM.match(line))
    ]
    questions = [each for each in sentences if _QUESTION.search(each) and not _is_pleasantry(each)]
    if not questions:
        return None
    lead_in = " ".join(sentences[: sentences.index(questions[0])])
    rest = [each for each in sentences[sentences.index(questions[-1]) + 1 :] if not _QUESTION.search(each)]
    waiting = any(map(_WAITING.search, [lead_in[-_LONGEST_LEAD_IN:], *questions, *rest]))
    if len(rest) > (2 if waiting else 0):
        return None
    has_answered = (
        wrote_files
        or bool(_WANTS_QUESTIONS.search(prompt))
        or len(lead_in) > _LONGEST_LEAD_IN
        or answer.find(questions[0][:12]) > 2 * _LONGEST_LEAD_IN
    )
    asks = not has_answered and (not lead_in or any(map(_ASKS_FOR_A_FACT.search, questions)))
    return " ".join(questions) if waiting or asks else None


def _is_pleasantry(question: str) -> bool:
    return (
        bool(_PLEASANTRY.search(question)) and not _WAITING.search(question) and not _CHOICE_OF_MEANS.search(question)
    )


def _remedy(dialogue: Dialogue | None) -> str:
    if dialogue and dialogue.simulator and not dialogue.turns:
        return "The simulated user stopped without answering. Put the answer into the case's user_simulator.scenario."
    turn = '{role: user, content: "THE ANSWER"}'
    change = (
        f"Add the answer to the case's input.turns, after the turn that leads to it: {turn}."
        if dialogue and dialogue.turns
        else f'Replace the case\'s input.prompt with input.turns: [{{role: user, content: "THE PROMPT"}}, {turn}].'
    )
    return (
        f"{change} Or let a simulated user answer, with user_simulator.scenario. "
        "If the agent should not have asked, say in SKILL.md what to assume."
    )
