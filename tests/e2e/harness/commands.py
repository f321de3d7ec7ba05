"""The program's commands, as its own help lists them."""

import re

from .home import Home


def every_command(home: Home, *command: str) -> dict[str, str]:
    """The text of --help for this command and all below it, by names such as `keyweir secret set`."""
    usage = home.keyweir(*command, "--help").stdout
    sections = usage.partition("Examples:")[0].split("\n\n")
    listing = "\n".join(part for part in sections if not re.match(r"\s*(Positionals|Options):", part))
    usages = {" ".join(["keyweir", *command]): usage}
    for name in re.findall(r"^  (\w[\w-]*)", listing, re.MULTILINE):
        usages.update(every_command(home, *command, name))
    return usages
