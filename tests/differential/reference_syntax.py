"""A second parser for the language, which gives nested tuples. It trusts the text to be valid."""

import re
from typing import NamedTuple

TOKEN = re.compile(r"//.*|\d+\.\d+|\d+e-\d+|\w+|\.\.|->|&&|\|\||<<|>>|[-+*/%^&|<>=!]=|\S")
END = "the end"
LEVELS = ("||", "&&", "< <= > >= == !=", "|", "^", "&", "<< >>", "+ -", "* / %")
PRECEDENCE = {operator: level for level, operators in enumerate(LEVELS) for operator in operators.split()}


class Range(NamedTuple):
    variable: str
    begin: tuple
    end: tuple
    step: tuple | None
    is_reversed: bool
    filter: tuple | None


class Type(NamedTuple):
    element: str | None  # A tuple has none.
    shape: list | None
    is_inout: bool = False


class Routine(NamedTuple):
    kind: str
    inputs: list
    outputs: list
    body: list


class Parser:
    def __init__(self, text):
        self.tokens = [token for token in TOKEN.findall(text) if not token.startswith("//")] + [END]
        self.place = 0

    def peek(self):
        return self.tokens[self.place]

    def take(self, *wanted):
        self.place += 1
        assert not wanted or self.tokens[self.place - 1] in wanted, self.tokens[self.place - 5 : self.place + 5]
        return self.tokens[self.place - 1]

    def accept(self, token):
        return self.peek() == token and self.take()

    def items(self, item, closer):
        found = []
        while not self.accept(closer):
            found.append(item())
            self.accept(",")
        return found

    def declaration(self):
        if self.peek() == "const":
            return self.statement()
        kind, name = self.take("fn", "pipeline"), self.take()
        if self.accept("<"):
            self.items(self.take, ">")
        inputs, outputs = self.parameters(), []
        if self.accept("->"):
            outputs = self.parameters() if kind == "pipeline" else [("", self.type())]
        while self.peek() != "{":
            self.take()
        return "routine", name, Routine(kind, inputs, outputs, self.block())

    def parameters(self):
        return self.take("(") and self.items(lambda: (self.take(), self.take(":") and self.type()), ")")

    def type(self):
        if self.accept("("):
            self.items(self.take, ")")
            return Type(None, None)
        is_inout, element = bool(self.accept("inout")), self.take()
        return Type(element, self.items(self.expression, "]") if self.accept("[") else None, is_inout)

    def block(self):
        return self.take("{") and self.items(self.statement, "}")

    def statement(self):
        if self.accept("if"):
            test, body, otherwise = self.expression(), self.block(), []
            if self.accept("else"):
                otherwise = [self.statement()] if self.peek() == "if" else self.block()
            return "if", test, body, otherwise
        if self.accept("while"):
            return "while", self.expression(), self.block()
        if self.accept("for"):
            return "for", self.range(), self.block()
        found = self.simple_statement()
        self.take(";")
        return found

    def simple_statement(self):
        if self.peek() in ("break", "continue", "return"):
            return "leave", self.take(), None if self.peek() == ";" else self.expression()
        if self.peek() in ("let", "var", "const"):
            word, target = self.take(), self.postfix()
            return word, target, self.accept(":") and self.type(), self.accept("=") and self.expression()
        target = self.postfix()
        if self.peek() == ";":
            return "call", target
        return "assign", target, self.take()[:-1], self.expression(), self.ranges()

    def range(self):
        variable, _, is_reversed = self.take(), self.take("in"), self.accept("rev") and self.take("(")
        begin, _, end = self.expression(), self.take(".."), self.expression()
        if is_reversed:
            self.take(")")
        step = self.expression() if self.accept("step") else None
        return Range(variable, begin, end, step, bool(is_reversed), self.expression() if self.accept("if") else None)

    def ranges(self):
        found = []
        while self.accept("," if found else "for"):
            found.append(self.range())
        return found

    def expression(self, lowest=0):
        left = self.unary()
        while PRECEDENCE.get(self.peek(), -1) >= lowest:
            operator = self.take()
            left = "binary", operator, left, self.expression(PRECEDENCE[operator] + 1)
        return left

    def unary(self):
        return ("unary", self.take(), self.unary()) if self.peek() in ("-", "!", "~") else self.postfix()

    def postfix(self):
        found = self.primary()
        while self.peek() in ("[", "."):
            is_field = self.take() == "."
            found = "index", found, [self.primary()] if is_field else self.items(self.subscript, "]")
        return found

    def subscript(self):
        first = None if self.peek() == ".." else self.expression()
        if not self.accept(".."):
            return first
        return "slice", first, None if self.peek() in (",", "]") else self.expression()

    def terms(self, closer):
        """Expressions, of which the last may have ranges."""
        found = self.items(lambda: (self.expression(), self.ranges()), closer)
        return [term for term, _ in found], found[-1][1] if found else []

    def primary(self):
        token = self.take()
        if token == "(":
            items = self.items(self.expression, ")")
            return items[0] if len(items) == 1 else ("list", items, [])
        if token == "[":
            return "list", *self.terms("]")
        if token == "{":
            names = []
            while self.peek() == "let":
                names.append(self.statement())
            return ("block", names, self.expression(), self.take("}"))[:-1]
        if token[0].isdigit():
            return "constant", int(token) if token.isdigit() else float(token)
        return ("call", token, *self.terms(")")) if self.accept("(") else ("name", token)


def parse(text):
    parser = Parser(text)
    return parser.items(parser.declaration, END)
