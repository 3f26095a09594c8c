"""Runs the `console` blocks of a page, and holds what they show to what the commands really print.

A command begins with `$ `, and goes on after a backslash. The lines below it
are its standard output. Line breaks and spacing are not compared, and `...` stands for any text.
A `yaml` block whose first line is a comment with a path is a file, which the reader saves at that point.
"""

import re
import subprocess
import textwrap
from difflib import get_close_matches

GAP = "..."
WIDTH = 110
_BLOCK = re.compile(r"^(```console\n|```yaml\n# (\S+)\n)(.*?)(?=^```$)", re.MULTILINE | re.DOTALL)
_STEP = re.compile(r"^(\$ (?:.*\\\n)*.*\n)((?:(?!\$ ).*\n)*)", re.MULTILINE)
# These differ from run to run: durations, a review's total, which scores them, and the scripted model's port.
_VARYING = re.compile(r"\b\d+\.\d (?:s|min)\b|[\d.]+(?= of 30\b)|http://127\.0\.0\.1:\d+")


def replayed(page, run, save):
    """The page, with every output that is no longer true replaced by today's."""

    def step(found):
        command, shown = found.groups()
        printed = run(command.removeprefix("$ "))
        return command + (shown if is_true(shown, printed) else abridged_like(shown, printed))

    def block(found):
        opening, path, text = found.groups()
        if path:
            save({path: text})
        return opening + (text if path else _STEP.sub(step, text))

    return _BLOCK.sub(block, page)


def is_true(shown, printed):
    # A gap that stands alone takes whole words, so that "$0.01 ..." is not true of $0.019.
    words = ("(?:.* )?" if word == GAP else ".*".join(map(re.escape, word.split(GAP))) + " " for word in shown.split())
    return re.fullmatch("".join(words), "".join(f"{word} " for word in printed.split())) is not None


def abridged_like(shown, printed):
    """If `shown` leaves out lines, so does the result: it has the printed line that is most like each line shown."""
    lines = [_wrapped(line) for line in printed.splitlines()]
    if GAP not in shown.splitlines():
        return "".join(f"{part}\n" for line in lines for part in line)
    parts = [part for line in lines for part in line]
    wanted = {part for old in shown.splitlines() if old.strip() for part in get_close_matches(old, parts, 1, 0.5)}
    kept = []
    for line in lines:
        if wanted.intersection(line) or (line == [""] and kept[-1:] not in ([], [GAP])):
            kept += line
        elif kept[-1:] != [GAP]:
            kept = [*(kept[:-1] if kept[-1:] == [""] else kept), GAP]
    return "".join(f"{part}\n" for part in kept)


def _wrapped(line):
    if re.search(r"\S {3}|─", line):  # A table would be unreadable.
        return [line.rstrip()]
    indent = re.match(r" *", line)[0] + "  "
    return textwrap.wrap(line, WIDTH, subsequent_indent=indent, break_on_hyphens=False, break_long_words=False) or [""]


def shell_in(folder, env):
    """Runs a command as a user would. A reader's folders differ, so paths are shown from `folder` or from HOME."""

    def run(command):
        done = subprocess.run(["bash", "-c", command], cwd=folder, env=env, capture_output=True, text=True, timeout=900)
        # skilltrial exits with 1 when a case fails or an edit is refused.
        assert done.returncode in (0, 1) and "Traceback" not in done.stderr, f"{command}{done.stdout}{done.stderr}"
        print(f"$ {command}{done.stderr}{done.stdout}[exit status {done.returncode}]")
        return _VARYING.sub(GAP, done.stdout.replace(f"{folder}/", "").replace(env["HOME"], "~"))

    return run
