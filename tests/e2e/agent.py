"""Starts `torchtrace serve` on a cgroup of the test's own, and a Prometheus to scrape it."""

import json
import re
import subprocess
import urllib.error
import urllib.parse
import urllib.request

from harness import ROOT, Child, Tracer, wait_until

DEPLOY = ROOT / "tools/deploy"
PROMTOOL = ROOT / ".prometheus/promtool"
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def fetch(url, **options):
    """The status and the body."""
    try:
        with DIRECT.open(urllib.request.Request(url, **options), timeout=60) as response:
            return response.status, response.read()
    except urllib.error.HTTPError as error:
        return error.code, error.read()


class Metrics:
    def __init__(self, text):
        self.text = text
        lines = re.findall(r"^torchtrace_(\w+)(\{.*\})? (\S+)$", text, re.M)
        self.series = [
            (name, dict(re.findall(r'(\w+)="((?:[^"\\]|\\.)*)"', labels)), float(value))
            for name, labels, value in lines
        ]

    def find(self, name, **wanted):
        wanted = {key: str(value) for key, value in wanted.items()}.items()
        return [
            (own, value) for n, own, value in self.series if n == name and wanted <= own.items()
        ]

    def sum(self, name, **wanted):
        return sum(value for _, value in self.find(name, **wanted))

    def by(self, label, name, **wanted):
        return {labels[label]: value for labels, value in self.find(name, **wanted)}


class Agent(Tracer):
    def __init__(self, binary, cgroup, folder, *options, prefix=()):
        arguments = ["serve", "--cgroup", cgroup, "--listen", "0", "-o", folder, *options]
        super().__init__([*prefix, binary, *arguments], folder / "flight.ttrace")
        self.folder = folder
        self.url = re.search(r"http://127\.0\.0\.1:\d+", self.wait_for_message())[0]
        self.address = ("127.0.0.1", urllib.parse.urlsplit(self.url).port)

    def metrics(self):
        status, body = fetch(self.url + "/metrics")
        assert status == 200
        return Metrics(body.decode())

    def wait_for(self, condition):
        """The first metrics for which it holds."""
        seen = []
        wait_until(lambda: seen.append(self.metrics()) or condition(seen[-1]), 150, rest=0.25)
        return seen[-1]

    def next_save(self):
        return self.wait_for_message("torchtrace: saved ").split(maxsplit=2)[2].strip()


class Prometheus(Child):
    """With the project's rules, in which a minute is a second."""

    def __init__(self, agent, folder):
        rules = re.sub(r"(\[|for: )(\d+)m", r"\1\2s", (DEPLOY / "alerts.yml").read_text())
        (folder / "rules.yml").write_text(rules.replace("3600", "150"))
        targets = [{"targets": [agent.url.removeprefix("http://")]}]
        settings = {
            "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
            "rule_files": ["rules.yml"],
            "scrape_configs": [{"job_name": "torchtrace", "static_configs": targets}],
        }
        (folder / "prometheus.yml").write_text(json.dumps(settings))
        options = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        command = [ROOT / ".prometheus/prometheus", *options, "--web.listen-address=127.0.0.1:0"]
        log = folder / "log"
        with log.open("w") as errors:
            super().__init__(command, cwd=folder, stderr=errors, stdout=subprocess.DEVNULL)
        wait_until(lambda: "Server is ready" in log.read_text(), 120)
        self.url = "http://" + re.search(r'"Listening on" address=(\S+)', log.read_text())[1]

    def query(self, expression):
        status, body = fetch(f"{self.url}/api/v1/query?query={urllib.parse.quote(expression)}")
        assert status == 200, body
        return json.loads(body)["data"]["result"]
