"""The command line: settings, result folders and processes. The commands themselves are in `commands`."""
