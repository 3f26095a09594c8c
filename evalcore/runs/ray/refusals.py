"""What cannot be sent to a cluster, or could not be graded when it comes back."""

from collections.abc import Iterator, Mapping

from evalcore.engines.credentials import url_secrets
from evalcore.errors import SkilltrialError
from evalcore.redaction import secrets_in
from evalcore.runs.plan import Design
from evalcore.sandboxes import get_environment
from evalcore.suite.custom_variables import is_secret_name, looks_like_key
from evalcore.suite.model import Suite
from evalcore.wording import listing

KEYS_GO = "Keys never travel to a Ray worker. Export them where `ray start` is run"


def refuse_written_keys(suite: Suite, base_url: str | None, engine_kwargs: Mapping[str, str]) -> None:
    engine = suite.settings.engine
    found = [
        f"{section}.{name}"
        for section, entries in (*_sections(suite), ("engine.kwargs", engine_kwargs))
        for name, value in entries.items()
        if _is_key(name, value)
    ]
    urls = [base_url, engine.model.base_url, engine.custom.http.url if engine.custom and engine.custom.http else None]
    urls += [server.endpoint for case in suite.cases for server in case.mcp_servers]
    if any("@" in url and "$" not in url and url_secrets(url) for url in urls if url):
        found.append("an endpoint's URL")
    if found:
        raise SkilltrialError(f"A key is written in {listing(list(dict.fromkeys(found)))}. {KEYS_GO}.")


def grades_in_sandbox(suite: Suite) -> bool:
    checks = (check for case in suite.cases for check in case.checks)
    return any(check.needs_sandbox for check in checks)


def require_place_for_judges(design: Design) -> None:
    why = f"The suite's judges run on this machine, in the trials' environment ({design.environment})"
    try:
        here = get_environment(design.environment).probe(design.isolation.replace(image_id=None))
    except SkilltrialError as error:
        raise SkilltrialError(f"{why}, which does not work here. {error}") from error
    if design.isolation.image_id not in (None, here.image_id):
        raise SkilltrialError(f"{why}, and {design.isolation.image} is not the workers' image here. Pull the same one.")


def _sections(suite: Suite) -> Iterator[tuple[str, Mapping[str, str]]]:
    engine = suite.settings.engine
    yield "environment.env", suite.settings.environment.env
    yield "engine.kwargs", engine.kwargs
    if engine.custom:
        yield "engine.custom.env", engine.custom.env
        yield "engine.custom.http.headers", engine.custom.http.headers if engine.custom.http else {}
    for server in (server for case in suite.cases for server in case.mcp_servers):
        yield f"mcp.servers.{server.name}", {**server.env, **server.headers}


def _is_key(name: str, value: str) -> bool:
    """A variable in the value is filled in on the worker."""
    named_so = is_secret_name(name) and "$" not in value and secrets_in({"KEY": value})
    return looks_like_key(value) or bool(named_so)
