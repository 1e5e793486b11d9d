"""Qt only: the panel, the dialogs and layer styles."""

from pathlib import Path

ICON = str(Path(__file__).with_name("icon.svg"))
