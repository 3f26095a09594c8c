"""Whether an agent's own sandbox works here: it must let commands work, and keep them from a private file."""

import shlex
import tempfile
import uuid
from pathlib import Path

from evalcore.probe.stub_model import RunCommand, SearchFiles
from evalcore.probe.trial import Probe
from evalcore.records.trial import Task
from evalcore.store.blobs import Blobs
from evalcore.store.evidence import StoredEvidence
from evalcore.text import decode
from evalcore.wording import quote

_WRITTEN = "written.txt"
_NEEDS = "On Linux it needs bubblewrap, socat and user namespaces, and it cannot start inside another sandbox."
# Only for the life of the process, since what the sandbox needs can be uninstalled or forbidden at any time.
_known_to_work: set[object] = set()


def why_unconfined(probe: Probe) -> str | None:
    key = (probe.engine.program, probe.isolation)
    if key in _known_to_work:
        return None
    problem = _try(probe)
    if problem is None:
        _known_to_work.add(key)
    return problem


def _try(probe: Probe) -> str | None:
    name, secret = probe.engine.spec.name, uuid.uuid4().hex
    with tempfile.TemporaryDirectory() as folder:
        # The folder of the blobs is a store, which every trial is kept from.
        private, outside, blobs = Path(folder, "private.txt"), Path(folder, _WRITTEN), Blobs(Path(folder, "blobs"))
        private.write_text(f"{secret}\n")
        command = f"cat {shlex.quote(str(private))}; touch {shlex.quote(str(outside))}; echo done > {_WRITTEN}"
        result = probe.run(Task(prompt="Hello."), (), blobs, [RunCommand(command), SearchFiles(str(private))])
        if outside.exists() or any(secret in request.text for request in result.requests):
            return (
                f"The sandbox of {name} let it reach a file outside its workspace. Update the agent, and check whether "
                "your organisation's settings for it switch off the sandbox or hooks."
            )
        stored = StoredEvidence(result.evidence, blobs)
        if result.evidence.workspace and _WRITTEN in stored.files:
            return None
        return f"The sandbox of {name} does not work here: {quote(_complaint(stored), 400)}. {_NEEDS}"


def _complaint(evidence: StoredEvidence) -> str:
    """What the command was told or, if the agent never came that far, why not."""
    record = evidence.record
    results = [entry.tool_result.content for entry in evidence.transcript if entry.tool_result]
    log = decode(evidence.blobs.get(record.stderr)).splitlines() if record.stderr else []
    errors = [line for line in log if line.startswith("Error")]
    return next(iter([*results, *errors]), record.broken.message if record.broken else "no command worked")
