"""Runs one ordinary trial with the stub in place of the model."""

import os
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

import anyio

from evalcore import engines
from evalcore.engines.credentials import PLACEHOLDER_KEY
from evalcore.engines.protocol import Engine, EngineRequest
from evalcore.probe.stub_model import ModelRequest, Step, serve_stub_model
from evalcore.records.evidence import Evidence
from evalcore.records.trial import Isolation, SkillSpec, Task, TrialSpec
from evalcore.redaction import Redactor
from evalcore.store.blobs import Blobs
from evalcore.trial.run_trial import Attempt, TrialContext, run_trial

TIME_LIMIT_SECONDS = 120
STUB_MODEL = "stub"
_PAST_PROXY = {"no_proxy": "127.0.0.1", "NO_PROXY": "127.0.0.1"}


@dataclass(frozen=True)
class ProbeResult:
    evidence: Evidence
    requests: Sequence[ModelRequest]


@dataclass(frozen=True)
class Probe:
    """An agent as a run would start it. `engine` was connected by `request`, and neither's account is ever used."""

    engine: Engine
    request: EngineRequest = field(repr=False)
    environment: str
    isolation: Isolation

    def run(self, task: Task, skills: Sequence[SkillSpec], blobs: Blobs, steps: Sequence[Step] = ()) -> ProbeResult:
        """`blobs` has the skills' files, and gets the evidence. Raises SkilltrialError if the agent is not usable."""
        with serve_stub_model(steps) as model, tempfile.TemporaryDirectory() as empty_home:
            # With no other variable and no file of the user's, the engine can find no key and no login.
            environ = {"PATH": os.environ.get("PATH", os.defpath), "HOME": empty_home}
            engine = engines.connect(self._request_for(model.url), environ)
            spec = TrialSpec(
                task=task.replace(env=task.env | _PAST_PROXY),
                arm="with_skill",
                engine=engine.spec,
                environment=self.environment,
                isolation=self.isolation.replace(observe=False),
                timeout_seconds=TIME_LIMIT_SECONDS,
                skills=tuple(skills),
            )
            context, attempt = TrialContext(engine, blobs, Redactor()), Attempt(lambda: None, lambda _: None)
            # The caller's thread may have an event loop of its own.
            with ThreadPoolExecutor(1) as thread:
                evidence = thread.submit(anyio.run, run_trial, context, spec, attempt).result()
            return ProbeResult(evidence, model.requests)

    def _request_for(self, url: str) -> EngineRequest:
        entry = engines.entry_of(self.request.name)
        # An agent chooses its tools, and the room for its list of skills, by the model's name.
        model = self.engine.spec.model or (STUB_MODEL if entry.needs_provider else None)
        provider = entry.vendor or "openai"
        return replace(self.request, provider=provider, model=model, base_url=url, api_key=PLACEHOLDER_KEY)
