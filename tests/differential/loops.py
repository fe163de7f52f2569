"""Random pipelines whose stages, scans, scatters and calls stand in run-time loops and branches."""

from dataclasses import replace

from .case import Node
from .expressions import INTEGERS, Array, Variable
from .kernels import block
from .pipelines import PipelineMaker, statement


class LoopMaker(PipelineMaker):
    def __init__(self, random):
        super().__init__(random)
        self.turns = ()  # The variables of the loops around.
        self.depth = 0

    def scope(self, variables, points):
        return replace(super().scope(variables, points * 4**self.depth), loops=self.turns)

    def add_statement(self):
        if self.depth < 2 and self.chance(0.25 if self.depth else 0.6):
            return self.add_loop()
        return super().add_statement()

    def add_loop(self):
        """A new `var` is all that it changes: the others' floats might stop being exact."""
        shape = self.shape()
        carried = Array(self.fresh("v"), self.usual_type if self.chance(0.7) else self.pick(*INTEGERS), shape)
        self.statements.append(statement(f"var {carried.name}: {carried.type}[{', '.join(shape)}];"))
        self.declare(carried)
        self.assign_whole(carried)
        turn = Variable(self.fresh("t"), None)
        span = self.pick("0..R", "0..R + 4", "0..2", "rev(0..3)", "1..min(W, 12) step 2")
        test = self.truth(self.scope((), 1), self.pick(0, 1, 2))
        is_branch = self.chance(0.2)

        outer = (self.statements, list(self.arrays), self.changeable, list(self.maps), self.turns, self.depth)
        self.statements, self.changeable = [], [carried, *(a for a in self.changeable if a.name.startswith("v"))]
        self.turns, self.depth = self.turns + (turn,) * (not is_branch), self.depth + 1
        if shape and self.chance(0.6):
            self.extend(carried, "")
        for _ in range(self.pick(0, 1, 1, 2, 3)):
            self.add_statement()
        if not is_branch and self.chance(0.25):
            self.statements.append(statement("if {} {{ break; }}", self.truth(self.scope((), 1), 1)))
        self.assign_whole(carried)
        body = block(self.statements)
        self.statements, self.arrays, self.changeable, self.maps, self.turns, self.depth = outer

        head = Node("clause", "if {}", (test,)) if is_branch else Node("clause", f"for {turn.name} in {span}")
        self.statements.append(statement("{} {{ {} }}", head, body))
        self.changeable.append(carried)
        self.unread.append(carried.name)

    def assign_whole(self, array):
        name = self.fresh("s")
        self.define(name, array.type, array.shape, self.points(array.shape))
        axes = ", ".join("wzyx"[4 - len(array.shape) :])
        self.statements.append(statement(f"{array.name}[{axes}] {self.pick('=', '=', '+=')} {name}[{axes}];"))

    def add_output(self):
        return self.add_stage() if self.depth else super().add_output()


def random_loops(random):
    return LoopMaker(random).make()
