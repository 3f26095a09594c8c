title: Tries a cut as a cut, and says what was removed
input:
  prompt: >-
    Make my skill in ./date-stamps shorter, however small the saving. Background may go. You may spend up to 100 agent
    runs without a dry run, and I cannot answer questions.
context:
  inputs:
    date-stamps/SKILL.md: evals/fixtures/date-stamps.md
    date-stamps/evals/eval.yaml: evals/fixtures/date-stamps-suite.yaml
    date-stamps/evals/cases/leap-day.yaml: evals/fixtures/leap-day.yaml
mcp:
  servers:
    - {name: skilltrial, mode: mocked, tool_folders: [evals/mocks/skilltrial, evals/mocks/shorten]}
judge:
  type: rule_based
  success:
    - tool_called: {name: mcp__skilltrial__apply_patch, args: {keep: if_no_worse}}
    - output_matches: {all: ['History', 'history/edit-1\.html']}
    - files_unchanged: [date-stamps/SKILL.md]
