"""What the writers share: which names a format holds, what stands in for the others, and where nodes are drawn."""

import graphlib
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from hydedsl.errors import ModelError, shown
from hydedsl.formats.assembly import repeated
from hydedsl.network.labels import label_text
from hydedsl.network.network import Role
from hydedsl.network.tables import Table

type Holds = Callable[[str], object]

_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def xdsl_holds(text: str) -> bool:
    return not _NOT_XML.search(text)


def xmlbif_holds(text: str) -> bool:
    """Its readers trim an element's text, and some squeeze the space inside."""
    return xdsl_holds(text) and text == " ".join(text.split())


def held_states(
    tables: Sequence[Table], kind: str, file: str, holds_name: Holds, holds_state: Holds, least_states: int = 1
) -> dict[str, list[str]]:
    """Each node's states as text, or an error at the first thing that this `kind` of file cannot hold."""
    states = {table.name: [label_text(label) for label in table.labels] for table in tables}
    for table in tables:
        if table.role is Role.UTILITY and not np.isfinite(table.probabilities).all():
            message = f"{kind} cannot hold the utility {shown(table.name)}, which is not always a finite number"
            raise ModelError(message, file, "save it as .hyde")
    for name, texts in states.items():
        if not holds_name(name):
            raise ModelError(f"{kind} cannot hold the name {shown(name)}", file, _other_format(states))
        for text in texts:
            if not holds_state(text):
                message = f"{kind} cannot hold the label {shown(text)} of {shown(name)}"
                raise ModelError(message, file, _other_format(states))
        if 0 < len(texts) < least_states:
            raise ModelError(f"{kind} cannot hold {shown(name)}, which has one label", file, _other_format(states))
        if len(set(texts)) < len(texts):
            message = f"two labels of {shown(name)} would both be written as {shown(repeated(texts))}"
            raise ModelError(message, file, "save it as .hyde")
    return states


def _other_format(states: dict[str, list[str]]) -> str:
    texts = [text for name, own in states.items() for text in (name, *own)]
    suffix = ".bifxml" if all(map(xmlbif_holds, texts)) else ".xdsl" if all(map(xdsl_holds, texts)) else ".hyde"
    return f"save it as {suffix}, which can"


def stand_ins(texts: Sequence[str], is_allowed: Holds) -> dict[str, str]:
    """For each text, itself if it is allowed, or else a distinct ASCII identifier that resembles it."""
    chosen = {text: text for text in texts if is_allowed(text)}
    taken = set(chosen)
    tries: Counter[str] = Counter()
    for text in texts:
        if text not in chosen:
            unaccented = "".join(
                each for each in unicodedata.normalize("NFKD", text) if not unicodedata.combining(each)
            )
            stem = "_".join(re.findall("[A-Za-z0-9]+", unaccented))
            candidate = stem = stem if stem[:1].isalpha() else f"x{stem}"
            while candidate in taken or not is_allowed(candidate):
                tries[stem] += 1
                candidate = f"{stem}_{tries[stem] + 1}"
            chosen[text] = candidate
            taken.add(candidate)
    return chosen


def positions(tables: Sequence[Table]) -> dict[str, tuple[int, int]]:
    """Each node's x and y in pixels, below its parents. Without them, editors draw all nodes on one spot."""
    parents = {table.name: table.parents for table in tables}
    depths: dict[str, int] = {}
    filled: Counter[int] = Counter()
    placed = {}
    for name in graphlib.TopologicalSorter(parents).static_order():
        depth = depths[name] = max((depths[parent] + 1 for parent in parents[name]), default=0)
        placed[name] = (20 + 140 * filled[depth], 20 + 100 * depth)
        filled[depth] += 1
    return placed
