"""After an edit is kept, the gate's trials of the new version are the latest that tell what still fails."""

from evalcore.diagnose.usual_model import latest_on_usual_model
from evalcore.store.history import History
from evalcore.store.runs import RunFolder, Store


def gates_of_kept_edits(store: Store) -> dict[str, str]:
    """The runs that tried an edit which is in force, by id, with the digest of the edited skill.

    An edit that was refused and applied later counts too.
    """
    with store.passing_over_damage():
        edits = History(store).edits()
        in_force = {edit.files for edit in edits if edit.in_force}
        tried = [edit for edit in edits if edit.files in in_force]
        return {edit.run_id: edit.skill_digest for edit in tried if edit.run_id and edit.skill_digest}
    return {}


def gate_since_latest_run(store: Store) -> RunFolder | None:
    """The latest gate of a kept edit, unless the cases have been run since, or it used another engine or model."""
    kept = gates_of_kept_edits(store)
    latest = next(store.current_runs(), None) if kept else None
    latest = latest and latest_on_usual_model(store, latest)
    for gate in store.runs("gate", skip_damaged=True) if kept else ():
        if latest and latest.record.started_at > gate.record.started_at:
            break
        same_agent = not latest or _agent(latest) == _agent(gate)
        if gate.id in kept and same_agent and not gate.is_cleaned and gate.count_stored_trials():
            return gate
    return None


def _agent(run: RunFolder) -> tuple[str, str | None]:
    return run.record.engine.name, run.record.engine.model
