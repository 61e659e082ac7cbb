"""Edits an XML document in place, keeping every other byte: comments, attribute order and layout."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from xml.parsers import expat

_START_TAG = re.compile(
    rb"""<[^\s/>]+(?P<attributes>(\s+[^\s=]+\s*=\s*("[^"]*"|'[^']*'))*)\s*(?P<slash>/?)>"""
)
_ATTRIBUTE = re.compile(rb"""\s+(?P<name>[^\s=]+)\s*=\s*(?P<value>"[^"]*"|'[^']*')""")


@dataclass(eq=False)
class Element:
    tag: str
    attributes: dict[str, str]
    start: int
    """The byte offset of its start tag."""
    content_end: int = 0
    """That of its end tag."""
    children: list[Element] = field(default_factory=list)

    def find_child(self, tag: str) -> Element | None:
        return next((child for child in self.children if child.tag == tag), None)

    def iterate_descendants(self, tag: str) -> Iterator[Element]:
        for child in self.children:
            if child.tag == tag:
                yield child
            yield from child.iterate_descendants(tag)


class XmlEditor:
    """Each attribute may be set once."""

    def __init__(self, data: bytes) -> None:
        self._data, self._replacements = data, list[tuple[int, int, bytes]]()
        self._new_children: dict[Element, list[str]] = {}
        self._newline = b"\r\n" if b"\r\n" in data else b"\n"
        parser, stack, skipped = expat.ParserCreate(), [Element("", {}, 0)], len(data) - len(data.lstrip())

        def open_element(tag: str, attributes: dict[str, str]) -> None:
            stack[-1].children.append(Element(tag, attributes, skipped + parser.CurrentByteIndex))
            stack.append(stack[-1].children[-1])

        def close_element(_tag: str) -> None:
            stack.pop().content_end = skipped + parser.CurrentByteIndex

        parser.StartElementHandler, parser.EndElementHandler = open_element, close_element
        parser.Parse(data[skipped:], True)
        self.root = stack[0].children[0]

    def set_attributes(self, element: Element, values: Mapping[str, str | None]) -> None:
        """None removes an attribute. Values must need no escaping."""
        start, end = self._match_start_tag(element).span("attributes")
        matches = {match["name"].decode(): match for match in _ATTRIBUTE.finditer(self._data, start, end)}
        for name, value in values.items():
            if name in matches and value is None:
                self._replacements.append((*matches[name].span(), b""))
            elif name in matches:
                self._replacements.append((*matches[name].span("value"), f'"{value}"'.encode()))
            elif value is not None:
                self._replacements.append((end, end, f' {name}="{value}"'.encode()))

    def append_child(self, parent: Element, markup: str) -> None:
        self._new_children.setdefault(parent, []).extend(markup.splitlines())

    def set_child(self, parent: Element, tag: str, values: Mapping[str, str | None]) -> None:
        """Sets the attributes of the first child with this tag, which is added if there is none."""
        if child := parent.find_child(tag):
            self.set_attributes(child, values)
        else:
            self.append_child(parent, format_element(tag, values))

    def render(self) -> bytes:
        replacements, pieces, position = list(self._replacements), [], 0
        for parent, lines in self._new_children.items():
            tag, indent = self._match_start_tag(parent), self._get_indent(parent)
            child_indent = self._get_indent(parent.children[-1]) if parent.children else indent + b"  "
            text = b"".join(self._newline + child_indent + line.encode() for line in lines)
            if tag["slash"]:
                closing = self._newline + indent + f"</{parent.tag}>".encode()
                replacements.append((tag.start("slash"), tag.end(), b">" + text + closing))
            else:
                end = len(self._data[: parent.content_end].rstrip())
                replacements.append((end, end, text))
        for start, end, text in sorted(replacements, key=lambda replacement: replacement[:2]):
            pieces += [self._data[position:start], text]
            position = end
        return b"".join([*pieces, self._data[position:]])

    def _match_start_tag(self, element: Element) -> re.Match[bytes]:
        match = _START_TAG.match(self._data, element.start)
        assert match
        return match

    def _get_indent(self, element: Element) -> bytes:
        line = self._data[self._data.rfind(b"\n", 0, element.start) + 1 : element.start]
        return line[: len(line) - len(line.lstrip())]


def format_element(tag: str, values: Mapping[str, str | None]) -> str:
    attributes = "".join(f' {name}="{value}"' for name, value in values.items() if value is not None)
    return f"<{tag}{attributes}/>"
