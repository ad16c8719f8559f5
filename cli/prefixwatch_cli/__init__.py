"""The `prefixwatch` command. Private: use the command."""
