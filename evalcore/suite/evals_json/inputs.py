"""Finds a case's input files, and puts them where its prompt expects them."""

import itertools
import os
import posixpath
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from evalcore.parsing.yaml_source import Map
from evalcore.suite.evals_json.values import At, Notes, entries_of, is_blank, text_of

KEYS = ("files", "input_files", "fixture", "fixtures")
_STORES = ("fixtures", "files", "inputs")
_MOST_NAMES = 1000
_LEVELS_UP = 4


def context_of(case: Map, mentions: str, bases: Sequence[Path], root: Path, notes: Notes) -> dict[str, Any]:
    """A path may start at any of the `bases`. The paths in the result start at `root`."""
    inline: dict[str, At] = {}
    listed: list[tuple[int, str, Path]] = []
    fixture = None
    for key in KEYS:
        for line, entry in _entries(case, key):
            path = text_of(entry, "path", "name") if isinstance(entry, Map) else entry
            if not isinstance(path, str) or is_blank(path) or (isinstance(entry, Map) and not _is_file(entry)):
                notes.refuse(line, f'An item of {key} must be a path, or {{"path": ..., "content": ...}}. Fix it.')
                continue
            path = posixpath.normpath(path.replace("\\", "/"))
            if isinstance(entry, Map) and "content" in entry:
                if path in inline:
                    notes.refuse(line, f'"{path}" is also given on line {inline[path].line}. Keep one of the two.')
                if path != _inner(path) or not isinstance(entry["content"], str):
                    notes.refuse(line, f'"{path}" cannot be written. Give a relative path, and text as its content.')
                else:
                    inline[path] = At(line, str(entry["content"]))
            elif (
                (source := _find(path, bases, is_fixture=key.startswith("fixture"))).is_dir()
                and key == "fixture"
                and not fixture
            ):
                fixture = At(line, os.path.relpath(source, root))
            else:
                listed.append((line, path, source))
    inputs = {}
    for (_, path, _), (line, place, source) in zip(listed, _placed(listed, mentions), strict=True):
        inputs[place] = At(line, os.path.relpath(source, root))
        if path != _inner(path) and _is_mentioned(path, mentions):
            message = f'The prompt names "{path}", outside the workspace, but the copy is at "{place}".'
            notes.add("warning", line, f"{message} Name the copy: an isolated agent sees nothing else.")
    return {"repo_fixture": fixture, "inputs": inputs, "files": inline}


def _entries(case: Map, key: str) -> list[At]:
    value = case.get(key)
    if not isinstance(value, Map) or "path" in value:
        return entries_of(case, key)
    entries = []
    for path, content in value.items():
        entry = Map(value.lines[path])
        entry.update(path=path, content=content)
        entries.append(At(entry.line, entry))
    return entries


def _is_file(entry: Map) -> bool:
    return entry.keys() <= {"path", "name", "content", "description"}


def _find(path: str, bases: Sequence[Path], *, is_fixture: bool) -> Path:
    """A bare name may be that of something in a folder of fixtures, which a `fixture` more likely means."""
    # A name that went through macOS may have its accents in the other form.
    forms = (path, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path))
    places = [Path(os.path.normpath(base / form)) for base in bases for form in forms]
    # A path may also start at the top of the repository, and lead back in.
    from_above = ((base, above / form) for base in bases for above in base.parents[:_LEVELS_UP] for form in forms)
    places += [place for base, place in from_above if place.is_relative_to(base)]
    stores = [base / store for store in _STORES for base in bases] if path == _inner(path) != "." else []
    stored = [store / form for store in stores for form in forms]
    ranked = [*stored, *places] if is_fixture and "/" not in path else [*places, *stored]
    # A fixture is often named after its skill, and a copy of the skill would give the baseline the answers.
    skills = [base for base in bases if base.name == path and (base / "SKILL.md").is_file()]
    return next((place for place in ranked if os.path.exists(place) and place not in skills), places[0])


def _placed(listed: list[tuple[int, str, Path]], mentions: str) -> list[tuple[int, str, Path]]:
    """Each at the path by which it is mentioned. One that is not follows its neighbours, or stays as written."""
    inner = [_inner(path) for _, path, _ in listed]
    moves = [_move(path, source, mentions) for path, (_, _, source) in zip(inner, listed, strict=True)]
    places = []
    for path, own in zip(inner, moves, strict=True):
        fitting = (move for move in (own, *moves) if move and f"{path}/".startswith(move[0]))
        old, new = next(fitting, ("", ""))
        places.append(posixpath.normpath(new + f"{path}/".removeprefix(old)))
    # Two files must not land on each other.
    return [
        (line, place if places.count(place) == 1 else path, source)
        for (line, _, source), place, path in zip(listed, places, inner, strict=True)
    ]


def _inner(path: str) -> str:
    return re.sub(r"^(/|\.\.(/|$))+", "", path) or "."


def _move(path: str, source: Path, mentions: str) -> tuple[str, str] | None:
    """The start of the path, and what the prompt has in its place."""
    if _is_mentioned(path, mentions):
        return "", ""
    if _is_mentioned(f"evals/{path}", mentions):
        return "", "evals/"
    parts = path.split("/")
    for cut in range(1, len(parts)):
        if _is_mentioned("/".join(parts[cut:]), mentions):
            return "/".join(parts[:cut]) + "/", ""
    if any(_is_mentioned(name, mentions) for name in itertools.islice(_names_in(source), _MOST_NAMES)):
        return f"{path}/", ""
    return None


def _names_in(folder: Path) -> Iterator[str]:
    for above, _, names in os.walk(folder):
        yield from (os.path.relpath(os.path.join(above, name), folder) for name in names)


def _is_mentioned(path: str, mentions: str) -> bool:
    name, text = (unicodedata.normalize("NFC", each).replace("\\", "/") for each in (path, mentions))
    return re.search(rf"(?<![\w./-])(\./)?{re.escape(name)}(?![\w-]|\.\w)", text, re.ASCII) is not None
