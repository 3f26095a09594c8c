input:
  prompt: What is the branch for bug 87?
expect:
  must_contain: [defect/87]
