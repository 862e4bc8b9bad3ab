"""Drives headless Chromium through the DevTools protocol, over a pair of pipes."""

import base64
import json
import subprocess

from harness import Child

# Chromium reads commands from descriptor 3 and answers on 4. Root cannot use its sandbox.
LAUNCH = """exec "$(command -v chromium-headless-shell || command -v chromium-browser)" \
    --headless --remote-debugging-pipe --no-sandbox --disable-gpu \
    --disable-background-networking --window-size=1400,900 --user-data-dir="$1" \
    3<&0 4>&1 </dev/null >/dev/null"""


# What the browser's own controls go by.
BUILT_IN_KEYS = {
    "Tab": {"windowsVirtualKeyCode": 9},
    "Enter": {"windowsVirtualKeyCode": 13, "text": "\r"},
    "ArrowDown": {"windowsVirtualKeyCode": 40},
}


class Browser(Child):
    def __init__(self, profile):
        super().__init__(["sh", "-c", LAUNCH, "sh", profile], stderr=subprocess.DEVNULL, text=False)
        self.events = []
        self.unread = b""
        self.session = {}
        page = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", **page, flatten=True)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")

    def receive(self):
        while b"\0" not in self.unread:
            more = self.process.stdout.read1()
            assert more, "Chromium ended. tools/install-deps.sh --test installs it."
            self.unread += more
        message, self.unread = self.unread.split(b"\0", 1)
        message = json.loads(message)
        if "method" in message:
            self.events.append(message)
        return message

    def call(self, method, **params):
        command = {"id": 1, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(command).encode() + b"\0")
        self.process.stdin.flush()
        while "id" not in (answer := self.receive()):
            pass
        assert "error" not in answer, answer
        return answer["result"]

    def seen(self, *methods):
        return [event["params"] for event in self.events if event["method"] in methods]

    def open(self, path):
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        while not self.seen("Page.loadEventFired"):
            self.receive()

    def evaluate(self, expression):
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def box(self, element):
        return self.evaluate(f"({element}).getBoundingClientRect().toJSON()")

    def mouse(self, element, *actions, across=0.5):
        self.evaluate(f"({element}).scrollIntoView({{block: 'center'}})")
        box = self.box(element)
        place = {"x": box["x"] + box["width"] * across, "y": box["y"] + box["height"] / 2}
        self.call("Input.dispatchMouseEvent", type="mouseMoved", **place)
        for action in actions:
            self.call("Input.dispatchMouseEvent", type=action, button="left", clickCount=1, **place)

    def click(self, element, across=0.5):
        self.mouse(element, "mousePressed", "mouseReleased", across=across)

    def drag(self, element, start, end):
        self.mouse(element, "mousePressed", across=start)
        self.mouse(element, "mouseReleased", across=end)

    def press(self, key):
        self.call("Input.dispatchKeyEvent", type="keyDown", key=key, **BUILT_IN_KEYS.get(key, {}))

    def type(self, text):
        self.call("Input.insertText", text=text)

    def prefer(self, scheme):
        preference = {"name": "prefers-color-scheme", "value": scheme}
        self.call("Emulation.setEmulatedMedia", features=[preference])

    def screenshot(self):
        """A PNG of what is in sight, once it has been drawn."""
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])

    def complaints(self):
        return self.seen(
            "Runtime.exceptionThrown",
            "Runtime.consoleAPICalled",
            "Log.entryAdded",
            "Page.javascriptDialogOpening",
        )

    def requests(self):
        return [sent["request"]["url"] for sent in self.seen("Network.requestWillBeSent")]
