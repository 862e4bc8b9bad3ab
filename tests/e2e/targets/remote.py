"""Lets a test call a target's functions: a JSON line in, and a JSON line out."""

import json
import sys


def serve(functions):
    print("ready", flush=True)
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        print(json.dumps(functions[name](*arguments)), flush=True)
