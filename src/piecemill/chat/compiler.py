"""Jinja's code generator, with direct paths for plain data, and with the limits built in.

The sandbox spends most of its time in asking whether `message.role` is safe. For an exact `dict`
it always is, so the code reads the key in place, and leaves every other case to the sandbox. The
names that the code calls are those of `Sandbox.helpers`.
"""

from __future__ import annotations

from typing import Any

from jinja2 import nodes
from jinja2.compiler import CodeGenerator, Frame
from jinja2.exceptions import SecurityError

# No template can spell this as the name of a variable.
BUDGET = ".budget"
_TICK = "if clock() > budget.deadline: budget.check()"
_LOOP_FIELDS = {"index", "index0", "first", "last", "length", "revindex", "revindex0"}
_QUICK_FILTERS = {"length", "default", "trim", "without marks"}
_TYPE_TESTS = {
    "string": "isinstance({}, str)",
    "defined": "(not isinstance({}, Undefined))",
    "undefined": "isinstance({}, Undefined)",
    "none": "({} is None)",
}


def check_attribute_name(name: object) -> None:
    """As in transformers, a namespace holds nothing that could pass for Python's internals."""
    if isinstance(name, str) and name.startswith("_"):
        raise SecurityError(f"a namespace cannot hold {name!r}, which starts with an underscore")


class Compiler(CodeGenerator):
    """Each method writes code that means what Jinja's would."""

    def visit_Template(self, node: nodes.Template, frame: Frame | None = None) -> None:
        self._namespaces = {reference.name for reference in node.find_all(nodes.NSRef)}
        super().visit_Template(node, frame)

    def write_commons(self) -> None:
        super().write_commons()
        self.writeline(f"budget = context.parent[{BUDGET!r}]")

    def blockvisit(self, nodes: Any, frame: Frame) -> None:
        # Only a loop or a call can repeat, and the body of each starts a frame that is not soft.
        if not frame.soft_frame:
            self.writeline(_TICK)
        super().blockvisit(nodes, frame)

    def visit_For(self, node: nodes.For, frame: Frame) -> None:
        if node.test:
            # Items that fail the test never reach the body.
            in_time = nodes.InternalName.__new__(nodes.InternalName)
            nodes.Node.__init__(in_time, "(clock() <= budget.deadline or not budget.check())")
            node.test = nodes.And(in_time, node.test, lineno=node.lineno)
        super().visit_For(node, frame)

    def _around(self, form: str, frame: Frame, *children: nodes.Node) -> None:
        """Write `form`, with the code of a child for each `{}`."""
        first, *rest = form.split("{}", len(children))
        self.write(first)
        for child, after in zip(children, rest, strict=True):
            self.visit(child, frame)
            self.write(after)

    def visit_Getattr(self, node: nodes.Getattr, frame: Frame) -> None:
        held, key, name = self.temporary_identifier(), repr(node.attr), node.attr
        owner = node.node.name if isinstance(node.node, nodes.Name) else None
        if owner == "loop" and name in _LOOP_FIELDS:
            direct = f"{held}.{name} if type({held} := {{}}) is LoopContext"
        elif owner in self._namespaces:
            values = f"{held}._values"
            direct = f"{values}[{key}] if type({held} := {{}}) is Namespace and {key} in {values}"
        elif not hasattr(dict, name):
            direct = f"{held}[{key}] if type({held} := {{}}) is dict and {key} in {held}"
        else:
            self._around(f"environment.getattr({{}}, {key})", frame, node.node)
            return
        self._around(f"({direct} else environment.getattr({held}, {key}))", frame, node.node)

    def visit_Getitem(self, node: nodes.Getitem, frame: Frame) -> None:
        if isinstance(node.node, nodes.Name) and isinstance(node.arg, nodes.Name):
            # `messages[i]`. Reading a name twice does no harm.
            test = "type({}) is list and type({}) is int and 0 <= {} < len({})"
            items, index = (frame.symbols.ref(name.name) for name in (node.node, node.arg))
            self.write(f"({items}[{index}] if {test.format(items, index, index, items)} else ")
            super().visit_Getitem(node, frame)
            self.write(")")
            return
        if not (isinstance(node.arg, nodes.Const) and str(node.arg.value).isidentifier()):
            super().visit_Getitem(node, frame)
            return
        held, key = self.temporary_identifier(), repr(node.arg.value)
        direct = f"{held}[{key}] if type({held} := {{}}) is dict and {key} in {held}"
        self._around(f"({direct} else environment.getitem({held}, {key}))", frame, node.node)

    def visit_NSRef(self, node: nodes.NSRef, frame: Frame) -> None:
        check_attribute_name(node.attr)
        held, reference = self.temporary_identifier(), frame.symbols.ref(node.name)
        values = f"{held}._values if type({held} := {reference}) is Namespace else None"
        self.writeline(f"({values})[{node.attr!r}]")

    def visit_Call(self, node: nodes.Call, frame: Frame, forward_caller: bool = False) -> None:
        callee = node.node
        is_simple = not (node.kwargs or node.dyn_args or node.dyn_kwargs or forward_caller)
        if is_simple and isinstance(callee, nodes.Getattr):
            self._around(
                f"budget.checked(call_method(context, {{}}, {callee.attr!r}", frame, callee.node
            )
        else:
            self._around("(call(context, {}", frame, callee)
        self.signature(node, frame, {"caller": "caller"} if forward_caller else None)
        self.write("))")

    def visit_Test(self, node: nodes.Test, frame: Frame) -> None:
        is_bare = not (node.args or node.kwargs or node.dyn_args or node.dyn_kwargs)
        if is_bare and node.name in _TYPE_TESTS:
            self._around(_TYPE_TESTS[node.name], frame, node.node)
        else:
            super().visit_Test(node, frame)

    def visit_Add(self, node: nodes.BinExpr, frame: Frame) -> None:
        left, right = (
            type(getattr(side, "value", None)) in (str, int) for side in (node.left, node.right)
        )
        # Python takes only so many nested brackets, and the direct path has two for each sum.
        if left == right or sum(1 for _ in node.find_all(nodes.Add)) > 20:
            self._around("add({}, {})", frame, node.left, node.right)
            return
        # Adding a constant cannot double anything.
        constant, other = (node.left, node.right) if left else (node.right, node.left)
        value, held = constant.as_const(), self.temporary_identifier()
        sides = (repr(value), held) if left else (held, repr(value))
        kind = "str" if isinstance(value, str) else "int"
        self.write(f"({' + '.join(sides)} if type({held} := ")
        self.visit(other, frame)
        self.write(f") is {kind} else add({', '.join(sides)}))")

    def visit_Concat(self, node: nodes.Concat, frame: Frame) -> None:
        if frame.eval_ctx.volatile or frame.eval_ctx.autoescape:
            self.write("bounded(")
            super().visit_Concat(node, frame)
            self.write(")")
        else:
            self._around(f"concat(({'text({}), ' * len(node.nodes)}))", frame, *node.nodes)

    def visit_List(self, node: nodes.List, frame: Frame) -> None:
        self._bounded(super().visit_List, node, node.items, frame)

    def visit_Tuple(self, node: nodes.Tuple, frame: Frame) -> None:
        self._bounded(super().visit_Tuple, node, node.items if node.ctx == "load" else [], frame)

    def visit_Dict(self, node: nodes.Dict, frame: Frame) -> None:
        self._bounded(super().visit_Dict, node, [pair.value for pair in node.items], frame)

    def _bounded(self, visit: Any, node: nodes.Node, items: list[Any], frame: Frame) -> None:
        """`[x, x]`, forty times over, takes little memory and for ever to compare."""
        may_double = sum(not isinstance(item, nodes.Const) for item in items) > 1
        self.write("bounded(" * may_double)
        visit(node, frame)
        self.write(")" * may_double)

    def visit_Filter(self, node: nodes.Filter, frame: Frame) -> None:
        is_slow = node.name not in _QUICK_FILTERS
        self.write("budget.checked(" * is_slow)
        super().visit_Filter(node, frame)
        self.write(")" * is_slow)

    def _output_child_to_const(self, node: nodes.Expr, frame: Frame, finalize: Any) -> str:
        # What is worked out while compiling has no budget.
        if not isinstance(node, nodes.Const | nodes.TemplateData):
            raise nodes.Impossible
        return super()._output_child_to_const(node, frame, finalize)

    def _output_child_pre(self, node: nodes.Expr, frame: Frame, finalize: Any) -> None:
        if frame.eval_ctx.volatile or frame.eval_ctx.autoescape:
            super()._output_child_pre(node, frame, finalize)
        else:
            self.write("(written if type(written := ")

    def _output_child_post(self, node: nodes.Expr, frame: Frame, finalize: Any) -> None:
        if frame.eval_ctx.volatile or frame.eval_ctx.autoescape:
            super()._output_child_post(node, frame, finalize)
        else:
            self.write(") is str else text(written))")
