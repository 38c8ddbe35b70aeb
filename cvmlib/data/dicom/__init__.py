"""The DICOM reader. It is imported on demand, because pydicom is slow to import."""

import sys

# pydicom imports GDCM, which tries to import these two Python 2 modules, and fails if it finds a
# user's directory or script of the same name.
_blocked_modules = {name: sys.modules.get(name) for name in ("dl", "DLFCN")}
sys.modules.update(dict.fromkeys(_blocked_modules))  # type: ignore[arg-type]
try:
    import pydicom.pixels  # noqa: F401
finally:
    for _name in _blocked_modules:
        del sys.modules[_name]
    sys.modules.update({name: module for name, module in _blocked_modules.items() if module})
