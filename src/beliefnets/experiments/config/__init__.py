"""From a command line and config files to checked settings. None of it imports torch for a built-in config."""
