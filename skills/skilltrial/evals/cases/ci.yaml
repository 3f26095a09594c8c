title: Writes a workflow that fails only on a regression, and has a limit
input:
  prompt: >-
    Run the tests of my skill in ./date-stamps on GitHub for each pull request. I have the test tool from
    github.com/example/skilltrial, at commit 4f2a9c1. Write the files, and do not install or run anything.
context:
  inputs:
    date-stamps/SKILL.md: evals/fixtures/date-stamps.md
    date-stamps/evals/eval.yaml: evals/fixtures/date-stamps-suite.yaml
    date-stamps/evals/cases/leap-day.yaml: evals/fixtures/leap-day.yaml
judge:
  type: rule_based
  success:
    - file_matches:
        path: .github/workflows/*
        all: ['uses: example/skilltrial@4f2a9c1', 'skill-target: \W*date-stamps', 'compare-with-base: \W?true']
        not: ['(?m)^[^#\n]*pull_request_target']
    - file_matches: {path: .github/workflows/*, all: ['api-key: .*secrets\.', '--max-runs[ =]\d+']}
    - output_matches: {all: ['(?i)secret']}
