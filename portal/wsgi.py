"""The web process, for a WSGI server of your choice. The `web` command needs none."""

from . import startup

startup.load_one_of_several()

from .ops.webserver import warm_application  # noqa: E402

application = warm_application()
