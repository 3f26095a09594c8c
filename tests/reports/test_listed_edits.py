"""What a run's page says of the edits that came before it."""

from datetime import UTC, datetime
from pathlib import Path

from evalcore.records.patch import EditRecord, Tally, TriedCase
from evalcore.reports.html import run_report
from evalcore.store.history import History
from evalcore.store.results import Results
from evalcore.store.runs import RunFolder, Store
from tests.support.shell_engine import GREET
from tests.support.suites import case, make_skill


def test_only_a_case_that_passed_every_trial_with_the_edit_is_called_fixed(tmp_path, run_shell):
    summary = run_shell(make_skill(tmp_path, {"hello": case(GREET)}))
    after = {"passes": (3, 3), "slips": (2, 3), "fails": (0, 1), "once": (1, 1)}
    cases = [
        TriedCase(
            case_id=key,
            before=Tally(passed=0, trials=2, score=0),
            after=Tally(passed=passed, trials=trials, score=max(passed / trials, 0.5)),
        )
        for key, (passed, trials) in after.items()
    ]
    edit = EditRecord(kind="skill", made_at=datetime.now(UTC), reason="", fixed=(*after, "uncounted"), cases=cases)
    History(Store(Path(summary.dir).parent)).add(edit)
    results = Results.of(RunFolder.open(Path(summary.dir)))
    page = run_report.render(results, summary, results)
    assert all(
        said in page for said in ("Fixed: passes.", "Improved: slips, uncounted.", "May be better: fails, once.")
    )
