"""Print docs/commands.md: the `--help` texts, with each option that commands share given once."""

from collections import Counter

import typer

from cellweave.cli import app

INTRO = """# Commands

`make docs` writes this page from the `--help` texts. `cellweave --version` prints the release. Exit code 0
means done, 1 that some images of a batch or study failed, and 2 wrong input. Progress goes to stderr.
"""


def commands(command, name="cellweave"):
    if not hasattr(command, "commands"):
        yield name, command
    for word, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{name} {word}")


def is_option(parameter):
    return parameter.param_type_name == "option"


def entry(parameter):
    spelling = " / ".join(parameter.opts + parameter.secondary_opts) if is_option(parameter) else ""
    usage = f"{spelling} {parameter.metavar or ''}".strip()
    has_default = bool(parameter.default) and not parameter.secondary_opts
    return f"- `{usage}`: {parameter.help}" + f" Default: {parameter.default}." * has_default


def section(name, command, shared):
    arguments = [parameter.metavar for parameter in command.params if not is_option(parameter)]
    required = [f"{p.opts[0]} {p.metavar}" for p in command.params if is_option(p) and p.required]
    own, named = [], []
    for parameter in command.params:
        if entry(parameter) not in shared and not parameter.help.startswith("As in "):
            own.append(entry(parameter))
        elif is_option(parameter) and not parameter.required:
            named.append(f"`{parameter.opts[0]}`")
    parts = [f"## `{' '.join([name, *arguments, *required])}`", command.help, "\n".join(own)]
    return "\n\n".join(filter(None, [*parts, f"Also {', '.join(named)}." if named else ""])) + "\n"


def shared_entries(parameters):
    """Return the commonest entry of each name, if several commands have it."""
    counts = Counter((p.name, entry(p)) for p in parameters if not p.help.startswith("As in "))
    commonest = {name: text for (name, text), count in reversed(counts.most_common()) if count > 1}
    return sorted(commonest.values())


def page():
    found = dict(commands(typer.main.get_command(app)))
    shared = shared_entries(parameter for command in found.values() for parameter in command.params)
    sections = [section(name, command, shared) for name, command in found.items()]
    return "\n".join([INTRO, *sections, "## Shared options\n", *shared])


if __name__ == "__main__":
    print(page())
