"""Self-contained HTML pages that say how good a model or a result is."""
