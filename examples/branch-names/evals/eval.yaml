# This skill is broken on purpose: it lacks the team's prefix for bugs. docs/guides/test-and-improve.md repairs it.
schema_version: v1alpha1
environment:
  type: auto
engine:
  name: claude_code
cases:
  files: [evals/cases/*.yaml]
  parallelism: 2
