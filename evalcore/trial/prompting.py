"""The old path of these names, until their importers have moved."""

from evalcore.trial.conversation import conversation_secrets, converse

__all__ = ["conversation_secrets", "converse"]
