# The cases were chosen because the 1.7B model passes them only some of the time at this temperature.
schema_version: v1alpha1
environment: {type: sandbox}
engine:
  name: local
  kwargs: {temperature: "1", max_tokens: "12"}
cases:
  files: [evals/cases/*.yaml]
  defaults: {timeout_seconds: 1800}
