title: A new fault is left to the other skill
input:
  prompt: The lamp in meeting room 3 is dead. Please get the help desk to deal with it.
should_trigger: false
