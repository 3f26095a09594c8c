"""A program that prints, for each line of its input, how often a JavaScript pattern matches a text.

The library cannot be interrupted, so a match that takes too long ends the process. The limit is on processor time,
which a busy or suspended machine does not use up.
"""

import json
import resource
import signal
import sys
from contextlib import suppress

import regress

_MEMORY_BYTES = 2 * 10**9


def main() -> None:
    for which, limit in ((resource.RLIMIT_CORE, 0), (resource.RLIMIT_AS, _MEMORY_BYTES)):
        # macOS refuses a limit on memory, and the user's own hard limit may be lower already.
        with suppress(ValueError, OSError):
            resource.setrlimit(which, (limit, resource.getrlimit(which)[1]))
    for line in sys.stdin:
        source, flags, text, every, seconds = json.loads(line)
        signal.setitimer(signal.ITIMER_PROF, seconds)
        pattern = regress.Regex(source, flags)
        number = len(list(pattern.find_iter(text) or ())) if every else int(pattern.find(text) is not None)
        signal.setitimer(signal.ITIMER_PROF, 0)
        print(number, flush=True)


if __name__ == "__main__":
    main()
