"""Which of a skill's bundled files its stored trials opened, going by their tool calls.

An author may delete a file that is reported as never opened. So wherever a trial may have reached a file without
naming it, the answer is that nothing is known.
"""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from evalcore.engines import entry_of, had_tools
from evalcore.errors import SkilltrialError
from evalcore.records.evidence import TranscriptEntry
from evalcore.records.tree import Tree, folders_above
from evalcore.records.trial import TrialSpec
from evalcore.skill.document import Skill
from evalcore.skill.source import composed, split_source
from evalcore.store.blobs import Blobs
from evalcore.store.evidence import StoredEvidence
from evalcore.store.runs import Store
from evalcore.text import decode

# Codex reads it as it starts.
_READ_BY_THE_CLI = "agents/openai.yaml"
# What a subagent does need not be in the transcript.
_STARTS_SUBAGENT = re.compile(r"(?i)agent|task|collab\w*|\w*spawn_agent")
_FORKS = re.compile(r"(?m)^context: *[\"']?fork")
# Claude Code runs these commands, and attaches these files, as it loads a skill.
_ON_LOADING = re.compile(r"!`[^`]*`|```!.*?```|(?<!\S)@\S+", re.DOTALL)
_WORD = re.compile(r"[^\s\"'`;|&<>(),=]+")
_SHORTEST_TELLING_LINE = 20


class FileUse(NamedTuple):
    """`opened` is None where that cannot be told. `trials` counts those that had the file and did not open it."""

    opened: bool | None
    trials: int = 0


class _Trial(NamedTuple):
    """It is `complete` if the agent loaded the skill and worked on. It `hides_calls` if some may not be on record."""

    files: Tree
    transcript: list[TranscriptEntry]
    complete: bool
    hides_calls: bool


def file_uses(skill: Skill, texts: Mapping[str, str], store: Store) -> dict[str, FileUse]:
    """`texts` has each bundled file by its path. That of a file which is not text is empty."""
    opened: set[str] = set()
    doubtful = {_READ_BY_THE_CLI}
    passed_over: Counter[str] = Counter()
    for trial in _stored_trials(skill, store) if texts else ():
        waiting = [path for path in texts if path in trial.files and path not in opened]
        calls = "\n".join(
            text for entry in trial.transcript if entry.tool_call for text in _texts_in(entry.tool_call.arguments)
        )
        calls, words = composed(calls), set(_WORD.findall(calls))
        shown = "\n".join(entry.tool_result.content for entry in trial.transcript if entry.tool_result)
        named = {path for path in waiting if _has_word(calls, composed(posixpath.basename(path)))}
        # Files in two folders may share a name.
        opened |= {path for path in named if _has_word(calls, composed(path)) or _is_only_one_so_named(path, texts)}
        doubtful.update(waiting if trial.hides_calls else named)
        doubtful |= {
            path for path in waiting if path not in doubtful and (_covers(words, path) or _quotes(shown, texts[path]))
        }
        passed_over.update(waiting if trial.complete else ())
        if opened == texts.keys():
            break
    if passed_over:
        doubtful |= _reached_by_programs(skill, texts, opened | doubtful)
    return {
        path: FileUse(True)
        if path in opened
        else FileUse(False, passed_over[path])
        if passed_over[path] and path not in doubtful
        else FileUse(None)
        for path in texts
    }


def _stored_trials(skill: Skill, store: Store) -> Iterator[_Trial]:
    """Those that had any version of the skill, each once. Damaged and cleaned evidence is passed over."""
    seen: set[str] = set()
    for run in store.readable_runs():
        for trial in () if run.is_cleaned else run.record.trials:
            with suppress(SkilltrialError, OSError, ValueError):
                spec = TrialSpec.model_validate_json(store.blobs.get(trial.spec))
                tree = next((it.tree for it in spec.skills if it.tested and it.bare_name == skill.name), None)
                record = run.load_trial(trial) if tree else None
                if not (tree and record) or record.evidence.id in seen or not had_tools(spec.engine):
                    continue
                evidence, files = record.evidence, store.blobs.get_tree(tree)
                seen.add(evidence.id)
                transcript = StoredEvidence(evidence, store.blobs).transcript
                ended_early = evidence.broken or evidence.cut_short or spec.task.until_loaded
                hides = evidence.loaded is not False and _hides_calls(spec, transcript, files, store.blobs)
                yield _Trial(files, transcript, bool(evidence.loaded and not ended_early), hides)


def _hides_calls(spec: TrialSpec, transcript: list[TranscriptEntry], files: Tree, blobs: Blobs) -> bool:
    tools = [entry.tool_call.name for entry in transcript if entry.tool_call]
    main = files["SKILL.md"].content if "SKILL.md" in files else None
    if any(map(_STARTS_SUBAGENT.fullmatch, tools)) or (main and _FORKS.search(decode(blobs.get(main)))):
        return True
    # A custom engine reports tool calls only if its author made it do so.
    return not (tools or entry_of(spec.engine.name).tools)


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(each)


def _has_word(text: str, word: str) -> bool:
    return word in text and re.search(rf"(?<![\w-]){re.escape(word)}(?![\w-])", text) is not None


def _is_only_one_so_named(path: str, paths: Mapping[str, str]) -> bool:
    return sum(posixpath.basename(each) == posixpath.basename(path) for each in paths) == 1


def _covers(words: set[str], path: str) -> bool:
    """Whether a call may have meant the file by a wildcard, a folder above it, or a name without the extension."""
    name, stem = posixpath.basename(path), posixpath.splitext(path)[0]
    folders = {posixpath.basename(folder) for folder in folders_above(path)}
    for word in words:
        above, last = posixpath.split(word.rstrip("/.") or word)
        may_lead_there = not above or any(mark in above for mark in "*$") or posixpath.basename(above) in folders
        if last in folders or word == stem.replace("/", ".") or ("$" in last and posixpath.basename(above) in folders):
            return True
        if (may_lead_there or not folders) and fnmatchcase(name, re.sub(r"\{.*", "*", last)):
            return True
    return False


def _quotes(shown: str, text: str) -> bool:
    """A search of the whole skill names no file, and shows lines of those that match."""
    return any(line in shown for line in map(str.strip, text.splitlines()) if len(line) >= _SHORTEST_TELLING_LINE)


def _reached_by_programs(skill: Skill, texts: Mapping[str, str], used: set[str]) -> set[str]:
    """What a script imports or reads shows in no tool call. Nor does the work of a skill's hooks."""
    source = split_source((skill.folder / "SKILL.md").read_bytes())
    hooks = (source.block or "").partition("\nhooks:")[2]
    programs = [hooks, *_ON_LOADING.findall(source.body), *(texts.get(path, "") for path in used if _may_run(path))]
    reached: set[str] = set()
    while programs:
        program = programs.pop()
        for path in texts.keys() - used - reached:
            stem = posixpath.splitext(posixpath.basename(path))[0]
            if any(_has_word(program, word) for word in (stem, *path.split("/"))):
                reached.add(path)
                programs += [texts[path]] if _may_run(path) else []
    return reached


def _may_run(path: str) -> bool:
    return not path.lower().endswith((".md", ".markdown", ".txt"))
