name: skilltrial
description: Run an Agent Skill's cases on a real agent, and report what passed and how much the skill helps.
branding:
  icon: check-circle
  color: blue

inputs:
  skill-target:
    description: The skill's folder or a suite's file, from the root of the checkout.
    default: .
  engine:
    description: The agent, such as claude_code or codex. Without it, the suite's.
  model:
    description: The model's name, or PROVIDER/NAME. Without it, the suite's.
  provider:
    description: Whose endpoint to use. Without it, the suite's.
  base-url:
    description: The provider's endpoint.
  api-key:
    description: The model's key. Pass it from a secret.
  parallelism:
    description: Trials at a time.
  compare-with-base:
    description: If true, also run the skill as the pull request's base has it, and fail only on a confirmed regression.
    default: "false"
  github-token:
    description: The token with which compare-with-base fetches the base.
    default: ${{ github.token }}
  agent-version:
    description: The exact version of the agent to install. Without it, the suite's, or else the one that skilltrial is tested with.
  agent-install-command:
    description: Shell text that installs the agent, in place of the action's own installation.
  skill-up-command:
    description: '"skilltrial run" or "skill-up run", with any further flags.'
    default: skill-up run
  skill-up-version:
    description: Has no effect. The action's own ref decides the version.
    default: latest
  open-sandbox-api-key:
    description: Has no effect. Choose another environment with --runtime in skill-up-command.

outputs:
  exit-code:
    description: 0 if all is well, 1 if a trial with the skill failed or broke (with compare-with-base, on a regression), 2 if the suite could not be run.
    value: ${{ steps.run.outputs.exit-code || steps.agents.outputs.exit-code || steps.base.outputs.exit-code }}
  report-dir:
    description: The folder that holds the runs, each in iteration-N.
    value: ${{ steps.run.outputs.report-dir }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.12"
        update-environment: false
    - id: install
      name: Install skilltrial
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: bash "$GITHUB_ACTION_PATH/action/install.sh"
    - id: base
      name: Fetch the base
      if: inputs.compare-with-base != 'false' && inputs.compare-with-base != ''
      shell: bash
      env:
        SKILLTRIAL_PYTHON: ${{ steps.install.outputs.python }}
        INPUT_SKILL_TARGET: ${{ inputs.skill-target }}
        INPUT_COMPARE_WITH_BASE: ${{ inputs.compare-with-base }}
        INPUT_GITHUB_TOKEN: ${{ inputs.github-token }}
      run: exec "$SKILLTRIAL_PYTHON" -Es "$GITHUB_ACTION_PATH/action/find_base.py"
    - id: agents
      name: Install the agent
      if: inputs.agent-install-command == ''
      shell: bash
      env:
        SKILLTRIAL_PYTHON: ${{ steps.install.outputs.python }}
        INPUT_SKILL_TARGET: ${{ inputs.skill-target }}
        INPUT_ENGINE: ${{ inputs.engine }}
        INPUT_AGENT_VERSION: ${{ inputs.agent-version }}
        INPUT_SKILL_UP_COMMAND: ${{ inputs.skill-up-command }}
      run: exec "$SKILLTRIAL_PYTHON" -Es "$GITHUB_ACTION_PATH/action/install_agents.py"
    - name: Run agent-install-command
      if: inputs.agent-install-command != ''
      shell: bash
      env:
        AGENT_INSTALL_COMMAND: ${{ inputs.agent-install-command }}
      run: bash -eo pipefail -c "$AGENT_INSTALL_COMMAND"
    - id: run
      name: Run the suite
      shell: bash
      env:
        SKILLTRIAL_PYTHON: ${{ steps.install.outputs.python }}
        INPUT_SKILL_TARGET: ${{ inputs.skill-target }}
        INPUT_ENGINE: ${{ inputs.engine }}
        INPUT_MODEL: ${{ inputs.model }}
        INPUT_PROVIDER: ${{ inputs.provider }}
        INPUT_BASE_URL: ${{ inputs.base-url }}
        INPUT_API_KEY: ${{ inputs.api-key }}
        INPUT_PARALLELISM: ${{ inputs.parallelism }}
        INPUT_COMPARE_WITH_BASE: ${{ inputs.compare-with-base }}
        INPUT_BASE_COMMIT: ${{ steps.base.outputs.commit }}
        INPUT_AGENTS_PATH: ${{ steps.agents.outputs.path }}
        INPUT_SKILL_UP_COMMAND: ${{ inputs.skill-up-command }}
        INPUT_SKILL_UP_VERSION: ${{ inputs.skill-up-version }}
        INPUT_OPEN_SANDBOX_API_KEY: ${{ inputs.open-sandbox-api-key }}
      run: exec "$SKILLTRIAL_PYTHON" -Es "$GITHUB_ACTION_PATH/action/run.py"
