"""Lets MkDocs build pages that are written to be read in the repository too."""

import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parent.parent


def on_files(files, config):
    """Copy the files that the pages link to outside of docs/ into the site."""
    pages = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    for path in sorted(set(re.findall(r"\]\(\.\./([^)#]+)", pages))):
        files.append(File.generated(config, path, abs_src_path=str(ROOT / path)))
    return files


def on_page_markdown(markdown, **_):
    """Point the links at those copies, and give an excerpt its program's name as a title."""
    return markdown.replace("](../", "](").replace(' excerpt="', ' title="from ')
