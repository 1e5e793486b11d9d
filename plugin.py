"""What QGIS loads: the Processing provider and, on the desktop, the model chooser."""

from typing import Any

from qgis.core import QgsApplication

from .algorithms.provider import Provider


class Plugin:
    def __init__(self) -> None:
        self._provider: Provider | None = None
        self._chooser: Any = None

    def initProcessing(self) -> None:
        if self._provider is None:
            self._provider = Provider()
            QgsApplication.processingRegistry().addProvider(self._provider)

    def initGui(self) -> None:
        from .ui import model_chooser

        self.initProcessing()
        self._chooser = model_chooser.register()

    def unload(self) -> None:
        from .bridge import process

        if self._chooser is not None:
            self._chooser.unregister()
        if self._provider is not None:
            QgsApplication.processingRegistry().removeProvider(self._provider)
        self._provider = self._chooser = None
        process.stop_all()
