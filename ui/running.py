"""Work in QGIS's task manager, with its outcome on a message bar."""

import html
from collections.abc import Callable
from typing import Any

from qgis.core import (
    Qgis,
    QgsApplication,
    QgsMapLayer,
    QgsMessageLog,
    QgsProcessingAlgRunnerTask,
    QgsProcessingContext,
    QgsProject,
    QgsTask,
)
from qgis.gui import QgsMessageBar
from qgis.PyQt.QtCore import QObject, pyqtSignal

from .. import jobs
from ..bridge.feedback import Listening

Results = dict[str, Any]
#: A task uses its context and feedback without owning them, and may outlast whoever started it.
_alive: dict[QgsTask, object] = {}


def say(bar: QgsMessageBar, text: str, level: Qgis.MessageLevel = Qgis.MessageLevel.Info) -> None:
    seconds = 0 if level == Qgis.MessageLevel.Critical else 12
    bar.pushMessage("Orthoscout", html.escape(text), level, seconds)


class Runner(QObject):
    """One Processing algorithm at a time."""

    #: It started or ended.
    changed = pyqtSignal()
    heard = pyqtSignal(object)

    def __init__(self, bar: QgsMessageBar, parent: QObject) -> None:
        super().__init__(parent)
        self._bar = bar
        self._feedback: Listening | None = None
        #: The id of the algorithm that is running, or "".
        self.running = ""

    def run(self, algorithm: str, parameters: Results, done: Callable[[Results], None]) -> None:
        """`done` isn't called after a failure."""
        if self.running:
            return
        context, feedback = QgsProcessingContext(), Listening()
        context.setProject(QgsProject.instance())
        context.setInvalidGeometryCheck(Qgis.InvalidGeometryCheck.NoCheck)
        feedback.heard.connect(self._hear)
        self._feedback, self.running = feedback, algorithm
        found = QgsApplication.processingRegistry().algorithmById(algorithm)
        task = QgsProcessingAlgRunnerTask(
            found, {name: _by_id(value) for name, value in parameters.items()}, context, feedback
        )

        def ended(results: Results) -> None:
            _alive.pop(task, None)
            if self._feedback is not feedback:
                return
            self._feedback, self.running = None, ""
            for error in feedback.errors[:1] if not results and "Cancelled." not in feedback.errors else ():
                say(self._bar, error, Qgis.MessageLevel.Critical)
            for warning in feedback.warnings:
                say(self._bar, warning, Qgis.MessageLevel.Warning)
            if results:
                done(results)
            self.changed.emit()

        if task.isCanceled():
            ended({})
            return
        _alive[task] = context, feedback
        # Training that is stopped counts as cancelled, and still has results.
        task.executed.connect(lambda _, results: ended(results))
        QgsApplication.taskManager().addTask(task)
        self.changed.emit()

    def cancel(self) -> None:
        if self._feedback is not None:
            self._feedback.cancel()

    def abandon(self) -> None:
        """Cancel, and hear no more of it."""
        self.cancel()
        self._feedback, self.running = None, ""

    def _hear(self, event: jobs.Event) -> None:
        if isinstance(event, jobs.Log):
            QgsMessageLog.logMessage(html.escape(event.text), "Orthoscout", Qgis.MessageLevel.Info, False)
        if self._feedback is not None and self.sender() is self._feedback:
            self.heard.emit(event)


def _by_id(value: object) -> object:
    """A layer among the parameters would crash the job's thread if it were removed meanwhile."""
    if isinstance(value, list):
        return list(map(_by_id, value))
    return value.id() if isinstance(value, QgsMapLayer) else value


class _Call(QgsTask):
    def __init__(self, work: Callable[[], object], owner: "Latest") -> None:
        super().__init__("Orthoscout", QgsTask.Flag.Hidden | QgsTask.Flag.Silent | QgsTask.Flag.CancelWithoutPrompt)
        self._work, self._owner = work, owner
        self._result: object = None

    def run(self) -> bool:
        self._result = self._work()
        return True

    def finished(self, succeeded: bool) -> None:
        _alive.pop(self, None)
        if succeeded and self._owner.call is self:
            self._owner.call = None
            self._owner.done(self._result)


class Latest:
    """Reads in the background, and gives only the answer to the last question."""

    def __init__(self, done: Callable[[Any], None]) -> None:
        self.done = done
        self.call: _Call | None = None

    def ask(self, work: Callable[[], object]) -> None:
        self.call = _Call(work, self)
        _alive[self.call] = None
        QgsApplication.taskManager().addTask(self.call)

    def forget(self) -> None:
        self.call = None
