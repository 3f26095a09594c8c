"""The embedded model as a Chat Completions endpoint, which an agent reaches through the gateway like any other."""

import hashlib
from importlib import resources
from typing import TYPE_CHECKING

from evalcore.engines.local.models import TOOL_MODEL, FileModel, HubModel, Model, require_gguf
from evalcore.engines.local.server import server_for
from evalcore.engines.local.settings import Settings
from evalcore.events import Progress
from evalcore.records.command import Upstream

if TYPE_CHECKING:
    import httpx2

# These files decide what the model is asked and how it samples.
_BEHAVIOUR = ("tool_calls.py", "transport.py")


class Endpoint:
    """Making one starts nothing and downloads nothing."""

    def __init__(self, model: Model, settings: Settings) -> None:
        self._model, self._settings = model, settings
        self._server = server_for(model.file, settings.context_size, settings.threads)
        is_tool_model = isinstance(model, HubModel) and model.repository == TOOL_MODEL
        self.takes_tools = is_tool_model if settings.tools is None else settings.tools
        self.upstream = Upstream("http://embedded", ("/chat/completions",), {}, transport=self._transport)

    @property
    def spec_settings(self) -> dict[str, str]:
        """All on this side that decides what the model answers."""
        sources = (resources.files(__package__).joinpath(name).read_bytes() for name in _BEHAVIOUR)
        sampling = self._settings.model_dump(exclude={"threads", "tools"})
        return {
            "weights": self._model.fingerprint,
            "endpoint": hashlib.sha256(b"".join(sources)).hexdigest()[:16],
            **{name: str(value) for name, value in sampling.items()},
        }

    def prepare(self, progress: Progress) -> None:
        """The model is loaded now, so that loading is no part of the first trial's time."""
        self.download(progress)
        self._server.start()

    def download(self, progress: Progress) -> None:
        if isinstance(self._model, FileModel):
            require_gguf(self._model.file, str(self._model.file))
        elif not self._model.file.is_file():
            # Imported late: it brings in numpy and the hub's client.
            from evalcore.engines.local.fetch import fetch

            fetch(self._model, progress)

    def _transport(self) -> "httpx2.AsyncBaseTransport":
        from evalcore.engines.local.transport import ModelTransport

        return ModelTransport(self._server, self._settings, self._model.name)
