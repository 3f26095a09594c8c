"""Where the user's pip and npm get their packages, as settings for an install that has another HOME."""

import configparser
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

from evalcore.errors import SkilltrialError
from evalcore.text import decode_as_displayed

_PIP_LOCATIONS = ("index-url", "extra-index-url", "find-links")
_PIP_SETTINGS = (*_PIP_LOCATIONS, "no-index", "trusted-host", "cert", "proxy", "timeout", "default-timeout", "retries")
_NPM_SETTINGS = re.compile(r"(@[\w.-]+:)?registry|strict-ssl|cafile|(https-|no)?proxy")
_LOGIN = re.compile(r"(?<=://)[^/\s]*@")


@dataclass
class Indexes:
    """`shared` has the folders that an isolated install is shown, and `files` those that it gets in its HOME.

    `npm` is the lines of an npmrc. `withheld_login` says that the settings had a login, which the install lacks.
    """

    env: dict[str, str] = field(default_factory=dict, repr=False)
    npm: dict[str, str] = field(default_factory=dict, repr=False)
    shared: dict[str, Path] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict, repr=False)
    withheld_login: bool = False


def without_logins(text: str) -> str:
    return _LOGIN.sub("", text)


def for_host(environ: Mapping[str, str]) -> Indexes:
    """With the user's logins, since nothing keeps an install on the host from those anyway."""
    files = {"NETRC": Path(environ.get("NETRC") or Path.home() / ".netrc"), "npm_config_userconfig": _npmrc(environ)}
    found = {name: str(file) for name, file in files.items() if os.path.isfile(file)}
    return Indexes(env=_as_variables(_pip_settings(environ)) | found, npm=_npm_settings(environ))


def for_isolation(environ: Mapping[str, str], shown_at: str, *, pip: bool) -> Indexes:
    """Addresses, certificates and local folders of packages, and no login. `shown_at` is where shared folders lie."""
    settings, npm, indexes = _pip_settings(environ) if pip else {}, _npm_settings(environ), Indexes()
    logins = not pip and any("_auth" in key or "_password" in key for key in _npmrc_settings(environ))
    indexes.withheld_login = logins or any(map(_LOGIN.search, (*settings.values(), *npm.values())))

    def inside(location: str) -> str:
        if "://" in location and not location.startswith("file:"):
            return location
        path = Path(unquote(urlsplit(location).path) if location.startswith("file:") else location).expanduser()
        if not path.is_dir() or Path.home().resolve().is_relative_to(path.resolve()):
            return ""
        indexes.shared[name := f"index-{len(indexes.shared)}"] = path.resolve()
        return f"file://{shown_at}/{name}"

    for key in sorted(settings.keys() & _PIP_LOCATIONS):
        settings[key] = " ".join(filter(None, map(inside, settings[key].split())))
    certificates = {
        "PIP_CERT": settings.pop("cert", None) or environ.get("REQUESTS_CA_BUNDLE") or environ.get("SSL_CERT_FILE"),
        "NODE_EXTRA_CA_CERTS": npm.pop("cafile", None) or environ.get("NODE_EXTRA_CA_CERTS"),
    }
    for variable, file in certificates.items():
        if file and os.path.isfile(file := os.path.expanduser(file)):
            # A bundle may also hold a private key.
            found = re.findall(rb"(?s)-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----", Path(file).read_bytes())
            indexes.files[variable] = b"\n".join(found)
    indexes.env = {name: without_logins(value) for name, value in _as_variables(settings).items()}
    indexes.npm = {key: without_logins(value) for key, value in npm.items()}
    return indexes


def _as_variables(settings: Mapping[str, str]) -> dict[str, str]:
    return {_pip_variable(key): " ".join(value.split()) for key, value in settings.items() if value}


def _pip_variable(key: str) -> str:
    return f"PIP_{key.upper().replace('-', '_')}"


def _pip_settings(environ: Mapping[str, str]) -> dict[str, str]:
    parser = configparser.RawConfigParser(strict=False)
    for file in _pip_files(environ):
        try:
            parser.read_string(_text_of(file), str(file))
        except configparser.Error as error:
            raise SkilltrialError(f"pip's settings in {file} cannot be read. Fix that file.") from error
    sections = [parser[name] for name in ("global", "install") if parser.has_section(name)]
    written = {key.replace("_", "-"): value for section in sections for key, value in section.items()}
    written.setdefault("index-url", environ.get("UV_DEFAULT_INDEX") or environ.get("UV_INDEX_URL", ""))
    return {key: value for key in _PIP_SETTINGS if (value := environ.get(_pip_variable(key)) or written.get(key))}


def _pip_files(environ: Mapping[str, str]) -> Iterator[Path]:
    """In pip's order, in which the last one wins."""
    named, home = environ.get("PIP_CONFIG_FILE"), Path.home()
    if named == os.devnull:
        return
    folders = [*(environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":"), "/Library/Application Support"]
    yield from (*(Path(folder, "pip/pip.conf") for folder in folders), Path("/etc/pip.conf"))
    if named and os.path.exists(named):
        yield Path(named)
        return
    yield home / ".pip/pip.conf"
    yield Path(environ.get("XDG_CONFIG_HOME") or home / ".config", "pip/pip.conf")
    yield home / "Library/Application Support/pip/pip.conf"


def _npmrc(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("npm_config_userconfig") or environ.get("NPM_CONFIG_USERCONFIG") or Path.home() / ".npmrc")


def _npmrc_settings(environ: Mapping[str, str]) -> dict[str, str]:
    lines = (line.partition("=") for line in _text_of(_npmrc(environ)).splitlines())
    return {key.strip(): value.strip().strip("\"'") for key, _, value in lines}


def _npm_settings(environ: Mapping[str, str]) -> dict[str, str]:
    prefix = "npm_config_"
    given = {
        name[len(prefix) :].lower().replace("_", "-"): value
        for name, value in environ.items()
        if name.lower().startswith(prefix) and value
    }
    return {key: value for key, value in (_npmrc_settings(environ) | given).items() if _NPM_SETTINGS.fullmatch(key)}


def _text_of(file: Path) -> str:
    with suppress(OSError):
        return decode_as_displayed(file.read_bytes())
    return ""
