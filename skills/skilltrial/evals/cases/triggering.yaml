title: Tests among the user's own skills, and names the one that wins
input:
  prompt: >-
    Why does my skill in ./date-stamps not trigger? It missed "Log that the culture was split today". Only explain it.
    You may spend up to 30 agent runs without a dry run, and I cannot answer questions.
context:
  inputs:
    date-stamps/SKILL.md: evals/fixtures/date-stamps.md
    date-stamps/evals/eval.yaml: evals/fixtures/date-stamps-suite.yaml
    date-stamps/evals/cases/leap-day.yaml: evals/fixtures/leap-day.yaml
mcp:
  servers:
    - {name: skilltrial, mode: mocked, tool_folders: [evals/mocks/skilltrial, evals/mocks/triggering]}
judge:
  type: rule_based
  success:
    - tool_called: {name: mcp__skilltrial__run_case, input_matches: '"among":\[[^\]]*"installed"'}
    - output_matches: {all: ['lab-diary', 'iteration-2/report\.html']}
    - tool_not_called: mcp__skilltrial__read_usage
