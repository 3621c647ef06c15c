"""Reads the findings out of a report: of a `Report`, of what `envspec eval` has printed, or of its page."""

import html
import re


def verdict_of(report):
    """All that it says in words: the verdict, and the further findings."""
    blocks = str(report).split("\n\n")
    assert blocks[0].startswith("Verdict")
    return "\n".join(block for block in blocks if block.startswith(("Verdict", "Further findings")))


def listed(report):
    """The items of the verdict itself, in their order."""
    return re.findall(r"^- (.*)", str(report).partition("\n\n")[0], re.MULTILINE)


def text_of_page(page):
    """What a reader sees of some HTML."""
    return html.unescape(re.sub(r"<[^>]*>", "", page))
