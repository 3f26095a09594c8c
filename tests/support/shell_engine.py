"""An engine whose prompt is a shell script and whose answer is what that prints.

It lets the runner, the store and the judges be tested in milliseconds. A line on stderr such as `broken: provider`
or `activity: waiting` stands for the event that a real agent would send.
"""

import operator

from evalcore.engines import ENGINES, EngineEntry
from evalcore.engines.protocol import Access, Capabilities, Reply
from evalcore.records.broken import Broken
from evalcore.records.command import Command
from evalcore.records.evidence import ToolCall, ToolResult, TranscriptEntry, Usage
from evalcore.records.trial import EngineSpec

SECRET = "shell-engine-secret-key"
SKILL = ".skills/greeter/SKILL.md"
# Answers AHOY only if the skill is there.
GREET = f"if [ -e {SKILL} ]; then echo 'load: greeter' >&2; tail -n 1 {SKILL}; else echo Hello; fi"


def register(name="shell", setitem=operator.setitem):
    """Makes this engine known under a name. Give `monkeypatch.setitem` to have that undone."""
    setitem(ENGINES, name, EngineEntry(name, __name__, instruction_files=()))


def connect(request, environ):
    return ShellEngine(request)


class ShellEngine:
    capabilities = Capabilities(skill_folders=(".skills",), reports_cost=True, resumes=True)
    access = Access("no key", secrets=(SECRET,))
    program = None

    def __init__(self, request):
        self.spec = EngineSpec(name="shell", version="1.0.0", model=request.model)

    def prepare(self, progress):
        pass

    def command(self, turn):
        return Command(("bash", "-c", turn.prompt), env={"MODEL_KEY": SECRET, "SESSION": turn.session or ""})

    def reader(self, turn):
        return _Reader(turn.prompt)


class _Reader:
    fatal = None

    def __init__(self, prompt):
        self.activity, self._said, self._broken = "busy", [], None
        self._model = None
        self._entries = [TranscriptEntry(role="user", content=prompt)]

    def feed(self, stream, line):
        event, _, value = line.partition(": ")
        if stream == "stdout":
            self._said.append(line)
        elif event == "broken":
            self._broken = Broken(cause=value.partition(" ")[0], message=f"Broke with {value}.")
        elif event == "model":
            self._model = value
        elif event == "activity":
            self.activity = value
        elif event == "load":
            self._entries.append(TranscriptEntry(role="tool_result", loads_skill=value))
        elif event == "call":
            self._entries.append(TranscriptEntry(role="tool_call", tool_call=ToolCall.model_validate_json(value)))
        elif event == "result":
            self._entries.append(TranscriptEntry(role="tool_result", tool_result=ToolResult.model_validate_json(value)))
        return True

    def finish(self, exit_code):
        answer = "\n".join(self._said)
        known = exit_code is not None and not self._broken
        usage = Usage(input_tokens=90, output_tokens=10, cost_usd=0.25) if known else Usage()
        said = [TranscriptEntry(role="assistant", content=answer)] if answer else []
        return Reply(
            (*self._entries, *said), answer, usage, model=self._model, broken=self._broken, session="the-session"
        )
