"""The expression language: one tree, and several ways to read it."""

from martingauge.theory.language.parser import parse
from martingauge.theory.language.tree import Apply, Name, Node, Number, names, substitute

__all__ = ["Apply", "Name", "Node", "Number", "names", "parse", "substitute"]
