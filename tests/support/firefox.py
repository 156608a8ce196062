"""The system's own Firefox, without a window, driven by Marionette. Playwright drives only a Firefox of its own."""

import contextlib
import json
import os
import shutil
import subprocess

import psutil
from marionette_driver.marionette import Marionette

from tests.support.kernel import PATIENCE_S
from tests.support.waiting import wait_until

# With no names looked up, only loopback can be reached. The rest stops Firefox from trying.
_QUIET = {
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "toolkit.telemetry.enabled": False,
    "toolkit.telemetry.unified": False,
    "toolkit.telemetry.server": "",
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "datareporting.usage.uploadEnabled": False,
    "app.normandy.enabled": False,
    "app.shield.optoutstudies.enabled": False,
    "browser.region.network.url": "",
    "browser.region.update.enabled": False,
    "browser.topsites.contile.enabled": False,
    "dom.push.connection.enabled": False,
    "extensions.blocklist.enabled": False,
    "extensions.systemAddon.update.enabled": False,
}


@contextlib.contextmanager
def firefox(profile):
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    assert program, "These tests need Firefox on the PATH."
    settings = _QUIET | {"marionette.port": 0}
    lines = (f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in settings.items())
    (profile / "user.js").write_text("".join(lines))
    # A release of Firefox takes another server for its settings only with the first of these.
    own = {"MOZ_REMOTE_SETTINGS_DEVTOOLS": "1", "MOZ_CRASHREPORTER_DISABLE": "1", "HOME": str(profile)}
    with (profile / "log").open("w") as log:
        arguments = [program, "--headless", "--marionette", "--no-remote", "--profile", str(profile)]
        process = psutil.Popen(arguments, env=os.environ | own, stdout=log, stderr=subprocess.STDOUT)
    try:
        port = profile / "MarionetteActivePort"
        wait_until(lambda: port.exists() and port.read_text().strip())
        driver = Marionette("127.0.0.1", int(port.read_text()))
        driver.start_session({"unhandledPromptBehavior": "dismiss and notify"})
        driver.timeout.implicit = PATIENCE_S
        driver.set_window_rect(width=1100, height=1400)
        yield driver
        driver.delete_session()
    finally:
        for each in [*process.children(recursive=True), process]:
            with contextlib.suppress(psutil.NoSuchProcess):
                each.kill()
        process.wait()
