# Copy this to .github/workflows/. It compares each skill with the pull request's base, on each agent.
name: Skills

on:
  pull_request:
    paths: ["skills/**"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  trial:
    name: ${{ matrix.skill }} on ${{ matrix.engine }}
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        skill: [release-notes, branch-names]
        engine: [claude_code, codex]
        include:
          - engine: claude_code
            secret: ANTHROPIC_API_KEY
          - engine: codex
            secret: OPENAI_API_KEY
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - id: trial
        # Name the repository that you have skilltrial from, and pin a commit.
        uses: OWNER/skilltrial@main
        with:
          skill-target: skills/${{ matrix.skill }}
          engine: ${{ matrix.engine }}
          api-key: ${{ secrets[matrix.secret] }}
          compare-with-base: true
          skill-up-command: skilltrial run --max-runs 60
      - if: ${{ !cancelled() && steps.trial.outputs.report-dir != '' }}
        uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.skill }}-${{ matrix.engine }}
          path: ${{ steps.trial.outputs.report-dir }}
