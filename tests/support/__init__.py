"""Test equipment."""

from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
AGENT_BIN = REPOSITORY / ".tools/agents/node_modules/.bin"
MORE_AGENT_BIN = REPOSITORY / ".tools/more-agents/node_modules/.bin"
OLD_AGENT_BIN = REPOSITORY / ".tools/old-agents/node_modules/.bin"
REAL_HOME = Path.home()
