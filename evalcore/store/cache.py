"""The folder for what all of a user's skills share, and what can be made again if it is lost."""

from collections.abc import Mapping
from pathlib import Path


def cache_folder(environ: Mapping[str, str]) -> Path:
    import platformdirs

    folder = environ.get("SKILLTRIAL_CACHE_DIR") or platformdirs.user_cache_dir("skilltrial")
    return Path(folder).expanduser().resolve()
