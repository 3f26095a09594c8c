"""Keeps compiled templates between commands, since compiling them takes most of the time of a small run's page."""

import os
from contextlib import suppress
from pathlib import Path

from jinja2.bccache import Bucket, BytecodeCache, FileSystemBytecodeCache

from evalcore.store.cache import cache_folder
from evalcore.version import VERSION


class _BestEffort(FileSystemBytecodeCache):
    """A cache that is damaged or cannot be written only costs time."""

    def load_bytecode(self, bucket: Bucket) -> None:
        with suppress(Exception):
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            Path(self.directory).mkdir(parents=True, exist_ok=True)
            super().dump_bytecode(bucket)


def compiled_templates() -> BytecodeCache:
    # Jinja notices a changed template, but not changed settings.
    return _BestEffort(str(cache_folder(os.environ) / "templates" / VERSION))
