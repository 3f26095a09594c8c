"""The gate's verdict in words, and what to do about it."""

from collections.abc import Mapping, Sequence
from typing import Literal

from evalcore.advice import Advice, Argument, Either, FromAgent, Message
from evalcore.patch.rule import Rule
from evalcore.records.obstacle import ObstacleCause
from evalcore.records.patch import Keep, Verdict
from evalcore.wording import count, listing

Obstacle = Literal["outage", "stop", "limit", "spending"]
_YOU_ACCEPT = Either("you accept", "the user accepts")


def confirm(among: Sequence[str], still_failing: Sequence[str] = (), *, passed_test: bool = True) -> Message:
    failures = Message(
        "To see the failed trials of ",
        listing(still_failing),
        ", ",
        Advice("failures", verb="call"),
        ", which is free. ",
    )
    return Message(
        failures if still_failing else "",
        "The trials that choose an edit tend to flatter it, so for a fair measure "
        if passed_test
        else "To measure the skill as it is now, ",
        Advice("run", verb="call"),
        Message(", with the same ", Argument("among"), ",") if among else "",
        " after your last edit. To take this one back, ",
        Advice("undo-patch", verb="call"),
        ".",
    )


def keeps(keep: Keep, verdict: Verdict | None) -> bool:
    return keep == "always" or verdict == "better" or (keep != "if_better" and verdict == "no_clear_difference")


def explain(rule: Rule, agent_runs: int, errors: int, first_error: str | None) -> str:
    sentences = rule.findings(agent_runs) + about_timeouts(rule.time_limited) + about_obstacles(rule.obstructed)
    if errors:
        sentences.append(f"{count(errors, 'run')} broke, and counted for neither side.")
    if first_error:
        sentences.append(Message("The first: ", FromAgent(first_error)))
    return Message.joined(" ", sentences)


def about_timeouts(cases: Sequence[str]) -> list[str]:
    sentences = [
        f"The time limit may have decided this, since runs timed out in {listing(cases)}.",
        "Raise timeout_seconds and try again, unless speed is what you test.",
    ]
    return sentences if cases else []


def about_obstacles(cases: Mapping[str, ObstacleCause]) -> list[str]:
    met = listing(f"{case} ({cause})" for case, cause in cases.items())
    sentences = [
        f"The test setup may have decided this, in {met}.",
        "Unless that is what the edit is about, fix the suite and try again.",
    ]
    return sentences if cases else []


def about_failed_trials(run_id: str, failed: Sequence[str], unloaded: Sequence[str]) -> list[str]:
    """`unloaded` are those of the `failed` trials that missed the skill, although its frontmatter is the same."""
    failed, unloaded = ([f"{run_id}/{trial}" for trial in trials] for trials in (failed, unloaded))
    sentences = [f"Where the edit scored lower, these trials failed: {listing(failed)}."] if failed else []
    if unloaded:
        sentences.append(
            f"In {listing(unloaded)} the agent did not load the skill, although the description did not change. "
            "That counts in the mean, but says nothing about the edit."
        )
    return sentences


def _again(edit_id: str, keep: Keep) -> Advice:
    if keep == "if_better":
        return Advice("apply-patch", {"candidate": edit_id}, verb="call")
    return Advice("apply-patch", {"candidate": edit_id, "keep": keep}, verb="call")


def _left_to_decide(read: Advice, edit_id: str, run_id: str | None) -> Message:
    return Message(
        read,
        " to see whether a trial failed for lack of what the edit removes. If so, put that back. If not, ",
        Either("the choice is yours", "let the user decide"),
        ", since sending the same edit again runs nothing. To apply it, ",
        _again(edit_id, "always"),
        ", which is free, and which ",
        Advice("undo-patch"),
        " takes back. For more evidence once it is applied, ",
        Advice("run", {"against": str(run_id)}, verb="call"),
        ", adding ",
        Argument("fresh"),
        ". A dry run says what that costs.",
    )


def advise(
    verdict: Verdict,
    edit_id: str,
    run_id: str | None,
    *,
    obstacle: Obstacle | None = None,
    can_improve: bool = True,
    vetoed: bool = False,
    guarded: bool = True,
    keep: Keep = "if_better",
    is_cut: bool = False,
    on_mean_alone: bool = False,
) -> Message:
    """For an edit that was not applied. It is `vetoed` if only held-out cases broke, and `guarded` if all were run."""
    read = Advice("failures", {"run_id": str(run_id)}, verb="Call")
    anyway, retry = Message(_again(edit_id, "always"), ", which is free."), _again(edit_id, keep)
    tidy_by: Keep = "if_no_worse" if is_cut else "unless_worse"
    tidy = Message(_again(edit_id, tidy_by), ", which is free." if guarded and not is_cut else ".")
    narrow = "What broke is held out, and is not shown. Try" if vetoed else Message(read, " to see what broke, and try")
    match verdict:
        case "worse":
            return _left_to_decide(read, edit_id, run_id) if on_mean_alone else Message(narrow, " a narrower edit.")
        case "trade_off":
            return Message(narrow, " a narrower edit. If ", _YOU_ACCEPT, " the trade, ", anyway)
        case "no_clear_difference" if can_improve:
            return Message(read, ", and try a different edit. If this one is only a tidy-up, ", tidy)
        case "no_clear_difference":
            return Message(
                "Every case that could show a gain passes already. Add a harder case. ",
                "Or, to keep the edit if it breaks nothing, ",
                tidy,
            )
    match obstacle:
        case "outage":
            step = Message("The broken runs say nothing about the edit. Once the agent works again, ", retry, ".")
        case "stop" | "spending":
            end = "." if obstacle == "stop" else ", with a higher limit. A dry run says what it takes now."
            step = Message("To try it again, ", retry, end)
        case "limit":
            higher = Message(", with a higher ", Argument("max_runs"), ". A dry run says how many it takes now.")
            step = Message("To try it again, ", retry, higher)
        case None if verdict == "unfinished":
            step = Message(read, ", and fix the cases that are flaky or broke.")
        case None:
            step = Message("Remove the cause, then ", retry, ".")
    return Message(step, " To apply it without a verdict, ", anyway)
