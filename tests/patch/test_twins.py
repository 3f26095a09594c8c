import pytest

from evalcore.twins import for_commands


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        (
            "To go ahead, call apply_patch without dry_run.",
            "To go ahead, run skilltrial apply-patch without --dry-run.",
        ),
        ('Call read_failures with run_id "iteration-4".', "Run skilltrial failures with --run-id iteration-4."),
        ('with candidate "edit-2" and keep "always", which', "with --candidate edit-2 and --keep always, which"),
        ("Call validate. undo_patch takes it back.", "Run skilltrial validate. skilltrial undo-patch takes it back."),
        ("Follow it with `wait`, or wait for history.", "Follow it with `skilltrial wait`, or wait for history."),
    ],
)
def test_advice_names_commands_and_flags(said, shown):
    assert for_commands(said) == shown


def test_the_users_own_words_stay():
    said = r'In scripts/apply_patch.py and dry_run.md, "say \"hi\" and call run_case" does not occur.'
    assert for_commands(said) == said
