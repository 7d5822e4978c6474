"""Reads the manual's pages."""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = sorted(
    str(path.relative_to(ROOT))
    for pattern in ("*.md", "docs/*.md", "examples/**/*.md")
    for path in ROOT.glob(pattern)
)
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Block:
    line: int
    text: str


def blocks(page, language):
    text = (ROOT / page).read_text()
    return [
        Block(text.count("\n", 0, match.start(2)) + 1, match[2])
        for match in FENCED.finditer(text)
        if match[1] == language
    ]


def prose(page):
    """With blank lines in the place of fenced blocks."""
    return FENCED.sub(lambda match: "\n" * match[0].count("\n"), (ROOT / page).read_text())


def commands(page):
    """In order: each line of the `sh` blocks, and each indented line that starts with one of our programs."""
    indented = re.compile(r" {4}(warpweld |build/bin/|\./)")
    lines = [(number, line) for number, line in enumerate(prose(page).splitlines()) if indented.match(line)]
    for block in blocks(page, "sh"):
        lines += [(block.line, line) for line in block.text.replace("\\\n", " ").splitlines()]
    bare = (re.sub(r"(^|\s)#.*", "", line).strip() for _, line in sorted(lines, key=lambda x: x[0]))
    return [line for line in bare if line]


def links(page):
    return re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}
