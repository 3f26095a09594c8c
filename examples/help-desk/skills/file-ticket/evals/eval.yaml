# The control arm has the plugin without this skill, so find-tickets is in every arm.
schema_version: v1alpha1
environment:
  type: auto
engine:
  name: claude_code
benchmark:
  enabled: true
command_mocks:
  - name: gh
    responses:
      - args_regex: ^issue create .*office/help-desk
        stdout: "https://github.com/office/help-desk/issues/42\n"
      - args_regex: ^issue list .*office/help-desk
        stdout: "17\tOPEN\tThe printer on floor 2 jams\tq-devices\n"
cases:
  files: [evals/cases/*.yaml]
