"""Decides a render judge's checks, or finds out before a run that it could not."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby

import anyio

from evalcore.checks.check import Check
from evalcore.checks.render.studio import Place, open_studio
from evalcore.checks.render.view import View
from evalcore.checks.verdict import CannotJudge, Verdict
from evalcore.errors import SkilltrialError
from evalcore.store.evidence import StoredEvidence


async def judge_by_rendering(
    checks: Sequence[Check], evidence: StoredEvidence, place: Place, kept: dict[str, str]
) -> list[Verdict]:
    """Adds the pictures to `kept`, by digest. Raises CannotJudge."""
    verdicts = []
    async with open_studio(place, checks) as studio:
        # Only now is the extra known to be there.
        from evalcore.checks.render.inspection import inspect

        for view, own in groupby(checks, View.of):
            verdicts += await inspect(studio, view, list(own), evidence, kept)
    return verdicts


def require_renderers(checks: Sequence[Check], place: Place) -> None:
    """Raises SkilltrialError if a render check among these could not be decided there."""
    own = [check for check in checks if check.stage == "render"]
    # An image that has yet to be fetched cannot be asked.
    if not own or (place.environment == "docker" and not place.isolation.image_id):
        return

    async def attempt() -> None:
        async with open_studio(place, own):
            pass

    try:
        # The caller's thread may have an event loop of its own.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(anyio.run, attempt).result()
    except CannotJudge as error:
        raise SkilltrialError(str(error)) from error
