"""The sections that most suites do without. Each one's module is imported once a file has its key."""

from typing import TYPE_CHECKING

from evalcore.parsing.section import imported_on_use

if TYPE_CHECKING:
    from evalcore.engines.custom_settings import Custom as Custom
    from evalcore.suite.command_mocks import CommandMockEntry as CommandMockEntry
    from evalcore.suite.dialogue import Scenario as Scenario
    from evalcore.suite.dialogue import Simulator as Simulator
    from evalcore.suite.dialogue import TurnEntry as TurnEntry
    from evalcore.suite.judges import Judge as Judge
    from evalcore.suite.mcp import Mcp as Mcp
    from evalcore.suite.packages import PackageSettings as PackageSettings
    from evalcore.suite.review_settings import ReviewSettings as ReviewSettings
else:
    Custom = imported_on_use("evalcore.engines.custom_settings", "Custom")
    CommandMockEntry = imported_on_use("evalcore.suite.command_mocks", "CommandMockEntry")
    Scenario = imported_on_use("evalcore.suite.dialogue", "Scenario")
    Simulator = imported_on_use("evalcore.suite.dialogue", "Simulator")
    TurnEntry = imported_on_use("evalcore.suite.dialogue", "TurnEntry")
    Judge = imported_on_use("evalcore.suite.judges", "Judge")
    Mcp = imported_on_use("evalcore.suite.mcp", "Mcp")
    PackageSettings = imported_on_use("evalcore.suite.packages", "PackageSettings")
    ReviewSettings = imported_on_use("evalcore.suite.review_settings", "ReviewSettings")
