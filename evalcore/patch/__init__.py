"""Edits of a skill or of its checks: reading them, the gate that tries them, applying and undoing them."""
