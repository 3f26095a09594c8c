"""Names every setting that this version reads but does not act on."""

from evalcore.parsing.section import Source
from evalcore.suite.entry_file import EntryFile

NO_ALLOW_LIST = "network_policy: allow_declared needs opensandbox. Use deny_all or allow_all, without allowed_egress."
_FOR_OPENSANDBOX = (
    "kwargs",
    "sandbox_template",
    "use_server_proxy",
    "ready_timeout_seconds",
    "sandbox_timeout_seconds",
    "metadata",
)


def report_idle_settings(source: Source, settings: EntryFile) -> None:
    """Warns of settings whose absence changes no grade."""
    idle = {
        ("engine", "entry"): settings.engine.entry,
        ("engine", "model", "params"): settings.engine.model.params,
        ("environment", "agent_home"): settings.environment.agent_home == "inherited",
        ("report", "artifacts"): settings.report.artifacts,
    }
    for where in [where for where, is_set in idle.items() if is_set]:
        source.report("warning", where, f"{'.'.join(where)} has no effect. Remove it.")
    for key in [key for key in _FOR_OPENSANDBOX if getattr(settings.environment, key)]:
        source.report("warning", ("environment", key), f"environment.{key} has no effect: only opensandbox reads it.")
    if settings.judge and not settings.judge.type and settings.judge.model_fields_set:
        source.report(
            "warning",
            ("judge",),
            "This judge has no type, so it is ignored. Add one, such as type: rule_based.",
        )
    for index, word in enumerate(settings.cases.retry_policy.retry_on):
        if word not in ("error", "timeout"):
            place = ("cases", "retry_policy", "retry_on", index)
            source.report("warning", place, f'retry_on: "{word}" is ignored. Choose from: error, timeout.')
