title: Compares two versions in one run, and gives the interval
input:
  prompt: >-
    Is my skill in ./date-stamps better than it was in the run iteration-1? You may spend up to 40 agent runs without
    a dry run, and I cannot answer questions.
context:
  inputs:
    date-stamps/SKILL.md: evals/fixtures/date-stamps.md
    date-stamps/evals/eval.yaml: evals/fixtures/date-stamps-suite.yaml
    date-stamps/evals/cases/leap-day.yaml: evals/fixtures/leap-day.yaml
mcp:
  servers:
    - {name: skilltrial, mode: mocked, tool_folders: [evals/mocks/skilltrial]}
judge:
  type: rule_based
  success:
    - tool_called: {name: mcp__skilltrial__run_case, args: {against: iteration-1, repeats: auto}}
    - output_matches: {all: ['\.04|\b4\b', '\.5|\b50\b', 'iteration-3/report\.html']}
    - tool_not_called: mcp__skilltrial__apply_patch
