"""Makes pip and npm packages, and serves them on loopback, so that no test needs a public index."""

import base64
import hashlib
import io
import json
import os
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


def wheel(name, version, files, requires=(), command=None):
    info = f"{name}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {each}\n" for each in requires)
    files = files | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nGenerator: tests\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{command} = {name}:main\n" if command else "",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    with zipfile.ZipFile(made := io.BytesIO(), "w") as archive:
        for path, content in files.items():
            archive.writestr(path, content)
    return made.getvalue()


class PackageIndex(ThreadingHTTPServer):
    """It answers only while `open` is set."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.pages, self.requests, self.logins, self.open = {}, [], [], threading.Event()
        self.open.set()

    def add_wheel(self, name, version, files, **options):
        file = f"/files/{name}-{version}-py3-none-any.whl"
        self.pages[file] = wheel(name, version, files, **options)
        page = f"/simple/{name.replace('_', '-')}/"
        self.pages[page] = self.pages.get(page, b"") + f'<a href="{file}">{file[7:]}</a>'.encode()

    def add_npm(self, name, version, files, **keys):
        manifest = {"name": name, "version": version, **keys}
        with tarfile.open(fileobj=(made := io.BytesIO()), mode="w:gz") as archive:
            for path, text in {"package.json": json.dumps(manifest), **files}.items():
                entry = tarfile.TarInfo(f"package/{path}")
                entry.size = len(text)
                archive.addfile(entry, io.BytesIO(text.encode()))
        file = f"/npm/{name}/-/{name}-{version}.tgz"
        self.pages[file] = made.getvalue()
        digest = base64.b64encode(hashlib.sha512(made.getvalue()).digest()).decode()
        versions = json.loads(self.pages.get(f"/npm/{name}", "{}")).get("versions", {})
        versions[version] = {**manifest, "dist": {"tarball": self.url + file, "integrity": f"sha512-{digest}"}}
        listed = {"name": name, "versions": versions, "dist-tags": {"latest": version}}
        self.pages[f"/npm/{name}"] = json.dumps(listed).encode()

    def handle_error(self, request, client_address):
        """Tests end installers in mid-request."""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        self.server.logins += self.headers.get_all("Authorization", [])
        self.server.open.wait()
        page = self.server.pages.get(self.path)
        self.send_response(200 if page else 404)
        self.send_header("Content-Type", "text/html" if self.path.startswith("/simple") else "application/json")
        self.send_header("Content-Length", str(len(page or b"")))
        self.end_headers()
        self.wfile.write(page or b"")

    def log_message(self, *_):
        pass


@pytest.fixture(name="index")
def package_index(monkeypatch, tmp_path):
    """The only index that pip and npm know. The cache is empty."""
    for name in [name for name in os.environ if name.lower().startswith(("pip_", "npm_config_", "uv_"))]:
        monkeypatch.delenv(name)
    with PackageIndex() as index:
        threading.Thread(target=index.serve_forever, args=(0.05,), daemon=True).start()
        monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
        monkeypatch.setenv("PIP_INDEX_URL", f"{index.url}/simple")
        monkeypatch.setenv("npm_config_registry", f"{index.url}/npm/")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("SKILLTRIAL_CACHE_DIR", str(tmp_path / "cache"))
        yield index
        index.open.set()
        index.shutdown()
