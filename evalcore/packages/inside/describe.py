"""Says which Python trials have. That Python runs it, so it keeps to the standard library of Python 3.8."""

import importlib.util
import json
import platform
import site
import sys
import sysconfig

users = [site.getusersitepackages()] if site.ENABLE_USER_SITE and not site.USER_SITE.startswith(sys.argv[1]) else []  # type: ignore[union-attr]
facts = {
    "name": "Python " + ".".join(platform.python_version_tuple()[:2]),
    "program": sys.executable,
    "build": f"{sys.version} {sysconfig.get_platform()}",
    "libraries": [*users, *site.getsitepackages()],
    "has_pip": importlib.util.find_spec("pip") is not None,
}
print(json.dumps(facts))
