# Like examples/branch-names, this skill lacks the prefix for bugs. It has sections to cut, and words that a 1.7B model
# can follow.
schema_version: v1alpha1
environment: {type: sandbox}
engine:
  name: local
  kwargs: {max_tokens: "24"}
cases:
  files: [evals/cases/*.yaml]
  defaults: {timeout_seconds: 1800}
