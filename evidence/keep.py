"""`python -m evidence.keep FOLDER`, from the top of the clone, replaces evidence/reviews with the reviews in FOLDER.

A review records where its skill and its suite lay. The copy names their places in this repository instead, and is
published again, which checks its figures against its runs. The reports that can be written anew are left out.
"""

import shutil
import sys
from pathlib import Path

import evalcore
from evalcore.store.checksum import write_record
from evalcore.store.reviews import ReviewFolder, find_reviews, run_digests

KEPT = Path("evidence/reviews")
_RECORDS = ("review.json", ".git*", ".blobs/*/*", "history/*.json", "*/run.json", "*/*/*/*/trial.json")


def keep(original: ReviewFolder, target: Path) -> None:
    for file in (file for pattern in _RECORDS for file in original.path.glob(pattern)):
        copy = target / file.relative_to(original.path)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
    folder = ReviewFolder(target)
    review = folder.load()
    suite, skill = _places(review.subject.name)
    evaluations = {}
    for tier, evaluation in review.evaluations.items():
        run = folder.store.open_run(evaluation.run_id)
        write_record(run.path / "run.json", run.record.replace(skill_path=suite))
        evaluations[tier] = evaluation.replace(digests=run_digests(run))
    subject = review.subject.replace(source=review.subject.source.replace(folder=skill))
    draft = review.replace(subject=subject, evaluations=evaluations, status="draft", published_at=None, seal=None)
    write_record(folder.file, draft)
    evalcore.publish(target)


def _places(name: str) -> tuple[str, str]:
    """Of the suite, and of the skill."""
    own, shipped = f"evidence/suites/{name}", f"examples/reviews/{name}"
    return (own, f"examples/{name}") if Path(own).is_dir() else (shipped, f"{shipped}/{name}")


if __name__ == "__main__":
    [source] = sys.argv[1:]
    if not (found := find_reviews(Path(source))) or Path(source).resolve().is_relative_to(KEPT.resolve()):
        sys.exit(f"{source} has no new review. After `make evidence`, give evidence-workspace/reviews/reviews.")
    shutil.rmtree(KEPT, ignore_errors=True)
    for each in found:
        keep(each, KEPT / each.path.name)
