"""Orthoscout: a QGIS plugin, and a Python package with a function for each of its algorithms."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .engine.api import (
        controllability,
        detect,
        evaluate,
        export_model,
        export_tiles,
        generate,
        import_labels,
        outline,
        segment,
        stack_bands,
        train_detector,
        train_generator,
        train_segmenter,
    )

__all__ = [
    "controllability",
    "detect",
    "evaluate",
    "export_model",
    "export_tiles",
    "generate",
    "import_labels",
    "outline",
    "segment",
    "stack_bands",
    "train_detector",
    "train_generator",
    "train_segmenter",
]


def classFactory(iface: Any) -> Any:
    from .plugin import Plugin

    return Plugin(iface)


def __getattr__(name: str) -> Any:
    # QGIS imports this file too, and must never load the engine.
    if name in __all__:
        return getattr(import_module(".engine.api", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
