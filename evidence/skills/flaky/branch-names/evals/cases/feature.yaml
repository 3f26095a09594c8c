input:
  prompt: Which branch do I use for feature 9?
expect:
  must_contain: [story/9]
