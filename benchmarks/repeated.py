"""Call the Python interface with each [function, options] of a JSON list, and print the seconds of each."""

import json
import sys
import time

from ..engine import api

seconds = []
for function, options in json.loads(sys.argv[1]):
    started = time.perf_counter()
    getattr(api, function)(**options, overwrite=True)
    seconds.append(time.perf_counter() - started)
print(json.dumps(seconds))
