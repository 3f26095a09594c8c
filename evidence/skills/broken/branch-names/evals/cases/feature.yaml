input:
  prompt: What is the branch for feature 412?
expect:
  must_contain: [story/412]
