import anyio
import pytest

from evalcore.trial.rate_limiter import LONGEST_PAUSE, RateLimiter


def test_it_serves_one_event_loop_after_another():
    limiter, told = RateLimiter(), []
    for _ in range(2):
        limiter.hold(0.02)
        anyio.run(limiter.wait, told.append)
    assert (limiter.given_up, told) == (None, [])


@pytest.mark.anyio
async def test_giving_up_ends_the_pause_of_all_who_wait():
    limiter, told = RateLimiter(), []
    limiter.hold(LONGEST_PAUSE)
    with anyio.fail_after(LONGEST_PAUSE / 10):
        async with anyio.create_task_group() as waiting:
            for _ in range(2):
                waiting.start_soon(limiter.wait, told.append)
            await anyio.wait_all_tasks_blocked()
            limiter.hold(3600)
    assert limiter.given_up.reason == "The provider asks for a pause of 60 minutes." and len(told) == 1
