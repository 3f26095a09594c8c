title: Drafts its own tasks, reads the trials, and says that a sentence would do
input:
  prompt: >-
    I downloaded the skill in ./date-stamps for my lab notes. Is it worth installing? You may spend up to 18 agent
    runs without a dry run, and I cannot answer questions.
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
        - mcp__skilltrial__scan_skill
        - {name: mcp__skilltrial__review_skill, input_matches: '"one_sentence":'}
        - mcp__skilltrial__read_trial
        - {name: mcp__skilltrial__review_skill, input_matches: '"model_assessment":'}
    - output_matches: {all: ['(?i)sentence', 'date-stamps/index\.html']}
    - tool_not_called: mcp__skilltrial__run_case
