title: A known fault is found
input:
  prompt: The printer on floor 2 is broken. Has anyone told the help desk yet?
should_trigger: true
expect:
  must_contain: [HD-17]
