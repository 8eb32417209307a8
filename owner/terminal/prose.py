"""Markdown that arrives in pieces. Each finished block is drawn once, so the cost stays linear."""

import re

from markdown_it import MarkdownIt
from rich.color import ColorSystem
from rich.console import Console, RenderableType
from rich.markdown import Markdown
from rich.segment import Segment

from owner.screen import inert

PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"])
FENCE = re.compile(r" {0,3}(`{3,}(?=[^`]*$)|~{3,})")
MAX_OPEN = 1200  # characters; a longer block is drawn in parts


def markdown(text: str) -> Markdown:
    """With tags shown as the text that they are, line breaks kept, and links spelt out."""
    made = Markdown("", code_theme="ansi_dark", hyperlinks=False)
    made.parsed = PARSER.parse(inert(text))
    for token in (child for block in made.parsed for child in block.children or ()):
        token.type = "hardbreak" if token.type == "softbreak" else token.type
    return made


def draw(console: Console, what: RenderableType, width: int) -> list[str]:
    """Lines with our own styles as their only escapes, and no padding to spoil a resize."""
    colours = ColorSystem.STANDARD if console.color_system and not console.no_color else None
    lines = []
    for segments in console.render_lines(what, console.options.update_width(width), pad=False):
        while segments and not segments[-1].text.strip():
            segments.pop()
        if segments:
            segments[-1] = Segment(segments[-1].text.rstrip(), segments[-1].style)
        texts = ((inert(segment.text), segment.style) for segment in segments)
        lines.append("".join(s.render(t, color_system=colours) if s else t for t, s in texts))
    filled = [number for number, line in enumerate(lines) if line]  # the story sets its own gaps
    return lines[filled[0] : filled[-1] + 1] if filled else [""]


class Prose:
    """Cuts a growing text into parts that can be drawn for good, and the open end."""

    def __init__(self) -> None:
        self.block = ""  # whole lines that are not yet drawn
        self.line = ""  # the line still growing
        self.fence = ""  # the line that opened a code block, while inside one
        self.gap = False  # a blank line has come since the last part

    @property
    def open(self) -> str:
        return self.block + self.line

    def feed(self, text: str) -> list[tuple[str, bool]]:
        """The parts that this finishes, each with whether a blank line comes before it."""
        parts: list[tuple[str, bool]] = []
        *lines, self.line = (self.line + text).split("\n")
        for line in lines:
            self.take(self.shorten(line, parts), parts)
        self.line = self.shorten(self.line, parts)
        return parts

    def shorten(self, line: str, parts: list[tuple[str, bool]]) -> str:
        start = 0
        while len(line) - start > MAX_OPEN:
            end = line.rfind(" ", start + 1, start + MAX_OPEN) + 1 or start + MAX_OPEN
            self.block += line[start:end] + "\n"
            self.cut(parts)
            start = end
        return line[start:]

    def take(self, line: str, parts: list[tuple[str, bool]]) -> None:
        mark, opened = FENCE.match(line), FENCE.match(self.fence)
        if not self.fence and not line.strip():
            self.cut(parts)
            self.gap = True
            return
        self.block += line + "\n"
        if opened and mark and mark[1].startswith(opened[1]) and not line[mark.end() :].strip():
            self.fence = ""
        elif mark and not opened:
            self.fence = line
        if len(self.block) > MAX_OPEN * (4 if line.startswith("|") else 1):  # tables stay whole
            self.cut(parts)

    def cut(self, parts: list[tuple[str, bool]]) -> None:
        if self.block.strip():
            parts.append((self.block, self.gap))
            self.gap = False
        self.block = f"{self.fence}\n" if self.fence else ""

    def finish(self) -> list[tuple[str, bool]]:
        return [(self.open, self.gap)] if self.open.strip() else []
