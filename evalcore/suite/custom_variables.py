"""Moved to engines/custom_settings.py."""

from evalcore.engines.custom_settings import is_secret_name, looks_like_key

__all__ = ["is_secret_name", "looks_like_key"]
