"""Run a module of this package, whatever its folder is called: `python -I launch.py engine.worker`."""

import runpy
import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

if __name__ == "__main__":
    spec = spec_from_file_location("orthoscout", Path(__file__).parent.parent / "__init__.py")
    if spec and spec.loader:
        sys.modules[spec.name] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[spec.name])
        runpy.run_module(f"{spec.name}.{sys.argv.pop(1)}", run_name="__main__")
