"""Typeset LaTeX as MathML, which browsers draw with no script and no network.

The LaTeX may come from an edited `results.json`, and latex2mathml passes text, links and styles
through as they are. So its tree is written out here again, with only the tags and attributes of
plain mathematics, and with all text escaped.
"""

import html
import re
from xml.etree.ElementTree import Element

from latex2mathml.converter import convert_to_element
from markupsafe import Markup

MAX_LENGTH = 20_000
TAGS = re.compile(r"math|m(i|n|o|row|text|space|frac|sqrt|root|style|padded|phantom|table|tr|td)"
                  r"|m(sub|sup|subsup|under|over|underover)")  # fmt: skip
ATTRIBUTES = re.compile(
    r"accent|columnalign|display|displaystyle|fence|form|largeop|linethickness|[lr]space"
    r"|mathvariant|(max|min)size|movablelimits|scriptlevel|stretchy|symmetric|width"
)
#: A few macros that call each other can expand without bound.
DEFINITION = re.compile(r"\\(def|newcommand|newenvironment|DeclareMathOperator)")


def typeset(latex: str) -> Markup:
    """The formula as MathML or, if it cannot be read, its source as text."""
    source = Markup("<code>{}</code>").format(latex)
    if len(latex) > MAX_LENGTH or DEFINITION.search(latex):
        return source
    try:
        return _written(convert_to_element(latex, display="block"))
    except Exception:  # the converter's errors share no narrower class
        return source


def _written(element: Element) -> Markup:
    tag = element.tag if TAGS.fullmatch(element.tag) else "mrow"
    attributes = Markup().join(
        Markup(' {}="{}"').format(name, value)
        for name, value in element.items()
        if ATTRIBUTES.fullmatch(name)
    )
    inside = Markup().join([html.unescape(element.text or ""), *map(_written, element)])
    return Markup("<{0}{1}>{2}</{0}>").format(tag, attributes, inside)
