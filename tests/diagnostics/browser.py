"""Opening a page in headless Chromium, over its DevTools pipe."""

import json
import os
import select
import shutil
import subprocess
import tempfile
from typing import NamedTuple

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
FLAGS = [
    "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND",
    "--remote-debugging-pipe", "--window-size=1280,900",
]  # fmt: skip
STATE = """({
    text: document.body.innerText,
    scripts: document.scripts.length,
    images: [...document.images].map(image => image.naturalWidth),
    overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth,
    height: document.documentElement.scrollHeight,
})"""
COMPLAINTS = "Log.entryAdded", "Runtime.consoleAPICalled", "Runtime.exceptionThrown"


class Visit(NamedTuple):
    page: dict
    requests: list
    complaints: list


def visit(path):
    """Return what the page shows, every URL that it asked for, and all that reached its console."""
    root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        # Chromium reads commands from descriptor 3 and answers on 4. It exits when they close.
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", CHROMIUM, *FLAGS, *root]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen([*command, f"--user-data-dir={profile}"], **pipes) as browser:
            try:
                return _drive(browser, path.as_uri())
            finally:
                browser.terminate()


def _drive(browser, url):
    received, session, pending = [], {}, b""

    def wait(wanted):
        nonlocal pending
        while not (found := [message for message in received if wanted(message)]):
            assert select.select([browser.stdout], [], [], 120)[0], "Chromium stopped answering"
            chunk = os.read(browser.stdout.fileno(), 1 << 20)
            assert chunk, "Chromium exited"
            *whole, pending = (pending + chunk).split(b"\0")
            received.extend(map(json.loads, whole))
        return found[0]

    def call(method, **params):
        number = len(received) + 1
        browser.stdin.write(
            json.dumps({"id": number, "method": method, "params": params, **session}).encode()
        )
        browser.stdin.write(b"\0")
        browser.stdin.flush()
        return wait(lambda message: message.get("id") == number)["result"]

    target = call("Target.createTarget", url="about:blank")["targetId"]
    session["sessionId"] = call("Target.attachToTarget", targetId=target, flatten=True)["sessionId"]
    for domain in "Network", "Log", "Runtime", "Page":
        call(f"{domain}.enable")
    call("Page.setLifecycleEventsEnabled", enabled=True)
    loaded = {"name": "load", "loaderId": call("Page.navigate", url=url)["loaderId"]}
    wait(lambda message: loaded.items() <= message.get("params", {}).items())
    page = call("Runtime.evaluate", expression=STATE, returnByValue=True)["result"]["value"]
    sent = (m["params"]["request"]["url"] for m in received if m.get("method") == "Network.requestWillBeSent")
    requests = [address for address in sent if not address.startswith("data:")]
    return Visit(page, requests, [m["params"] for m in received if m.get("method") in COMPLAINTS])
