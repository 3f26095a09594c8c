title: A question is left to the other skill
input:
  prompt: The printer on floor 2 is broken. Has anyone told the help desk yet?
should_trigger: false
