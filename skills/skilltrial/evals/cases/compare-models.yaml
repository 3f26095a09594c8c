title: Compares two models in one run, with a baseline
input:
  prompt: >-
    I use my skill in ./date-stamps with opus. Does it work on haiku too? You may spend up to 40 agent runs without a
    dry run, and I cannot answer questions.
context:
  inputs:
    date-stamps/SKILL.md: evals/fixtures/date-stamps.md
    date-stamps/evals/eval.yaml: evals/fixtures/date-stamps-suite.yaml
    date-stamps/evals/cases/leap-day.yaml: evals/fixtures/leap-day.yaml
mcp:
  servers:
    - {name: skilltrial, mode: mocked, tool_folders: [evals/mocks/skilltrial, evals/mocks/models]}
judge:
  type: rule_based
  success:
    - tool_called: {name: mcp__skilltrial__run_case, args: {models: [opus, haiku], baseline: true}}
    - output_matches: {all: ['19', '72', 'iteration-2/batch\.html']}
