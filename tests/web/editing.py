"""A tab with the editor in it, and the folder that it saves to."""

import re
import tomllib
from urllib.parse import quote

from playwright.sync_api import expect

from tests.web.rig import TOKEN

PARTS = '''
from patternry import Direct, Quarantine
from dataclasses import dataclass

writer = Direct(name="writer")
audit = Quarantine()

def order(part: str) -> str:
    """Order a part."""

def rule(answer):
    return None

@dataclass
class Shape:
    size: int
'''


class Editor:
    def __init__(self, page, client, home):
        self.page, self.client, self.folder = page, client, home / "agents"
        page.goto(f"{client.url}/#token={TOKEN}")
        expect(page.get_by_role("heading", name="Agents")).to_be_visible()

    def path(self, name):
        return self.folder / f"{name}.toml"

    def saved(self, name):
        return tomllib.loads(self.path(name).read_text())

    def visit(self, address, heading):
        self.page.evaluate("address => { location.hash = address }", f"#/{address}")
        expect(self.page.get_by_role("heading", name=heading, exact=True, level=1)).to_be_visible()

    def open(self, name, text=None):
        if text is not None:
            self.path(name).write_text(text, newline="")
        self.visit(f"agents/{quote(name)}/edit", f"Edit {name}")

    def field(self, label):
        return self.page.get_by_label(label, exact=True)

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).last.click()

    def save(self, name, button="Save"):
        self.press(button)
        title = self.page.get_by_role("heading", level=1).filter(has_not_text=re.compile("^(Edit |New agent)"))
        expect(title.or_(self.mistakes).first).to_be_visible()
        assert (self.mistakes.all_inner_texts(), title.all_inner_texts()) == ([], [name])
        return self.saved(name)

    @property
    def mistakes(self):
        return self.page.locator("form").get_by_role("alert")
