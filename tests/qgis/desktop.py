"""Driving the real QGIS desktop with the mouse and keyboard. The scripts that use this run inside it."""

import faulthandler
import os
import sys
import time
import traceback
from pathlib import Path

from qgis import utils
from qgis.core import QgsCoordinateTransform, QgsPointXY, QgsProject
from qgis.PyQt.QtCore import QEvent, QEventLoop, QPoint, QPointF, Qt, QTimer
from qgis.PyQt.QtGui import QMouseEvent
from qgis.PyQt.QtTest import QTest
from qgis.PyQt.QtWidgets import QApplication

LEFT, PLAIN = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
iface, faults = utils.iface, []


def play(script):
    """Run `script` once QGIS is up, and exit with 0 only if neither it nor any slot raised."""

    def run():
        sys.excepthook = lambda *error: faults.append("".join(traceback.format_exception(*error)))
        faulthandler.enable(sys.__stdout__)
        try:
            iface.mainWindow().resize(1280, 860)
            iface.mainWindow().activateWindow()
            script()
        except Exception:  # noqa: BLE001 - QGIS would show it in a dialog, and wait
            faults.append(traceback.format_exc() + "\n".join(messages()))
            iface.mainWindow().grab().save("failure.png")
        print(*faults, sep="\n", file=sys.__stdout__, flush=True)
        os._exit(bool(faults))

    QTimer.singleShot(300, run)


def pause(seconds=0.05):
    loop = QEventLoop()
    QTimer.singleShot(round(1000 * seconds), loop.quit)
    loop.exec()


def wait(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while pause(0.01) or not condition():
        assert not faults and time.monotonic() < deadline, "It didn't happen."


def install(archive):
    """As Install from ZIP does."""
    import pyplugin_installer

    pyplugin_installer.instance().installFromZipFile(str(archive))
    wait(lambda: "orthoscout" in utils.plugins)
    iface.messageBar().clearWidgets()
    return utils.plugins["orthoscout"].desktop


def messages():
    return [item.text() for item in iface.messageBar().items()]


def click(widget):
    pause()
    assert widget.isVisible() and widget.isEnabled(), f"{widget.text()} can't be clicked"
    QTest.mouseClick(widget, LEFT)
    pause()


def press(key, modifier=PLAIN):
    iface.mainWindow().activateWindow()
    wait(iface.mainWindow().isActiveWindow, 5)
    QTest.keyClick(iface.mapCanvas(), key, modifier)
    pause(0.02)


def look_at(layer, rectangle):
    canvas = iface.mapCanvas()
    canvas.setExtent(canvas.mapSettings().layerExtentToOutputExtent(layer, rectangle))
    canvas.refresh()
    pause()


def drag(layer, box):
    """From one corner of `box`, which is in the layer's CRS, to the other."""
    canvas = iface.mapCanvas()
    to_map = QgsCoordinateTransform(layer.crs(), canvas.mapSettings().destinationCrs(), QgsProject.instance())
    corners = (
        canvas.getCoordinateTransform().transform(to_map.transform(QgsPointXY(*xy))) for xy in (box[:2], box[2:])
    )
    start, end = (QPoint(round(corner.x()), round(corner.y())) for corner in corners)
    QTest.mousePress(canvas.viewport(), LEFT, PLAIN, start)
    move = QMouseEvent(QEvent.Type.MouseMove, QPointF(end), Qt.MouseButton.NoButton, LEFT, PLAIN)
    QApplication.sendEvent(canvas.viewport(), move)
    QTest.mouseRelease(canvas.viewport(), LEFT, PLAIN, end)


def answer(fill):
    """Call `fill` on the next modal dialog."""
    dialog = QApplication.activeModalWidget()
    if dialog is None:
        QTimer.singleShot(50, lambda: answer(fill))
    else:
        fill(dialog)


def shoot(name, widget=None):
    """Only when ORTHOSCOUT_SHOTS names a folder."""
    if folder := os.environ.get("ORTHOSCOUT_SHOTS"):
        pause(0.4)
        wait(lambda: not iface.mapCanvas().isDrawing())
        (widget or iface.mainWindow()).grab().save(str(Path(folder, name)), quality=85)


class Stalls:
    """The longest time for which the interface didn't answer."""

    def __init__(self):
        self.longest, self._last = 0, time.perf_counter()
        self._timer = QTimer(interval=2, timeout=self._tick)
        self._timer.start()

    def _tick(self):
        now = time.perf_counter()
        self.longest, self._last = max(self.longest, now - self._last), now

    def take(self):
        pause()
        longest, self.longest = self.longest, 0
        return longest
