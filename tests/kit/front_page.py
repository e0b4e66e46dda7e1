"""Reads the answers of a site's picker, without a browser."""

import json
import shlex
from itertools import product

from bs4 import BeautifulSoup


class FrontPage:
    def __init__(self, site):
        self.html = BeautifulSoup((site / "index.html").read_bytes(), "html.parser")
        self.data = data = json.loads(self.html.select_one("#data").text)
        shared = []
        for value in data["shared"]:
            shared.append([shared[number] for number in value] if isinstance(value, list) else value)
        self.answers = {
            choice: dict(zip(data["fields"], shared[number], strict=True))
            for table in data["tables"]
            for choice, number in zip(product(*table["values"]), table["answers"], strict=True)
            if number
        }

    def answer(self, version, cuda, os="linux-x86_64", python="3.12", framework="torch", flavour=None):
        return self.answers.get(("latest", os, python, framework, version, cuda, flavour or framework))

    def row(self, *key):
        return next((values, remark) for its, values, remark in self.data["rows"] if its == list(key))


def words(answer, tool=0, field="commands"):
    return shlex.split(" ".join(answer[field][tool]))
