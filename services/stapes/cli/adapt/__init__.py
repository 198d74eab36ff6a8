"""The `stapes adapt` command and its subcommands."""
