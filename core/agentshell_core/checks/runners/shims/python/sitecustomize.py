"""Every Python that a check starts imports this. It installs our hooks, and then the `sitecustomize` that it hides.

Even Python 2 may read this file, so it has no annotations. The files beside it need Python 3.8.
"""

import os
import sys

_folder = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _folder]

if sys.hexversion >= 0x03080000:
    try:
        with open(os.path.join(_folder, "hooks.py"), "rb") as _source:
            _code = compile(_source.read(), "<agentshell hooks>", "exec")
        _hooks = {"__name__": "agentshell_hooks"}
        exec(_code, _hooks)
        exec("install(folder)", _hooks, {"folder": _folder})
    except Exception:
        pass  # The check goes on without results by test.

_this_module = sys.modules.pop("sitecustomize")
try:
    __import__("sitecustomize")
except ImportError as error:
    if "sitecustomize" not in str(error):
        raise
finally:
    sys.modules.setdefault("sitecustomize", _this_module)
