"""One thin file per subcommand. Each has ``add_arguments(parser)`` and ``run(arguments)``, and imports late."""
