schema_version: v1alpha1

environment:
  type: auto
  packages:
    pip: ["openpyxl>=3.1"]

engine:
  name: claude_code

cases:
  files: [evals/cases/*.yaml]
  parallelism: 4
  repeats: 2
  defaults:
    collect_artifacts: [expenses.xlsx]

benchmark:
  enabled: true
