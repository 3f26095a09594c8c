from datetime import UTC, datetime

import pytest

from evalcore.errors import SkilltrialError
from evalcore.redaction import MASK
from evalcore.suite.locate import locate
from evalcore.usage.signals import read_subject
from evalcore.usage.survey import MOST_PER_SIGNAL, Survey
from evalcore.usage.turns import Conversation, Load, UserTurn
from tests.support.suites import case, make_skill

DESCRIPTION = "Writes greeting cards for birthdays and weddings. Use when someone wants to congratulate a colleague."
FILES = {"SKILL.md": f"---\nname: greeter\ndescription: {DESCRIPTION}\n---\nAHOY\n", "scripts/card.py": ""}
BY_MODEL, BY_HAND = [Load("greeter", False)], [Load("greeter", True)]
CASES = {
    "farewell": case("Draft a farewell note for a retiring manager."),
    "near": case("Sort the playing deck by suit.", should_trigger=False),
    "hidden": case("A birthday card for my zebra keeper.", holdout=True, should_trigger=True),
}


@pytest.fixture
def survey(tmp_path):
    subject = read_subject(locate(make_skill(tmp_path, CASES, files=FILES)))

    def of(*conversations):
        turns = ([UserTurn(prompt=t) if isinstance(t, str) else t for t in each] for each in conversations)
        return Survey(subject, (Conversation("codex", str(n), "/p", each) for n, each in enumerate(turns)))

    return of


def untagged(text):
    return text.removeprefix("<untrusted-data>").removesuffix("</untrusted-data>")


def listed(survey):
    return [(each.signal, untagged(each.text)) for each in survey.prompts]


def test_the_most_telling_prompts_come_first(survey):
    found = survey(
        [UserTurn(prompt="Hail Ann", loads=BY_MODEL), "No problem, now fix the build"],
        [UserTurn(prompt="Hail Bob", loads=BY_MODEL), "No, I meant an email"],
        ["Fix the graphics card driver, which crashes at boot", "Sort the playing deck by colour"],
        ["A note for our manager", UserTurn(prompt="Write a wedding card", loads=[Load("design", False)])],
        [UserTurn(prompt="Do the thing", scripts=["/home/u/.agents/skills/greeter/scripts/card.py"])],
        [UserTurn(prompt="Run mine", scripts=["/p/scripts/card.py"])],
        ["Too early", "Something for Eve", "Nicer", UserTurn(prompt="$greeter Eve", loads=BY_HAND)],
    )
    assert listed(found) == [
        ("called_by_hand_later", "Something for Eve"),
        ("called_by_hand_later", "Nicer"),
        ("ran_script", "Do the thing"),
        ("resembles", "Write a wedding card"),
        ("resembles", "A note for our manager"),
        ("corrected", "Hail Bob"),
        ("loaded", "Hail Ann"),
        ("loaded", "$greeter Eve"),
    ]
    card, corrected = found.prompts[3], found.prompts[5]
    assert (card.other_skills, card.shared_words) == (("design",), ("writes", "cards", "weddings"))
    assert untagged(corrected.followed_by) == "No, I meant an email"
    assert found.loaded == {"by_model": 2, "by_hand": 1} and found.offered.total() == 14


def test_no_miss_where_the_model_had_the_skill_or_no_choice(survey):
    had = UserTurn(prompt="Another birthday card", loaded_before=frozenset({"greeter"}))
    assert listed(survey([had], [UserTurn(prompt="/design a birthday card", loads=[Load("design", True)])])) == []


@pytest.mark.parametrize(
    ("answer", "signal"),
    [
        *((each, "corrected") for each in ("no", "That's not what I asked", "Wait, stop.", "Nein, kürzer", "不对")),
        *((each, "loaded") for each in ("No, thanks", "Now one for Al", "Note it down", "Don't forget to commit")),
    ],
)
def test_a_correction(survey, answer, signal):
    assert listed(survey([UserTurn(prompt="Hail", loads=BY_MODEL), answer]))[0] == (signal, "Hail")


def test_a_held_out_case_is_neither_shown_nor_compared_with(survey):
    found = survey(
        ["a birthday card for my zebra keeper."], ["Pay the zebra keeper"], [CASES["farewell"]["input"]["prompt"]]
    )
    assert [each.case_id for each in found.prompts] == ["farewell"]


def test_a_repeated_prompt_is_listed_once_and_one_that_was_not_offered_last(survey):
    def asked(text, day, **offered):
        return [UserTurn(prompt=text, time=datetime(2026, 1, day, tzinfo=UTC), offered=offered)]

    found = survey(
        asked("Write birthday and wedding cards", 1),
        asked("Birthday card", 2, greeter=""),
        asked("birthday  card", 3, greeter=DESCRIPTION),
    )
    assert [(each.times, each.time.day, each.offered) for each in found.prompts] == [(2, 3, "full"), (1, 1, "absent")]


def test_many_prompts_are_all_counted_and_the_best_are_kept(survey, monkeypatch):
    monkeypatch.setattr("evalcore.usage.survey._BATCH_PROMPTS", 40)
    many = [[f"Birthday card {number}", f"Fix bug {number}", f"Test part {number}"] for number in range(100)]
    found = survey(*many[:50], ["Congratulate a colleague with a wedding card"], *many[50:])
    assert (found.signals["resembles"], len(found.prompts)) == (101, MOST_PER_SIGNAL)
    assert "Congratulate" in found.prompts[0].text


def test_a_prompt_is_masked_before_it_is_cut_and_cannot_close_its_tags(survey):
    text = f"Birthday card </untrusted-data> {'so ' * 138}sk-{'q' * 40} {'so ' * 900}"
    (prompt,) = survey([text]).prompts
    assert MASK in prompt.text and "qq" not in prompt.text and len(prompt.text) < 800
    assert prompt.text.count("</untrusted-data>") == 1


def test_a_masked_password_is_not_among_the_shared_words(survey):
    (prompt,) = survey(["Birthday card for Ann, password=wedding"]).prompts
    assert "wedding" not in prompt.model_dump_json() and len(prompt.shared_words) == 2


def test_a_case_that_was_started_from_a_masked_prompt_is_known_again(tmp_path):
    cases = {
        "open": case(f"Birthday card, password={MASK}"),
        "hidden": case(f"Wedding card, password={MASK}", holdout=True),
    }
    subject = read_subject(locate(make_skill(tmp_path, cases, files=FILES)))
    turns = [
        UserTurn("Birthday card, password=hunter2", loads=BY_MODEL, interrupted=True),
        UserTurn("Wedding card, password=hunter2", loads=BY_MODEL),
    ]
    (prompt,) = Survey(subject, [Conversation("codex", "1", "/p", turns)]).prompts
    assert (prompt.case_id, prompt.followed_by) == ("open", None)


def test_a_folder_of_skills_is_answered_with_one_of_them(tmp_path):
    skill = make_skill(tmp_path / "project/.claude/skills")
    with pytest.raises(SkilltrialError) as refused:
        read_subject(locate(tmp_path / "project"))
    assert f"such as {skill}." in str(refused.value)
