"""What QGIS loads: the Processing provider."""

from qgis.core import QgsApplication

from .algorithms.provider import Provider


class Plugin:
    def __init__(self) -> None:
        self._provider: Provider | None = None

    def initProcessing(self) -> None:
        if self._provider is None:
            self._provider = Provider()
            QgsApplication.processingRegistry().addProvider(self._provider)

    def initGui(self) -> None:
        self.initProcessing()

    def unload(self) -> None:
        from .bridge import process

        if self._provider is not None:
            QgsApplication.processingRegistry().removeProvider(self._provider)
        self._provider = None
        process.stop_all()
