"""Which secrets to mask in a run's evidence."""

import json
import os
from collections.abc import Iterable, Sequence

from evalcore.errors import SkilltrialError
from evalcore.redaction import Redactor, secrets_in
from evalcore.suite.model import Suite
from evalcore.text import read_text


def check_files(suite: Suite) -> list[str]:
    files = {check.file for case in suite.cases for check in case.checks if check.file}
    return [read_text(suite.root / file) for file in files]


def unless_in_cases(suite: Suite, values: Iterable[str]) -> list[str]:
    """Leaves out what a prompt or a check spells out. The suite shows it anyway, and a right answer may need it."""
    written = [[case.prompt, *(check.value for check in case.checks)] for case in suite.cases]
    text = json.dumps(written, ensure_ascii=False)
    return [value for value in values if json.dumps(value, ensure_ascii=False)[1:-1] not in text]


def redactor_for(suite: Suite, keys: Sequence[str] = (), files: Sequence[str] | None = None) -> Redactor:
    """The model's keys, and the user's variables that look secret, unless a check is about one.

    Evidence is masked before it is graded, so a check that a value is never printed could otherwise not fail.
    `files` are the `check_files`, for a machine that does not have them.
    """
    checks = [check for case in suite.cases for check in case.checks]
    values = json.dumps([check.value for check in checks], ensure_ascii=False)
    if Redactor(keys).text(values) != values:
        raise SkilltrialError("A check holds the model's key, which is masked before grading. Check for other text.")
    texts = "\n".join([values, *(check_files(suite) if files is None else files)])
    guessed = [
        value
        for name, value in secrets_in(os.environ).items()
        if value not in texts and (name.endswith("_API_KEY") or name not in texts)
    ]
    return Redactor([*keys, *guessed])
