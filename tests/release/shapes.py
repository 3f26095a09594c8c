"""Collects the keys and types of JSON documents."""

import json
from collections import defaultdict

from click.testing import CliRunner

from evalcore.cli import skilltrial

_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "number", float: "number"}


class Shapes:
    """The types seen at each path of each kind of document. Null only shows that the key is there."""

    def __init__(self):
        self._seen = defaultdict(lambda: defaultdict(set))

    def add(self, kind, value, path=""):
        self._seen[kind][path or "."] |= {_TYPES[type(value)]} if value is not None else set()
        for key, each in value.items() if isinstance(value, dict) else ():
            # A key with a slash is a file's path, and no name of ours.
            self.add(kind, each, f"{path}.{'*' if '/' in key else key}")
        for each in value if isinstance(value, list) else ():
            self.add(kind, each, f"{path}[]")

    def command(self, name, *arguments):
        ran = CliRunner().invoke(skilltrial, [name, *map(str, arguments), "--json"], catch_exceptions=False)
        self.add(f"{name} --json", printed := json.loads(ran.stdout))
        return printed

    def files(self, folder, *patterns):
        for pattern in patterns:
            found = sorted(folder.rglob(pattern))
            assert found, f"No {pattern} was written."
            for file in found:
                self.add(pattern, json.loads(file.read_text()))

    @property
    def facts(self):
        return {kind: dict(sorted(paths.items())) for kind, paths in self._seen.items()}
