"""Reads and works the HTML report in a browser, as a person would."""

import json
import re

import pytest

UNITS = {"us": 1e3, "ms": 1e6, "s": 1e9, "B": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30, "": 1}
READ_TABLE = """(table => {
  const titles = [...table.tHead.rows[0].cells].map(cell => cell.textContent);
  const rows = [...table.tBodies[0].rows].filter(row => row.className !== "opened");
  return rows.map(row => Object.fromEntries([...row.cells].map((cell, index) => [
    titles[index],
    [cell.textContent, cell.querySelector("data")?.value, cell.querySelector("[title]")?.title],
  ])));
})"""


def one(selector):
    return f"document.querySelector({json.dumps(selector)})"


def with_text(selector, text):
    found = f"[...document.querySelectorAll({json.dumps(selector)})]"
    return f"{found}.find(each => each.textContent === {json.dumps(text)})"


def table(title):
    return f'table[aria-label="{title}"]'


def figure_of(words, value):
    """The exact figure, once the words that show it are found to agree. A share stays words."""
    if words.endswith("%"):
        return words
    number, digits, unit = re.fullmatch(r"([-+]?[\d,]+(?:\.(\d+))?) ?(\w*)", words).groups("")
    rounding = 0.51 * UNITS[unit] / 10 ** len(digits)
    assert float(number.replace(",", "")) * UNITS[unit] == pytest.approx(int(value), abs=rounding)
    return int(value)


class ReportPage:
    def __init__(self, browser):
        self.browser = browser

    def each(self, selector, expression="each.textContent"):
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.browser.evaluate(f"{found}.map(each => {expression})")

    def text(self, selector):
        return self.browser.evaluate(f"{one(selector)}.textContent")

    def figures(self, selector):
        found = self.each(f"{selector} data", "[each.textContent, each.value]")
        return [figure_of(*each) for each in found]

    def rows(self, title, *, whole=True):
        """By column title. A cell that shortens its text gives the whole of it."""
        more = one(f"{table(title)} + button:not([hidden])")
        while whole and self.browser.evaluate(f"{more} !== null"):
            self.browser.click(more)
        return [
            {
                column: figure_of(words, value) if value else full or words
                for column, (words, value, full) in row.items()
            }
            for row in self.browser.evaluate(f"{READ_TABLE}({one(table(title))})")
        ]

    def push(self, within, text):
        self.browser.click(with_text(f"{within} button", text))

    def search(self, section, text):
        self.browser.evaluate(
            f"(box => {{ box.focus(); box.select(); }})({one(f'{section} input')})"
        )
        self.browser.type(text)

    def choose(self, section, start):
        """Picks the option that starts so. Headless, a list does not drop down."""
        self.browser.evaluate(f"""(option => {{
            option.selected = true;
            option.parentNode.dispatchEvent(new Event("change"));
        }})([...document.querySelectorAll("{section} option")].find(
            each => each.text.startsWith({json.dumps(start)})))""")

    def keys(self, selector, *keys):
        self.browser.evaluate(f"{one(selector)}.focus()")
        for key in keys:
            self.browser.press(key)

    def share_of_plot(self, section, element):
        return (
            self.browser.box(element)["width"] / self.browser.box(one(f"{section} .plot"))["width"]
        )
