"""Jinja's code generator, with direct paths for plain data, and with the limits built in.

The sandbox spends most of its time in asking whether `message.role` is safe. For an exact `dict`
it always is, so the code reads the key in place, and leaves every other case to the sandbox. The
names that the code calls are those of `Sandbox.helpers`.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from jinja2 import nodes
from jinja2.compiler import CodeGenerator, Frame, operators
from jinja2.exceptions import SecurityError

# No template can spell this as the name of a variable.
BUDGET = ".budget"
_TICK = "clock() > budget.deadline and budget.check()"
# Stock templates have fewer quick steps than this. Further ones watch the clock, like slow ones.
_UNTIMED_STEPS = 200
# The longest text, and the most terms, that a quick step takes.
_SHORT, _TERMS = 16_384, 16
_LOOP_FIELDS = {"index", "index0", "first", "last", "length", "revindex", "revindex0"}
_IDLE_FILTERS = {"length", "count", "default"}
_IDLE_TESTS = {"iterable", "sequence", "number", "boolean", "true", "false"}
_TYPE_TESTS = {
    "string": "isinstance({}, str)",
    "mapping": "isinstance({}, MAPPINGS)",
    "defined": "(not isinstance({}, Undefined))",
    "undefined": "isinstance({}, Undefined)",
    "none": "({} is None)",
}
_DIRECT_METHODS = {
    **dict.fromkeys(("get", "items", "keys", "values"), "dict"),
    **dict.fromkeys(("startswith", "endswith", "strip", "lstrip", "rstrip"), "str"),
}


def check_attribute_name(name: object) -> None:
    """As in transformers, a namespace holds nothing that could pass for Python's internals."""
    if isinstance(name, str) and name.startswith("_"):
        raise SecurityError(f"a namespace cannot hold {name!r}, which starts with an underscore")


def _only_tested(tree: nodes.Template) -> set[int]:
    """The `id` of each expression that is only asked about, so that any undefined value will do."""
    found: list[Any] = [node.test for node in tree.find_all(nodes.If)]
    found += [node.test for node in tree.find_all(nodes.CondExpr)]
    found += [node.node for node in tree.find_all(nodes.Test) if node.name in _TYPE_TESTS]
    for node in found:
        if isinstance(node, nodes.Not | nodes.And | nodes.Or):
            found += node.iter_child_nodes()
        elif isinstance(node, nodes.Compare) and all(o.op in ("eq", "ne") for o in node.ops):
            found.append(node.expr)
    return set(map(id, found))


def _is_constant(node: nodes.Node, kind: type) -> bool:
    return isinstance(node, nodes.Const) and type(node.value) is kind


class Compiler(CodeGenerator):
    """Each method writes code that means what Jinja's would."""

    def visit_Template(self, node: nodes.Template, frame: Frame | None = None) -> None:
        self._namespaces = {reference.name for reference in node.find_all(nodes.NSRef)}
        self._macros = {macro.name for macro in node.find_all(nodes.Macro)}
        self._tested, self._quick_steps = _only_tested(node), 0
        super().visit_Template(node, frame)

    def write_commons(self) -> None:
        super().write_commons()
        self.writeline(f"budget = context.parent[{BUDGET!r}]")
        # A block may get a context of its own.
        if not self.blocks:
            self.writeline("resolve = context.parent.__getitem__")

    def writeline(self, x: str, node: nodes.Node | None = None, extra: int = 0) -> None:
        # These are for functions that take the context, and a template has none.
        if x != "_loop_vars = {}":
            super().writeline(x, node, extra)

    def pop_assign_tracking(self, frame: Frame) -> None:
        if frame.loop_frame:
            self._assign_stack.pop()
        else:
            super().pop_assign_tracking(frame)

    def blockvisit(self, nodes: Any, frame: Frame) -> None:
        # Only a loop or a call can repeat, and the body of each starts a frame that is not soft.
        if not frame.soft_frame:
            self.writeline(_TICK)
        super().blockvisit(nodes, frame)

    def visit_For(self, node: nodes.For, frame: Frame) -> None:
        if node.test:
            # Items that fail the test never reach the body.
            in_time = nodes.InternalName.__new__(nodes.InternalName)
            nodes.Node.__init__(in_time, f"(not ({_TICK}))")
            node.test = nodes.And(in_time, node.test, lineno=node.lineno)
        super().visit_For(node, frame)

    @contextmanager
    def _step(self, is_quick: bool = False) -> Iterator[None]:
        """Round code that makes a value. That gets a name, since `Budget` sees no other."""
        self._quick_steps += is_quick
        self.write(f"({self.temporary_identifier()} := ")
        yield
        self.write(")" if is_quick and self._quick_steps <= _UNTIMED_STEPS else f", {_TICK})[0]")

    def _around(self, form: str, frame: Frame, *children: nodes.Node) -> None:
        """Write `form`, with the code of a child for each `{}`."""
        first, *rest = form.split("{}", len(children))
        self.write(first)
        for child, after in zip(children, rest, strict=True):
            self.visit(child, frame)
            self.write(after)

    def _read_key(self, node: Any, name: str, otherwise: str, frame: Frame) -> None:
        held, key = self.temporary_identifier(), repr(name)
        if id(node) in self._tested and not hasattr(dict, name):
            direct = f"{held}.get({key}, UNDEFINED) if type({held} := {{}}) is dict"
        else:
            direct = f"{held}[{key}] if type({held} := {{}}) is dict and {key} in {held}"
        self._around(f"({direct} else environment.{otherwise}({held}, {key}))", frame, node.node)

    def visit_Getattr(self, node: nodes.Getattr, frame: Frame) -> None:
        held, key, name = self.temporary_identifier(), repr(node.attr), node.attr
        owner = node.node.name if isinstance(node.node, nodes.Name) else None
        if owner == "loop" and name in _LOOP_FIELDS:
            direct = f"{held}.{name} if type({held} := {{}}) is LoopContext"
        elif owner in self._namespaces:
            values = f"{held}._values"
            direct = f"{values}[{key}] if type({held} := {{}}) is Namespace and {key} in {values}"
        elif not hasattr(dict, name):
            self._read_key(node, name, "getattr", frame)
            return
        else:
            self._around(f"environment.getattr({{}}, {key})", frame, node.node)
            return
        self._around(f"({direct} else environment.getattr({held}, {key}))", frame, node.node)

    def visit_Getitem(self, node: nodes.Getitem, frame: Frame) -> None:
        if isinstance(node.arg, nodes.Slice):
            with self._step():
                super().visit_Getitem(node, frame)
        elif isinstance(node.arg, nodes.Const) and _is_word(node.arg.value):
            self._read_key(node, node.arg.value, "getitem", frame)
        else:
            items, index = self.temporary_identifier(), self.temporary_identifier()
            test = f"(type({items} := {{}}) is list) & (type({index} := {{}}) is int)"
            direct = f"{items}[{index}] if {test} and 0 <= {index} < len({items})"
            form = f"({direct} else environment.getitem({items}, {index}))"
            self._around(form, frame, node.node, node.arg)

    def visit_NSRef(self, node: nodes.NSRef, frame: Frame) -> None:
        check_attribute_name(node.attr)
        held, reference = self.temporary_identifier(), frame.symbols.ref(node.name)
        values = f"{held}._values if type({held} := {reference}) is Namespace else None"
        self.writeline(f"({values})[{node.attr!r}]")

    def visit_Call(self, node: nodes.Call, frame: Frame, forward_caller: bool = False) -> None:
        callee = node.node
        is_simple = not (node.kwargs or node.dyn_args or node.dyn_kwargs or forward_caller)
        if is_simple and isinstance(callee, nodes.Name) and callee.name in self._macros:
            self._call_macro(node, frame)
            return
        with self._step():
            if not (is_simple and isinstance(callee, nodes.Getattr)):
                self._around("call(context, {}", frame, callee)
            elif callee.attr in _DIRECT_METHODS and all(map(self._is_inert, node.args)):
                held, kind = self.temporary_identifier(), _DIRECT_METHODS[callee.attr]
                given = ", ".join(repr(argument.as_const()) for argument in node.args)
                self.write(f"{held}.{callee.attr}({given})")
                self._around(f" if type({held} := {{}}) is {kind} else ", frame, callee.node)
                self.write(f"call_method(context, {held}, {callee.attr!r}")
            else:
                self._around(f"call_method(context, {{}}, {callee.attr!r}", frame, callee.node)
            self.signature(node, frame, {"caller": "caller"} if forward_caller else None)
            self.write(")")

    def _call_macro(self, node: nodes.Call, frame: Frame) -> None:
        held, count = self.temporary_identifier(), len(node.args)
        is_direct = f"{held}.direct_count == {count} and not context.eval_ctx.autoescape"
        function = f"{held}._func if type({held} := {{}}) is Macro and {is_direct}"
        form = f"({function} else partial(call, context, {held}))({'{}, ' * count})"
        with self._step():
            self._around(form, frame, node.node, *node.args)

    def _is_inert(self, node: nodes.Expr) -> bool:
        sandbox: Any = self.environment
        return _is_constant(node, str) and sandbox.is_inert(node.as_const())

    def visit_Test(self, node: nodes.Test, frame: Frame) -> None:
        is_bare = not (node.args or node.kwargs or node.dyn_args or node.dyn_kwargs)
        if is_bare and node.name in _TYPE_TESTS:
            self._around(_TYPE_TESTS[node.name], frame, node.node)
        else:
            with nullcontext() if node.name in _IDLE_TESTS else self._step():
                super().visit_Test(node, frame)

    def visit_Compare(self, node: nodes.Compare, frame: Frame) -> None:
        first, *others = node.ops
        is_search = first.op in ("in", "notin")
        if not others and is_search and _is_constant(node.expr, str):
            held = self.temporary_identifier()
            test = f"{node.expr.as_const()!r} {operators[first.op]} {held}"
            form = f"({test} if type({held} := {{}}) is dict else ({test}, {_TICK})[0])"
            self._around(form, frame, first.expr)
            return
        # Comparing with a constant takes no longer than that is.
        is_idle = not others and isinstance(first.expr, nodes.Const)
        with nullcontext() if is_idle else self._step():
            super().visit_Compare(node, frame)

    def visit_Mul(self, node: nodes.BinExpr, frame: Frame) -> None:
        with self._step():
            super().visit_Mul(node, frame)

    def visit_Mod(self, node: nodes.BinExpr, frame: Frame) -> None:
        with self._step():
            super().visit_Mod(node, frame)

    def visit_Add(self, node: nodes.BinExpr, frame: Frame) -> None:
        terms = [node.left, node.right]
        if _is_constant(node.right, int):
            held, step = self.temporary_identifier(), node.right.as_const()
            direct = f"{held} + {step} if type({held} := {{}}) is int"
            self._around(f"({direct} else add({held}, {step}))", frame, node.left)
            return
        while isinstance(first := terms[0], nodes.Add) and len(terms) < _TERMS:
            terms[:1] = first.left, first.right
        self._join(terms, "add_all", frame)

    def visit_Concat(self, node: nodes.Concat, frame: Frame) -> None:
        if frame.eval_ctx.volatile or frame.eval_ctx.autoescape:
            with self._step():
                self.write("bounded(")
                super().visit_Concat(node, frame)
                self.write(")")
        else:
            self._join(node.nodes, "concat_all", frame)

    def _join(self, terms: list[nodes.Expr], otherwise: str, frame: Frame) -> None:
        """Short texts are joined in place, and all else by a helper."""
        unknown = {self.temporary_identifier(): t for t in terms if not _is_constant(t, str)}
        names = iter(unknown)
        codes = (repr(t.as_const()) if _is_constant(t, str) else next(names) for t in terms)
        row = f"({', '.join(codes)},)"
        with self._step(is_quick=True):
            if 0 < len(unknown) <= _TERMS:
                self.write(f"''.join({row}) if ")
                types = " & ".join(f"(type({name} := {{}}) is str)" for name in unknown)
                size = " + ".join(f"len({name})" for name in unknown)
                self._around(f"{types} and {size} < {_SHORT} else ", frame, *unknown.values())
                self.write(f"({otherwise}({row}), {_TICK})[0]")
            else:
                self._around(f"({otherwise}(({'{}, ' * len(terms)})), {_TICK})[0]", frame, *terms)

    def visit_List(self, node: nodes.List, frame: Frame) -> None:
        self._bounded(super().visit_List, node, node.items, frame)

    def visit_Tuple(self, node: nodes.Tuple, frame: Frame) -> None:
        self._bounded(super().visit_Tuple, node, node.items if node.ctx == "load" else [], frame)

    def visit_Dict(self, node: nodes.Dict, frame: Frame) -> None:
        self._bounded(super().visit_Dict, node, [pair.value for pair in node.items], frame)

    def _bounded(self, visit: Any, node: nodes.Node, items: list[Any], frame: Frame) -> None:
        """`[x, x]`, forty times over, takes little memory and for ever to compare."""
        unknown = sum(not isinstance(item, nodes.Const) for item in items)
        may_double = unknown > 1
        with self._step(is_quick=not may_double) if unknown else nullcontext():
            self.write("bounded(" * may_double)
            visit(node, frame)
            self.write(")" * may_double)

    def visit_Filter(self, node: nodes.Filter, frame: Frame) -> None:
        with nullcontext() if node.name in _IDLE_FILTERS else self._step():
            super().visit_Filter(node, frame)

    def _output_child_to_const(self, node: nodes.Expr, frame: Frame, finalize: Any) -> str:
        # What is worked out while compiling has no budget.
        if not isinstance(node, nodes.Const | nodes.TemplateData):
            raise nodes.Impossible
        return super()._output_child_to_const(node, frame, finalize)

    def _output_child_pre(self, node: nodes.Expr, frame: Frame, finalize: Any) -> None:
        if frame.eval_ctx.volatile or frame.eval_ctx.autoescape:
            self.write("(")
            super()._output_child_pre(node, frame, finalize)
            self.write("bounded(")
        else:
            self.write("(written if type(written := ")

    def _output_child_post(self, node: nodes.Expr, frame: Frame, finalize: Any) -> None:
        if frame.eval_ctx.volatile or frame.eval_ctx.autoescape:
            self.write(")")
            super()._output_child_post(node, frame, finalize)
            self.write(f", {_TICK})[0]")
        else:
            self.write(f") is str else (text(written), {_TICK})[0])")


def _is_word(value: object) -> bool:
    return isinstance(value, str) and value.isidentifier()
