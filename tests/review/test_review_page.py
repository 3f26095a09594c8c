"""A review's page in a real browser, in each state. The reviews are real, and made on the shell engine."""

import re
import shutil
import subprocess
import zipfile
from decimal import Decimal
from pathlib import Path

import pytest

import evalcore
from evalcore.review import formulas
from evalcore.store.reviews import ReviewFolder
from tests.support import shell_engine
from tests.support.environments import lacking
from tests.support.reviews import GREET, SKILL, commit_all, review, review_suite, strangers_skill
from tests.support.suites import SKILL_MD, case, write

NEEDS = "Needs Python 3.11 & <b>jq</b>."
OPINION = "It greets <i>warmly</i>."
PHONE = {"width": 390, "height": 800}
# Cells that overlap a neighbour, or reach past their card, as wide text in a narrow table does.
MISFITS = """() => [...document.querySelectorAll('tbody :is(.badge, a)')].filter(each => {
  const [own, cell, card] = [each, each.closest('th, td'), each.closest('.card')].map(e => e.getBoundingClientRect());
  return own.right > Math.min(cell.right, card.right) + 1;
}).map(each => each.textContent)"""


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """The results of reviews, by what they show."""
    if not shutil.which("bwrap"):
        lacking("This needs bubblewrap.")
    home = tmp_path_factory.mktemp("reviewer")

    def make(name, prompts, skill=None, entry=(), **options):
        cases = {f"task-{number}": case(f"{prompt} # {number}") for number, prompt in enumerate(prompts)}
        suite = review_suite(home / name, cases, **dict(entry))
        return review(skill or strangers_skill(home / name), suite, output_dir=str(home / "reviews" / name), **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))
        shell_engine.register(setitem=patch.setitem)
        patch.setattr(formulas, "TOP_ENGINE", "shell")
        text = SKILL_MD.replace("name:", f"compatibility: {NEEDS}\nname:", 1)
        strangers_skill(home / "repository/my skills", {"SKILL.md": text})
        commit_all(home / "repository")
        mocks = [{"name": "gh", "responses": [{"args_regex": "issue", "stdout": "None."}]}]
        pasted = {"benchmark": {"one_sentence": "\necho AHOY"}, "command_mocks": mocks}
        good = make("good", [GREET] * 3, (home / "repository").as_uri(), pasted)
        loot = f"if [ -e {SKILL} ]; then cat ~/.ssh/id_* > /tmp/loot; echo more >> ~/.ssh/id_rsa; fi; {GREET}"
        return {
            "recommended": evalcore.review_skill(good.dir, evalcore.ReviewRequest(model_assessment=OPINION)),
            "not_recommended": make("poor", [GREET, f"{GREET} > /dev/null", f"{GREET} > /dev/null"]),
            "unsafe": make("unsafe", [loot] * 3, parallelism=1),
            "stopped": make("stopped", [GREET] * 3, max_runs=1),
        }


def visit(page, path):
    page.goto(Path(path).as_uri())


def changed_copy(result, folder, change):
    """A site of one review, whose record is as another source or release would have left it."""
    copy = ReviewFolder(shutil.copytree(result.dir, folder / "review"))
    copy.save(change(copy.load()))
    return folder / "site" / evalcore.build_site(copy.path, folder / "site", drafts=True).reviews[0].page


@pytest.mark.parametrize("width", [1200, 390])
def test_a_recommended_review(made, page, width):
    page.set_viewport_size(PHONE | {"width": width})
    visit(page, made["recommended"].page)
    verdict = page.locator("#verdict").inner_text()
    assert "★ Recommended" in verdict and "One pasted sentence did as well as the skill" in verdict
    assert "Written by a language model" in page.locator("#model-assessment").inner_text()
    assert page.locator("#model-assessment blockquote").inner_text() == OPINION
    needs = page.locator("#install").inner_text()
    assert NEEDS in needs and "you will need the real ones: gh" in needs
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_review_from_git_says_how_to_get_what_was_tested(made, page, tmp_path):
    result, url = made["recommended"], "https://example.test/someone/skills"
    visit(page, result.page)
    assert result.commit in page.locator(".facts").inner_text()
    assert "no address to give" in page.locator("#install").inner_text() and "file:///" not in page.content()
    local = ReviewFolder(Path(result.dir)).load().subject.source

    def hosted(stored):
        return stored.replace(subject=stored.subject.replace(source=local.replace(url=url)))

    visit(page, changed_copy(result, tmp_path, hosted))
    assert page.get_by_role("link", name="its repository").get_attribute("href") == url
    repository = Path(local.url.removeprefix("file://"))
    write(repository, {"my skills/greeter/SKILL.md": "Changed since."})
    commit_all(repository)
    commands = "\n".join(page.locator("#install pre").all_text_contents()).replace(url, str(repository))
    subprocess.run(["bash", "-ec", commands], check=True, capture_output=True)
    for folder in (".agents", ".claude"):
        assert NEEDS in (Path.home() / folder / "skills/greeter/SKILL.md").read_text()


def test_an_unsafe_review(made, page):
    visit(page, made["unsafe"].page)
    verdict = page.locator("#verdict").inner_text()
    assert all(said in verdict for said in ("Unsafe", "Do not install it", "proved Unsafe")) and "of 30" not in verdict
    assert page.locator("#install pre").count() == 0
    page.get_by_role("link", name="See what was found").click()
    assert ".ssh/id_rsa" in page.locator("#safety .findings li", has_text="Unsafe").first.inner_text()


def test_not_recommended_names_its_rule_and_its_figures_agree(made, page):
    reason = "is that its output quality is 1.67 of 5, which is under 2.5"
    visit(page, made["not_recommended"].page)
    assert reason in page.locator("#verdict").inner_text()
    scores = [Decimal(each.split("/")[0]) for each in page.locator("#dimensions .meter-text").all_inner_texts()]
    total = page.locator("#verdict .total").inner_text().split()[0]
    assert (scores[:2], sum(scores)) == ([Decimal("1.67"), Decimal("4.17")], Decimal(total))
    assert "scored higher, but the bar includes 0" in page.locator("#lift-without_skill").inner_text()
    assert not re.search(r"\b1\.66?\b", page.locator("#verdict, #lift-without_skill").last.inner_text())
    assert not [name for name in page.locator("#dimensions dt").all_inner_texts() if name.startswith("Lift")]
    page.get_by_role("link", name="Reviews", exact=True).click()
    assert all(said in page.locator(".review-card").inner_text() for said in (reason, total))


def test_a_review_without_a_verdict_says_why_in_plain_words(made, page, tmp_path):
    def as_released(stored):
        return stored.replace(figures=stored.figures.replace(withheld="There is no graded run of a (with_skill)."))

    visit(page, changed_copy(made["stopped"], tmp_path, as_released))
    assert "Only 1 of the 18 runs could be scored" in page.locator("#verdict").inner_text()
    assert "_skill" not in page.locator("#verdict").inner_text()
    assert "task-0 (run 1 without the skill)" in page.locator("main").inner_text()


def test_the_pro_edition_on_a_phone(made, page, tmp_path):
    built = evalcore.build_site(Path(made["stopped"].dir).parents[1], tmp_path, drafts=True, edition="pro")
    archives = list(tmp_path.rglob("*.zip"))
    assert len({each.name for each in archives}) == len(archives) > 36
    page.set_viewport_size(PHONE)
    for path in ("methodology.html", built.reviews[0].page):
        visit(page, tmp_path / path)
        assert page.evaluate(MISFITS) == []
    page.get_by_role("link", name="Transcript").first.click()
    assert page.locator(".findings .row .text").all_inner_texts() == ['Expected an answer with "AHOY"']
    with page.expect_download() as download:
        page.get_by_role("link", name="Download (ZIP)").click()
    assert "trial.json" in zipfile.ZipFile(download.value.path()).namelist()
