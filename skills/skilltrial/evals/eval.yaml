schema_version: v1alpha1
environment:
  type: auto
engine:
  name: claude_code
benchmark:
  enabled: true
# No trial starts trials of its own: a case either mocks skilltrial's server, or its prompt forbids running anything.
cases:
  files: [evals/cases/*.yaml]
