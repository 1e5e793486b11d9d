"""Generating imagery: the real pictures to learn from or compare with, the model, and the jobs that sample it."""
