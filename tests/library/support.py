"""Writes libraries of skills."""

import json

from tests.support.suites import case, write


def add_skill(parent, name, description, extra="", body="Ticket ids start with QZ-.\n", cases=()):
    """`cases` are pairs of a prompt and whether it should trigger."""
    files = {"SKILL.md": f"---\nname: {name}\ndescription: {json.dumps(description)}\n{extra}---\n{body}"}
    if cases:
        files |= {
            f"evals/cases/c{at}.yaml": case(text, should_trigger=should) for at, (text, should) in enumerate(cases)
        }
        files["evals/eval.yaml"] = {
            "schema_version": "v1alpha1",
            "environment": {"type": "none"},
            "engine": {"name": "claude_code"},
            "cases": {"files": [f"evals/cases/c{at}.yaml" for at in range(len(cases))], "repeats": 1},
        }
    write(parent / name, files)
    return parent / name


def add_crowd(parent, number):
    for index in range(number):
        add_skill(parent, f"other-{index:03}", f"Does job {index}. " + " ".join(f"w{index}x{n}" for n in range(110)))
    return parent
