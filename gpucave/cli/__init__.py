"""The ``gpucave`` command: one thin module per subcommand."""
