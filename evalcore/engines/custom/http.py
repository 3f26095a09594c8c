"""`transport: http`: a service that is called from this machine. No redirect is followed."""

import json
import os
import re
from pathlib import Path
from typing import Any
from urllib import parse

import httpx2
from anyio import to_thread

from evalcore.engines.credentials import public_url
from evalcore.engines.custom import files
from evalcore.engines.custom.call import LARGEST_RESULT, Call, Failed, Skipped, too_large
from evalcore.engines.custom_settings import Http, fill, is_from_environment, variables_in
from evalcore.engines.failures import lasting_cause, retry_after
from evalcore.http_client import http_client
from evalcore.parsing import globs
from evalcore.records.broken import Cause
from evalcore.text import decode
from evalcore.wording import quote

_LARGEST_UPLOAD = _LARGEST_DOWNLOAD = 256 * 10**6
# The runner owns the deadline. The limit on connecting tells a missing server from a slow agent.
_TIMEOUT = httpx2.Timeout(None, connect=15)
_REFUSED: tuple[Cause, str] = ("credentials", "Check the key in http.headers.")
_STATUSES: dict[int, tuple[Cause, str]] = {
    **dict.fromkeys((401, 402, 403), _REFUSED),
    400: ("rejected", "It rejected the request. Check http.request_body and the service's log."),
    429: ("rate_limit", "Wait, or run fewer trials at a time."),
}


async def post(call: Call) -> str:
    """The response's text."""
    http = call.custom.http
    assert http
    url = _url(call, http.url)
    request = await _request(call, http)
    try:
        async with http_client(_TIMEOUT) as client, client.stream("POST", url, **request) as response:
            body = await _at_most(response, LARGEST_RESULT)
    except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
        message = f"could not be reached at {public_url(url)}: {quote(str(error))}. Start it, or check http.url."
        raise Failed(message, "unreachable") from error
    except (httpx2.LocalProtocolError, httpx2.InvalidURL) as error:
        # The library's message would quote the header, and so the key.
        raise Failed("cannot be called: http.url or a header has a line break or the like. Remove it.") from error
    except httpx2.HTTPError as error:
        raise Failed(f"broke off its answer: {quote(str(error))}. Look at the service's log.", "provider") from error
    if body is None:
        raise too_large()
    text = decode(body)
    call.log("stdout", text)
    if not response.is_success:
        other: Cause = "provider" if response.is_server_error else "engine"
        cause, fix = _STATUSES.get(response.status_code, (other, "Check http.url and the service's log."))
        if lasting := lasting_cause(response.status_code, text):
            cause, fix = lasting, "Sending the request again would not help."
        message = f"answered with status {response.status_code}: {quote(text, 400)}. {fix}"
        raise Failed(message, cause, retry_after=retry_after(response.headers))
    return text


async def download(url: str) -> bytes:
    try:
        async with http_client(_TIMEOUT) as client, client.stream("GET", url, timeout=30) as response:
            if not response.is_success:
                raise Skipped(f"its url answered with status {response.status_code}")
            content = await _at_most(response, _LARGEST_DOWNLOAD)
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
        raise Skipped(f"its url could not be fetched ({type(error).__name__})") from error
    if content is None:
        raise Skipped(f"it is over {_LARGEST_DOWNLOAD // 10**6} MB")
    return content


def _url(call: Call, template: str) -> str:
    """The user's variables may be whole addresses. A trial's own values are only ever text in one."""
    texts = {variable.name for variable in variables_in(template) if not is_from_environment(variable)}
    return fill(template, call.values | {name: parse.quote(call.values.get(name, "")) for name in texts})


async def _request(call: Call, http: Http) -> dict[str, Any]:
    headers = httpx2.Headers({name: call.fill(text).strip() for name, text in http.headers.items()}, encoding="utf-8")
    payload = json.dumps(_filled(http.request_body, call)).encode()
    if not http.files:
        headers.setdefault("Content-Type", "application/json")
        return {"headers": headers, "content": payload}
    # The library writes its own, which has the parts' boundary.
    headers.pop("Content-Type", None)
    await call.place.pull()
    uploads = await to_thread.run_sync(_uploads, call, http)
    return {"headers": headers, "files": [("payload", (None, payload)), *(("files", each) for each in uploads.items())]}


def _filled(value: Any, call: Call) -> Any:
    if isinstance(value, dict):
        return {key: _filled(item, call) for key, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, call) for item in value]
    if not isinstance(value, str):
        return value
    whole = {f"${{{name}}}": structure for name, structure in call.structures.items()}
    return whole[value] if value in whole else call.fill(value)


def _uploads(call: Call, http: Http) -> dict[str, bytes]:
    top = call.place.files
    found = (Path(folder, name) for folder, _, names in os.walk(top) for name in names)
    present = sorted(path.relative_to(top).as_posix() for path in found if not path.is_symlink() and path.is_file())
    uploads: dict[str, bytes] = {}
    room = _LARGEST_UPLOAD
    for upload in http.files:
        pattern = call.fill(upload.path)
        matched = [path for path in present if path == pattern or globs.matches(path, [pattern])]
        if upload.required and not matched and not _may_mean_absent_skill(pattern, call):
            fix = "Add it to the case, or set required: false."
            raise Failed(f"is to be sent {quote(upload.path)}, which the workspace lacks. {fix}", "setup")
        for path in [path for path in matched if path not in uploads]:
            try:
                uploads[path] = files.read(top, path, room + 1)
            except OSError as error:
                raise Failed(f"cannot be sent {quote(path)} ({error.strerror}). Narrow http.files.", "setup") from error
            if (room := room - len(uploads[path])) < 0:
                raise Failed(f"would be sent over {_LARGEST_UPLOAD // 10**6} MB. Narrow http.files.", "setup")
    return uploads


def _may_mean_absent_skill(pattern: str, call: Call) -> bool:
    """A baseline lacks the skill's files by design."""
    start = re.split(r"[*?\[{]", pattern)[0]
    absent = [f"{skill.target}/" for skill in call.turn.skills if not skill.tree]
    descends = "**" in pattern or "/" in pattern.removeprefix(start)
    return any(start.startswith(folder) or (descends and folder.startswith(start)) for folder in absent)


async def _at_most(response: httpx2.Response, most: int) -> bytes | None:
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > most:
            return None
    return bytes(body)
