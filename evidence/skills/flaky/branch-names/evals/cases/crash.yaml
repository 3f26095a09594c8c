input:
  prompt: Name the branch for ticket 6, a crash.
expect:
  must_contain: [defect/6]
