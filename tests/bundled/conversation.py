"""Scripts one conversation of a real agent as a generator: it yields a step and is sent the tool's result."""

import json
from pathlib import Path

from tests.support.model_server import Call, Say
from tests.support.suites import cli, write

ENGINES = {"claude-code": "claude_code", "codex": "codex"}
_PROMPT = "Test my skill and make it better."
# The options stand for the approvals that a user would give.
_COMMANDS = {
    "claude-code": ["claude", "--permission-mode=dontAsk", "--allowedTools=Bash,Skill,mcp__skilltrial", "--print"],
    "codex": ["codex", "exec", "--skip-git-repo-check", "--sandbox=danger-full-access", "--model=gpt-5.5"],
}
# Codex starts without a server that takes over a second, and a scripted model asks sooner than a real one.
_CODEX_SERVER = 'required = true\ndefault_tools_approval_mode = "approve"\n'
_CODEX_SETTINGS = """model_provider = "scripted"
allow_login_shell = false
analytics.enabled = false
features = {{plugins = false, apps = false}}

[model_providers.scripted]
name = "Scripted"
base_url = "{url}/v1"
env_key = "OPENAI_API_KEY"
"""


class Driver:
    """The agent that the author talks to. Requests from any other agent are answered by `on_trial`."""

    def __init__(self, agent, model, on_trial):
        self.agent, self._model, self._on_trial = agent, model, on_trial
        if agent == "codex":
            write(Path.home(), {".codex/config.toml": _CODEX_SETTINGS.format(url=model.url)})

    def approve_server(self):
        """What docs/reference/installation.md has a user of `codex exec` add. The server's table comes last."""
        if self.agent == "codex":
            with Path.home().joinpath(".codex/config.toml").open("a") as settings:
                settings.write(_CODEX_SERVER)

    def converse(self, steps):
        """Raises here what `steps` raised in the model's thread."""
        outcomes = []

        def script(request):
            if request.prompt != _PROMPT:
                return self._on_trial(request)
            try:
                return steps.send(request.tool_results[-1] if request.tool_results else None)
            except Exception as outcome:
                outcomes.append(outcome)
                return Say("Done.")

        self._model.script = script
        ran = cli(command=_COMMANDS[self.agent], input=_PROMPT, env=self._model.env())
        assert ran.code == 0 and outcomes, ran.out + ran.err
        if not isinstance(outcomes[0], StopIteration):
            raise outcomes[0]

    def call(self, tool, skill, **arguments):
        """The tool's result, once its job has ended."""
        result = yield from self._call_once(tool, {"skill": str(skill), **arguments})
        while result.get("state") == "running":
            result = yield from self._call_once("wait", {"skill": str(skill), "job_id": result["job_id"]})
        return result

    def _call_once(self, tool, arguments):
        if self.agent == "codex":
            text = yield Call(tool, arguments, namespace="mcp__skilltrial")
        else:
            text = yield Call(f"mcp__skilltrial__{tool}", arguments)
        assert "{" in text, text
        return json.JSONDecoder().raw_decode(text, text.index("{"))[0]
