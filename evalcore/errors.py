"""The exceptions that reach users."""

from evalcore.advice import Argument, Either, FromAgent, Message, Part

# In a list of ways to give a key. No tool takes one, since it would pass through the conversation.
PASS_API_KEY = Either(with_commands=" pass --api-key,")


class SkilltrialError(Exception):
    """A request that cannot be carried out. The message gives the cause and the fix."""

    def __init__(self, *parts: Part) -> None:
        super().__init__(Message(*parts))

    @property
    def message(self) -> Message:
        return Message(*self.args)


class MissingFromEnvironment(SkilltrialError):
    """A key, login, variable or program was not found. `variables` are those through which it would have been.

    The user may well have it: an agent starts an MCP server with only part of their environment.
    """

    def __init__(self, message: str, *variables: str) -> None:
        super().__init__(message)
        self.variables = variables


class MissingCredentials(MissingFromEnvironment):
    """The agent has neither a key nor a login. The message offers --api-key, which not every command takes."""


class NeedsHost(SkilltrialError):
    """The agent cannot be isolated as it is set up. `cause` says why, without offering to run on the host."""

    def __init__(self, cause: str, *, can_be_confined: bool = False) -> None:
        way, runtime = ("in the agent's own sandbox", "confined") if can_be_confined else ("without isolation", "none")
        super().__init__(f"{cause} To run {way}: ", Argument("runtime", runtime), ".")
        self.cause = cause

    @classmethod
    def for_credentials(cls, source: str, way_out: str) -> "NeedsHost":
        return cls(f"An isolated agent cannot use {source}, which would have to enter the sandbox. {way_out}.")


def explain(error: BaseException) -> str:
    """Any exception, in words for the user."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, SkilltrialError):
        return error.message
    if isinstance(error, OSError) and error.strerror:
        # The files that a run collects there have the names that the agent gave them.
        folder, collected, name = str(error.filename or "a file").partition("/outputs/workspace/")
        fix = ". Check the path, its permissions and the disk's space."
        return Message(f"{error.strerror}: {folder}{collected}", FromAgent(name), fix)
    # An exception often quotes the data that it could not handle.
    fault = "This is a fault in skilltrial, and trying again is unlikely to help."
    return Message(f"{fault} {type(error).__name__}: ", FromAgent(str(error)))
