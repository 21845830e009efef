"""Pictures and pages read back, by other parsers than wrote them."""

from html.parser import HTMLParser
from xml.etree import ElementTree

from pygraphviz import AGraph

ODD = ['<b>&amp; "x"</b>', "back\\slash \\N\\", "$\\frac{a$ b$", "]]> --> {|}", "_гора 山", "<script>alert(1)</script>"]
_KEPT = []  # A node does not keep its graph alive.


def quoted(label):
    return '"' + label.replace("\\", "\\\\").replace('"', '\\"') + '"'


def texts_in(svg):
    return ["".join(each.itertext()) for each in ElementTree.fromstring(svg).iterfind(".//{*}text")]


def graph_of(picture):
    _KEPT.append(AGraph(string=picture.dot))
    return _KEPT[-1]


def arcs_in(picture):
    """The visible ones, each with its style."""
    arcs = [(*map(str, arc), arc.attr.get("style") or "") for arc in graph_of(picture).edges()]
    return {arc for arc in arcs if arc[2] != "invis"}


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.rows, self.text, self._in_cell = [], [], "", False
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        if tag == "tr":
            self.rows.append([])
        if tag in ("td", "th"):
            self.rows[-1].append("")
            self._in_cell = True

    def handle_endtag(self, tag):
        self._in_cell &= tag not in ("td", "th")

    def handle_data(self, data):
        self.text += data
        if self._in_cell:
            self.rows[-1][-1] += data

    def having(self, tag):
        return [attributes for each, attributes in self.tags if each == tag]

    def row(self, first):
        return next(row[1:] for row in self.rows if row[0] == first)
