title: Aims its edit, and ends with a run against the start and against no skill
input:
  prompt: >-
    The pilot of my skill in ./date-stamps was iteration-1, and I agree with its grades. Make the skill better. You
    may spend up to 100 agent runs without a dry run, and I cannot answer questions.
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
    - tool_order:
        - {name: mcp__skilltrial__apply_patch, args: {targets: [leap-day]}}
        - {name: mcp__skilltrial__run_case, args: {against: iteration-1, baseline: true, repeats: auto}}
    - output_matches: {all: ['31', '78', 'iteration-3/report\.html']}
    - files_unchanged: [date-stamps/SKILL.md]
