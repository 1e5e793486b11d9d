"""Run each [algorithm, parameters] of a JSON list as the toolbox does, and print the seconds of each."""

import json
import sys
import time

from qgis.core import QgsApplication

application = QgsApplication([], True)
application.initQgis()

import processing  # noqa: E402

processing.core.Processing.Processing.initialize()
started = time.perf_counter()
plugin = __import__("orthoscout").classFactory(None)
plugin.initProcessing()
seconds = [time.perf_counter() - started]
for algorithm, parameters in json.loads(sys.argv[1]):
    started = time.perf_counter()
    processing.run(f"orthoscout:{algorithm}", parameters)
    seconds.append(time.perf_counter() - started)
plugin.unload()
print(json.dumps(seconds))
