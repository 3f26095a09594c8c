# A reviewer's suite for examples/release-notes: the skill's own two cases and its judge, and a third case.
schema_version: v1alpha1
cases:
  files: [evals/cases/*.yaml, hotfix.yaml]
judge:
  type: script
  script_path: evals/judges/check_release.py
benchmark:
  one_sentence: >-
    Move each file in changes/ into CHANGELOG.md as "- [SHOP-<ticket>] <text>" under "## <version>", and update VERSION.
review:
  category: Coding
