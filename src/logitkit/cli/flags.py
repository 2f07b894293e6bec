"""Make a flag of each declared option."""

from collections.abc import Callable
from dataclasses import fields
from inspect import Parameter, signature
from typing import Annotated, Any, TypeVar

import typer

from logitkit.options import Options, describe

Command = TypeVar("Command", bound=Callable[..., None])


def with_flags(options: type[Options]) -> Callable[[Command], Command]:
    """Put the options in the place of a command's **keywords."""

    def decorate(command: Command) -> Command:
        own = signature(command)
        parameters = [p for p in own.parameters.values() if p.kind is not Parameter.VAR_KEYWORD]
        for option in sorted(fields(options), key=lambda o: o.metadata["group"]):
            kind: Any = option.metadata["flag"]
            is_list = kind == list[str]
            name = option.name.replace("_", "-")
            flag = typer.Option(
                f"--{name}/--no-{name}"
                if kind is bool and option.default is not False
                else f"--{name}",
                help=describe(option) + (" Repeat it for more." if is_list else ""),
                rich_help_panel=option.metadata["group"],
            )
            annotation = Annotated[kind | None, flag]
            default = None if is_list else option.default
            parameters.append(
                Parameter(
                    option.name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation
                )
            )
        command.__signature__ = own.replace(parameters=parameters)  # type: ignore[attr-defined]
        return command

    return decorate
