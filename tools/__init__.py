"""What `./run` does. None of this ships in the plugin or the wheel."""
