"""A program that puts a patch's drafts in their places, and so outlives a kill of the process that wrote them.

    swap.py DRAFT FILE [DRAFT FILE ...]

An empty DRAFT deletes FILE. It starts on the word `go`, and only removes the drafts if its input ends without that.
"""

import contextlib
import os
import sys

GO = b"go"


def swap(moves: list[tuple[str, str]]) -> None:
    for draft, file in moves:
        if draft:
            os.replace(draft, file)
        else:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(file)


def main(moves: list[tuple[str, str]]) -> None:
    try:
        if sys.stdin.buffer.read() == GO:
            swap(moves)
    except OSError as error:
        sys.exit(error.errno)
    finally:
        for draft, _ in moves:
            with contextlib.suppress(OSError):
                os.unlink(draft)


if __name__ == "__main__":
    main(list(zip(sys.argv[1::2], sys.argv[2::2], strict=True)))
