title: A new fault is filed in its queue
input:
  prompt: The lamp in meeting room 3 is dead. Please get the help desk to deal with it.
should_trigger: true
expect:
  must_contain: [HD-42]
  command_ran: gh issue create .*q-facilities
