PYTHON ?= python3
CLAUDE_CODE_VERSION := 2.1.358
CODEX_VERSION := 0.177.3
# Versions that behave otherwise: see tests/probe.
OLD_CLAUDE_CODE_VERSION := 2.1.168
OLD_CODEX_VERSION := 0.150.1
OPENCODE_VERSION := 1.19.5
QODER_VERSION := 1.1.52
QWEN_CODE_VERSION := 0.24.4
SKILLS_VERSION := 1.5.18
# Debian's names. `make test` installs them when it is run as root.
SYSTEM_PACKAGES := bubblewrap debootstrap docker.io iproute2 locales ripgrep socat strace \
	chromium ffmpeg poppler-utils tesseract-ocr tesseract-ocr-chi-sim fonts-dejavu-core fonts-wqy-microhei

# The tests start Python some thousand times, and each would compile every module anew.
unexport PYTHONDONTWRITEBYTECODE

BIN := .venv/bin
ACTIONLINT := .tools/actionlint/bin/actionlint
MISE := .tools/mise/bin/mise
TEST_IMAGE := .tools/docker/image.tar
AGENTS := .tools/agents/claude-$(CLAUDE_CODE_VERSION)-codex-$(CODEX_VERSION)-skills-$(SKILLS_VERSION)
OLD_AGENTS := .tools/old-agents/claude-$(OLD_CLAUDE_CODE_VERSION)-codex-$(OLD_CODEX_VERSION)
MORE_AGENTS := .tools/more-agents/opencode-$(OPENCODE_VERSION)-qoder-$(QODER_VERSION)-qwen-$(QWEN_CODE_VERSION)

.PHONY: install demo test test-fast bench evidence lint generated guides constraints system-packages

demo: .venv/installed-for-demo
	$(BIN)/skilltrial run examples/ticket-ids --format html

install:
	@$(PYTHON) skills/skilltrial/scripts/bootstrap.py --install $(ARGS)

ifeq ($(shell test "$$(id -u)" = 0 && command -v apt-get > /dev/null && echo yes),yes)
test: system-packages $(TEST_IMAGE)
endif
# Without micromamba, the tests take the actionlint and the mise on PATH, or are skipped.
ifneq ($(shell command -v micromamba),)
test: $(ACTIONLINT) $(MISE)
endif
test: .venv/installed $(AGENTS) $(OLD_AGENTS) $(MORE_AGENTS)
	$(BIN)/python -m pytest -n 3 $(ARGS)

# The ignored file imports the extra "local", so it cannot even be collected without it.
test-fast: .venv/installed-for-fast-tests
	$(BIN)/python -m pytest -q -n auto --maxprocesses 8 -m 'not needs and not slow' \
		--ignore-glob '*/test_local_download.py' $(ARGS)

bench: .venv/installed $(AGENTS)
	@$(BIN)/python -m tests.benchmarks $(ARGS)

evidence: .venv/installed-for-demo
	@$(BIN)/python -m evidence $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

generated: .venv/installed
	$(BIN)/python -m evalcore.suite.schema docs/schema
	UPDATE_SNAPSHOTS=1 $(BIN)/python -m pytest -q tests/server/test_schemas.py

guides: .venv/installed $(AGENTS)
	UPDATE_SNAPSHOTS=1 $(BIN)/python -m pytest -q -n 3 tests/guides $(ARGS)

# Pins every Python dependency at its newest version.
constraints: .venv/installed
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 --upgrade \
		--no-header --no-annotate --quiet -o constraints.txt

# These share one environment, and each adds the extras that its targets need.
.venv/installed: EXTRAS := local,render,dev
.venv/installed-for-demo: EXTRAS := local
.venv/installed-for-fast-tests: EXTRAS := render,test
.venv/installed .venv/installed-for-demo .venv/installed-for-fast-tests: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt --editable '.[$(EXTRAS)]'
	touch $@

$(AGENTS):
	mkdir -p .tools/agents
	npm install --prefix .tools/agents --no-audit --no-fund --loglevel=error \
		@anthropic-ai/claude-code@$(CLAUDE_CODE_VERSION) @openai/codex@$(CODEX_VERSION) skills@$(SKILLS_VERSION)
	touch $@

$(OLD_AGENTS):
	mkdir -p .tools/old-agents
	npm install --prefix .tools/old-agents --no-audit --no-fund --loglevel=error \
		@anthropic-ai/claude-code@$(OLD_CLAUDE_CODE_VERSION) @openai/codex@$(OLD_CODEX_VERSION)
	touch $@

# Qoder's install script edits the shell's start-up files, so only OpenCode's is run.
$(MORE_AGENTS):
	mkdir -p .tools/more-agents
	npm install --prefix .tools/more-agents --no-audit --no-fund --loglevel=error --ignore-scripts \
		opencode-ai@$(OPENCODE_VERSION) @qoder-ai/qodercli@$(QODER_VERSION) @qwen-code/qwen-code@$(QWEN_CODE_VERSION)
	cd .tools/more-agents/node_modules/opencode-ai && node postinstall.mjs
	touch $@

$(ACTIONLINT):
	micromamba create --yes --quiet --prefix "$(CURDIR)/.tools/actionlint" --channel conda-forge actionlint=1.7.12

$(MISE):
	micromamba create --yes --quiet --prefix "$(CURDIR)/.tools/mise" --channel conda-forge mise=2026.4.3

system-packages:
	@test "$$(dpkg-query -W -f '$${db:Status-Status}\n' $(SYSTEM_PACKAGES) 2>&1 | sort -u)" = installed || { \
		apt-get update -qq && \
		DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $(SYSTEM_PACKAGES); }

$(TEST_IMAGE): tests/support/make_image.sh | system-packages
	bash $< $@
