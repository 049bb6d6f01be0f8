"""A command's help, with its options under headings."""

from collections import defaultdict
from typing import Any

from typer.core import TyperCommand


class GroupedHelp(TyperCommand):
    """An option's heading is its `rich_help_panel`, which Typer's plain help ignores."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections = defaultdict(list)
        for param in self.get_params(ctx):
            if record := param.get_help_record(ctx):
                usual = f"{param.param_type_name.title()}s"
                sections[getattr(param, "rich_help_panel", None) or usual].append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)
