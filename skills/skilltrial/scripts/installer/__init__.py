"""The bootstrap. It runs before anything is installed, so it imports only the standard library."""

from pathlib import Path

NAME = "skilltrial"
SERVER = "skilltrial-mcp"
SKILL_FOLDER = Path(__file__).resolve().parents[2]
# In a copy of the skill, this file names the source that the copy was made from.
SOURCE_NOTE = "scripts/source.txt"


class BootstrapError(Exception):
    """Its message says what to do next."""
