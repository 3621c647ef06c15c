"""report.html as Chromium lays it out. `make test-render` runs this file by name."""

import pytest
from browser import chromium
from long_names import long_report
from verdicts import listed

# Each match of a pattern in the page's text whose letters lie on more than one line. A match may span several elements.
BROKEN = """pattern => {
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  const places = [];
  let text = "";
  let lastBlock = null;
  while (walker.nextNode()) {
    const node = walker.currentNode;
    const block = node.parentElement.closest("h1, h2, h3, p, li, th, td, figcaption");
    if (block !== lastBlock) { text += " "; places.push(null); }
    lastBlock = block;
    for (let index = 0; index < node.length; index++) places.push([node, index]);
    text += node.data;
  }
  const box = ([node, index]) => {
    const range = new Range();
    range.setStart(node, index);
    range.setEnd(node, index + 1);
    return [...range.getClientRects()].at(-1);
  };
  const isBroken = match => {
    const [first, last] = [match.index, match.index + match[0].length - 1].map(index => box(places[index]));
    return last.top > first.top + first.height / 2;
  };
  return [...text.matchAll(new RegExp(pattern, "gu"))].filter(isBroken).map(match => match[0]);
}"""
WORD = r"\d+\.\d+|[\p{L}\p{N}]+"
NAME = r"\S+"
SPILLING = """() => [...document.querySelectorAll("html, h1, h2, h3, p, li, th, td, figure")]
  .filter(each => each.scrollWidth > each.clientWidth + 1).map(each => each.textContent.slice(0, 80))"""


@pytest.fixture(scope="module")
def report():
    return long_report()


@pytest.fixture(scope="module")
def page(report, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    report.save(folder)
    with chromium() as browser:
        page = browser.new_page()
        page.goto((folder / "report.html").as_uri())
        yield page


@pytest.mark.parametrize("width", [320, 380, 700, 1400])
def test_no_word_is_broken_and_only_tables_scroll_sideways(page, width):
    page.set_viewport_size({"width": width, "height": 800})
    assert page.evaluate(BROKEN, WORD) == []
    assert page.evaluate(SPILLING) == []
    assert min(each.bounding_box()["x"] for each in page.locator(".wide").all()) >= 0


def test_a_name_is_divided_only_if_no_line_has_room_for_it(page):
    page.set_viewport_size({"width": 1400, "height": 800})
    assert page.evaluate(BROKEN, NAME) == []
    page.set_viewport_size({"width": 380, "height": 800})
    divided = page.evaluate(BROKEN, NAME)
    assert "quadruped_rough_terrain_with_payload_baseline:" in divided
    assert [name for name in divided if len(name) < 22] == []


def test_the_first_screen_lists_what_the_terminal_does(page, report):
    page.set_viewport_size({"width": 1400, "height": 800})
    assert page.locator("#verdict li").all_inner_texts() == listed(report)
    box = page.locator("#verdict").bounding_box()
    assert box["y"] + box["height"] < 800


def test_a_narrow_table_shows_more_than_the_names(page):
    page.set_viewport_size({"width": 380, "height": 800})
    assert page.locator("td").first.bounding_box()["width"] < 380 / 2
