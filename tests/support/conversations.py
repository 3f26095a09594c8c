"""Holds a conversation with a real agent CLI as its user would, so that the agent stores it in a temporary HOME."""

import json
import os
import shutil
import signal
import subprocess
import threading
from contextlib import suppress
from copy import copy

from tests.support import AGENT_BIN, REAL_HOME
from tests.support.model_server import Hang, Say

_CODEX_CONFIG = """
model_provider = "scripted"
approval_policy = "never"
sandbox_mode = "danger-full-access"
allow_login_shell = false
check_for_update_on_startup = false
analytics.enabled = false
features = {{ apps = false, plugins = false, enable_request_compression = false, shell_snapshot = false }}
model_providers.scripted = {{ name = "s", base_url = "{url}/v1", env_key = "OPENAI_API_KEY", wire_api = "responses" }}
"""
_WAIT = 60


class Chat:
    """Each prompt starts the CLI once, and resumes the conversation. `flags` go to the CLI."""

    def __init__(self, engine, model, home, project, *, flags=(), programs=AGENT_BIN):
        assert home.resolve() != REAL_HOME.resolve()
        self.engine, self.model, self.home, self.project = engine, model, home, project
        self.flags, self.programs = list(flags), programs
        self.id, self._forks = None, False
        for folder in (project, home / "tmp", home / ".codex"):
            folder.mkdir(parents=True, exist_ok=True)
        if engine == "codex":
            (home / ".codex/config.toml").write_text(_CODEX_CONFIG.format(url=model.url))

    @property
    def env(self):
        """None of the caller's settings. The scripted model is the proxy too, so no request leaves loopback."""
        proxies = dict.fromkeys(("https_proxy", "http_proxy", "all_proxy"), self.model.url)
        proxies["no_proxy"] = "127.0.0.1"
        return {
            "HOME": str(self.home),
            "PATH": f"{self.programs}{os.pathsep}{os.environ['PATH']}",
            **dict.fromkeys(("TMPDIR", "CLAUDE_CODE_TMPDIR"), str(self.home / "tmp")),
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            **proxies,
            **{name.upper(): value for name, value in proxies.items()},
            **self.model.env(),
        }

    def install(self, skill):
        folder = self.project / (".agents" if self.engine == "codex" else ".claude") / "skills" / skill.name
        return shutil.copytree(skill, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("evals"))

    def by_hand(self, name):
        return f"${name}" if self.engine == "codex" else f"/{name}"

    def say(self, prompt, *steps):
        """The model takes the steps, and then answers. A step may be a function of the request, as a script is."""
        self._turn(prompt, steps, interrupts=False)

    def interrupt(self, prompt, *steps):
        """The model takes the steps, and is interrupted while it thinks about the next."""
        self._turn(prompt, steps, interrupts=True)

    def fork(self):
        other = copy(self)
        other._forks = True
        return other

    def _turn(self, prompt, steps, *, interrupts):
        remaining, waiting = list(steps), threading.Event()

        def script(request):
            with suppress(IndexError):
                step = remaining.pop(0)
                return step(request) if callable(step) else step
            waiting.set()
            return Hang() if interrupts else Say("Done.")

        before, self.model.script = self.model.script, script
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen([*self._command(), "--", prompt], env=self.env, cwd=self.project, **pipes) as agent:
            if interrupts:
                threading.Thread(target=lambda: waiting.wait(_WAIT) and agent.send_signal(signal.SIGINT)).start()
            try:
                output, errors = agent.communicate(timeout=_WAIT)
            finally:
                agent.kill()
                self.model.script = before
        assert not remaining and (interrupts or agent.returncode == 0), output + errors
        first = json.loads(output.splitlines()[0])
        self.id, self._forks = first.get("session_id") or first["thread_id"], False

    def _command(self):
        if self.engine == "codex":
            earlier = ["fork" if self._forks else "resume", self.id] if self.id else []
            return ["codex", "exec", "--json", "--skip-git-repo-check", *self.flags, *earlier]
        earlier = [f"--resume={self.id}", *(["--fork-session"] if self._forks else [])] if self.id else []
        allowed = ["--permission-mode=dontAsk", "--allowedTools=Agent,Bash,Edit,Read,Skill"]
        return ["claude", "--print", "--output-format=stream-json", "--verbose", *allowed, *self.flags, *earlier]
