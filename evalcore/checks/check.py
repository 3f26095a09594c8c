"""A case's `expect` and `judge` as one flat list of checks."""

import json
from dataclasses import dataclass
from typing import Any, Literal

from evalcore.records.model_judge import ModelJudge
from evalcore.suite.grading import (
    ANSWER_OR_FILE,
    EXPECT_GUARDS,
    NEED_TOOLS,
    NEVER_JOINED,
    Expect,
    always_guard,
    checks_in,
    tools_named,
)
from evalcore.wording import listing, shorten

Stage = Literal["expect", "failure", "success", "script", "tests", "findings", "render", "model"]


@dataclass(frozen=True)
class Check:
    """`kind` is the key in the suite's file, and `value` what stands under it, as plain data.

    `content` is the digest of the script or golden file, once a run has frozen it. `member` is the id of its judge
    in a `judges` list. A criterion's `value` is its text, and `judge` says who decides it. A script given as a
    `command` has that, shortened, as its `path`.
    """

    stage: Stage
    kind: str
    value: Any
    weight: float = 1.0
    content: str | None = None
    member: str | None = None
    judge: ModelJudge | None = None

    @property
    def guard(self) -> bool:
        """Whether an agent that does nothing would meet it. A guard earns nothing, and breaking one costs all."""
        in_expect = self.stage == "expect" and self.kind in EXPECT_GUARDS
        return self.stage == "failure" or in_expect or always_guard(self.kind, self.value)

    @property
    def file(self) -> str | None:
        """The script or golden file, from the skill's folder."""
        if self.kind == "script":
            return None if "command" in self.value else self.value["path"]
        return self.value if self.kind == "golden_file" else None

    @property
    def needs_tools(self) -> bool:
        if self.kind in ANSWER_OR_FILE:
            return self.stage != "failure" and "path" in self.value
        return self.stage != "failure" and self.kind in NEED_TOOLS and not self.guard

    @property
    def reads_tool_calls(self) -> bool:
        return self.kind.startswith(("tool_", "command_"))

    @property
    def tools_named(self) -> list[str]:
        return list(tools_named(self.kind, self.value))

    @property
    def turn(self) -> int | None:
        """The turn of a conversation that it looks at."""
        return self.value.get("turn") if isinstance(self.value, dict) else None

    @property
    def needs_sandbox(self) -> bool:
        """Whether deciding it starts a program."""
        return self.kind in ("script", "tests") or self.stage == "render" or bool(self.judge)

    @property
    def name(self) -> str:
        return f"{self.member}: {self._own_name}" if self.member else self._own_name

    @property
    def _own_name(self) -> str:
        if self.stage == "model":
            return f"model-judged: {self.value}"
        if self.stage == "expect":
            return f"expect.{self.kind}"
        if self.stage == "tests":
            return f"tests: {listing(self.value['files'])}"
        if self.stage == "findings":
            return f"findings: {listing(each['name'] for each in self.value['findings'])}"
        if self.stage == "render":
            wanted = shorten(json.dumps(self.value["wanted"], ensure_ascii=False), 200)
            return f"render: {self.value['view']['path']}: {self.kind.removeprefix('render_')} {wanted}"
        if self.stage == "script":
            return f"script: {self.value['path']}"
        rule = f"{self.kind}: {shorten(json.dumps(self.value, ensure_ascii=False), 200)}"
        return f"failure: {rule}" if self.stage == "failure" else rule


def expect_checks(defaults: Expect, own: Expect) -> list[Check]:
    """Lists are joined, and the case's own single values win."""
    inherited, given = checks_in(defaults), checks_in(own)
    checks = []
    for kind in Expect.model_fields:
        values = [section[kind] for section in (inherited, given) if kind in section]
        if not values:
            continue
        weight = (own.weight if kind in given else None) or defaults.weight or 1.0
        # Joining two lists of alternatives would loosen both.
        if kind in NEVER_JOINED:
            checks += [Check("expect", kind, value, weight) for value in _unique(values)]
        elif isinstance(values[0], list):
            checks.append(Check("expect", kind, _unique([item for value in values for item in value]), weight))
        else:
            checks.append(Check("expect", kind, values[-1], weight))
    return checks


def _unique(items: list[Any]) -> list[Any]:
    return [item for index, item in enumerate(items) if item not in items[:index]]
