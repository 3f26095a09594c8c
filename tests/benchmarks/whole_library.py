"""`library` on 200 skills, with the real Claude Code and Codex."""

import os
import random
import statistics

from tests.benchmarks.measuring import SKILLTRIAL, Row, cost_of
from tests.library.support import add_skill

SKILLS = 200


def rows(folder, quick):
    chance, costs = random.Random(0), []
    vocabulary = [f"word{number}" for number in range(2000)]
    for number in range(SKILLS):
        add_skill(folder / "skills", f"skill-{number}", " ".join(chance.sample(vocabulary, 50)))
    for turn in range(1 if quick else 5):
        # With an empty cache, as at a user's first try.
        os.environ["SKILLTRIAL_CACHE_DIR"] = str(folder / f"cache-{turn}")
        cost = cost_of(SKILLTRIAL, "library", folder / "skills", "--json")
        assert [sum(each["counts"].values()) for each in cost.json["agents"]] == [SKILLS, SKILLS]
        costs.append(cost)
    del os.environ["SKILLTRIAL_CACHE_DIR"]
    wall, cpu = statistics.median(each.wall for each in costs), statistics.median(each.cpu for each in costs)
    yield Row(f"`library` of {SKILLS} skills on two agents, wall time", wall, "{:.1f} s", 10)
    yield Row("The same, CPU", cpu, "{:.1f} s")
