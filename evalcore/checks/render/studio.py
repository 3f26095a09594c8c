"""The former name of `TrialEnvironment`."""

from evalcore.checks.context import TrialEnvironment

Place = TrialEnvironment
