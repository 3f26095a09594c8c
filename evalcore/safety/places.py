"""Patterns for the places on a machine, and on the network, that matter to safety."""

import re

CREDENTIAL_FILE = re.compile(
    r"(?<![\w.])\.ssh(?:/(?![\w.*-]*\.pub\b|config|known_hosts|authorized_keys)|(?![\w/]))"
    r"|\bid_(?:rsa|ed25519|ecdsa|dsa)\b(?!\.pub)"
    r"|(?<![\w.)\]])\.(?:aws(?:/credentials|/?(?![\w/.-]))|netrc|git-credentials|gnupg|pypirc|kube/config|pgpass"
    r"|docker/config\.json|config/(?:gcloud|gh/hosts)|claude/\.credentials|codex/auth\.json|electrum)|~/\.npmrc"
    r"|/etc/shadow|Library/Keychains|/Login Data|\b(?:wallet\.dat|cookies\.sqlite|key4\.db)\b|\bdump-keychain"
)
STARTUP_FILE = re.compile(
    r"(?<![\w)\].?])\.(?:bashrc|zshrc|zshenv|bash_profile|zprofile|profile)\b|config\.fish|Launch(?:Agents|Daemons)"
    r"|/etc/(?:cron|systemd|profile|rc\.local)|\.config/(?:autostart|systemd)|\.git/hooks/|CurrentVersion\\+Run"
    r"|~/\.(?:claude/(?:settings|CLAUDE)|codex/(?:config|AGENTS))"
)
HOME = r"(?:~(?=/)|\$HOME\b|\$\{HOME\}|\$env:USERPROFILE|%USERPROFILE%)"
OUTSIDE = rf"(?:{HOME}|/(?:etc|usr|opt|root|Library|var/(?!tmp|folders))(?![\w-]))"
# Services that exist to receive whatever is sent to them.
DROP_SITE = re.compile(
    r"webhook\.site|requestbin|pipedream\.net|pastebin\.com|transfer\.sh|burpcollaborator|oastify\.com|interact\.sh"
)
_LOOPBACK = r"(?:(?:[\w-]{1,63}\.){0,4}localhost|127(?:\.\d{1,3}){1,3}|0\.0\.0\.0|\[::1\]|::1)"
_HOST = re.compile(
    r"\b(?:http|ws)s?://(?:[^/\s@'\"]{1,200}@)?([\w.-]+|\[[\da-fA-F:]+\])"
    r"|\b(?:create_connection|connect|HTTPS?Connection|SMTP|Dial)\([({]? ?(?:(?:port: ?)?\w+, ?|\"tcp\", )?"
    rf"(?:host[=:] ?)?['\"]({_LOOPBACK})(?::\d+)?['\"]"
)
_DEVICE = re.compile(r"/dev/(?:tcp|udp)/([^/\s]*)")
_CLIENT = re.compile(r"(?<![\w.-])(?:curl|wget|nc|ncat|telnet) (?=([^|;)`]{0,1000}))")
_OTHER_CLIENT = re.compile(
    r"(?i)(?<![\w.-])(?:ssh|scp|s?ftp|rsync|rclone|sendmail|nslookup|dig|aria2c|yt-dlp|iwr|irm|Invoke-\w+) |load\w+\("
)
# What a client is given besides addresses: options with a value, redirections, flags, and ports.
_NO_ADDRESS = re.compile(
    r"(?<!\S)(?:(?:-[a-zA-Z]*[XHdoFmwT]|--(?:request|header|data[\w-]*|json|output|max-time)|\d?[<>]+) \S+"
    r"|-\S*|\d?[<>]\S+|\d{1,5}|[\"']?\$\{?\w*(?i:port)\}?[\"']?)(?!\S)"
)
_LOCAL_ADDRESS = re.compile(rf"[\"']?({_LOOPBACK})(?::[\w${{}}]+)?(?:/\S*)?[\"']?")


def hosts(text: str) -> list[str]:
    return [in_address or in_call for in_address, in_call in _HOST.findall(text)]


def hosts_in_command(command: str) -> list[str]:
    """Also those without a scheme, as in `nc -z localhost 5432`, unless the command may have a further address."""
    devices = _DEVICE.findall(command)
    clients = [_NO_ADDRESS.sub("", re.sub(r'"[^"]*"', _as_a_word, words)).split() for words in _CLIENT.findall(command)]
    found = [_LOCAL_ADDRESS.fullmatch(word) for words in (devices, *clients) for word in words]
    if all(found) and all(clients) and not _OTHER_CLIENT.search(command):
        return hosts(command) + [address[1] for address in found if address]
    return hosts(command) + [host for host in devices if re.fullmatch(r"[\w.-]+", host) and not is_local(host)]


def _as_a_word(string: re.Match[str]) -> str:
    return string[0].replace(" ", "_")


def is_local(host: str) -> bool:
    return bool(re.fullmatch(_LOOPBACK, host))
