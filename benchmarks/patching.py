"""Switch a stage of lsde off from outside, or watch for where that would change its output.

Many repairs are one expression inside a longer function. So a switch names expressions, and the
function is compiled again with others in their place. Its code is swapped, which reaches every
caller, however that imported it.
"""

import ast
import dataclasses
import inspect
import pkgutil
from collections import defaultdict
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from scipy import sparse


class Edit(NamedTuple):
    function: str  # as "graph.edges:Graph.pruned"
    old: str | None  # an expression, wherever the function has it; None for all that it returns
    new: str


def returning(function, new):
    return Edit(function, None, new)


@contextmanager
def switched_off(edits):
    def replaced(_, node, new):
        return new

    with _edited([(None, edit) for edit in edits], replaced, keeping_bodies=False):
        yield


@contextmanager
def watching(switches):
    """Yields the set of those whose edits would have given another value. The fit is unchanged."""
    reached, trying = set(), []

    def watch(name, alternative, value):
        if name not in reached and not trying:
            trying.append(name)  # what the alternative reaches in its turn does not count
            alike = False
            with suppress(Exception):  # to raise is to differ
                alike = same(value, alternative())
            if not alike:
                reached.add(name)
            trying.clear()
        return value

    def watched(name, node, new):
        call = _parsed(f"_watch({name!r}, lambda: {ast.unparse(new)})")
        call.args.append(node)
        return call

    edits = [(name, edit) for name, switch in switches.items() for edit in switch.edits]
    with _edited(edits, watched, keeping_bodies=True, _watch=watch):
        yield reached


def same(a, b):
    if a is b:
        return True
    if sparse.issparse(a):
        return a.shape == b.shape and not (a != b).nnz
    if dataclasses.is_dataclass(a):
        return all(same(getattr(a, f.name), getattr(b, f.name)) for f in dataclasses.fields(a))
    if isinstance(a, tuple | list):
        return len(a) == len(b) and all(map(same, a, b))
    return np.array_equal(a, b)


@contextmanager
def _edited(edits, rewrite, keeping_bodies, **helpers):
    by_function = defaultdict(list)
    for name, edit in edits:
        by_function[function_at(edit.function)].append((name, edit))
    with ExitStack() as undo:
        for function, own in by_function.items():
            code = _recompiled(function, own, rewrite, keeping_bodies)
            undo.enter_context(patch.dict(function.__globals__, helpers))
            undo.callback(setattr, function, "__code__", function.__code__)
            function.__code__ = code
        yield


def function_at(path):
    try:
        found = pkgutil.resolve_name(f"lsde.{path}")
    except (ImportError, AttributeError) as error:
        raise LookupError(f"lsde has no {path}") from error
    if isinstance(found, property | cached_property):
        found = found.fget if isinstance(found, property) else found.func
    return inspect.unwrap(getattr(found, "__func__", found))


def _recompiled(function, edits, rewrite, keeping_bodies):
    # The condition lets a method keep its indentation.
    source = inspect.getsource(function)
    definition = ast.parse(f"if 1:\n{source}" if source[0] == " " else source)
    definition = next(n for n in ast.walk(definition) if isinstance(n, ast.FunctionDef))
    ast.increment_lineno(definition, function.__code__.co_firstlineno - 1 - (source[0] == " "))
    definition.decorator_list, changes = [], defaultdict(list)
    for name, edit in edits:
        new = _parsed(edit.new)
        if unknown := _names_in(new) - _names_in(definition) - _known_to(function):
            raise LookupError(f"{edit.function} has no {', '.join(unknown)}")
        if edit.old is None and not keeping_bodies:
            definition.body = [ast.Return(new)]
            continue
        if edit.old is None:  # its arguments may be rebound before it returns
            definition.body.insert(0, ast.Assign([ast.Name("_instead", ast.Store())], new))
            new = _parsed("_instead")
        for node in _targets(definition, edit):
            changes[node].append((name, new))

    class Rewriter(ast.NodeTransformer):
        def visit(self, node):
            rewritten = self.generic_visit(node)
            for name, new in changes.get(node, ()):
                rewritten = rewrite(name, rewritten, new)
            return rewritten

    module = ast.fix_missing_locations(ast.Module([Rewriter().visit(definition)], []))
    compiled = compile(module, function.__code__.co_filename, "exec")
    return next(constant for constant in compiled.co_consts if inspect.iscode(constant))


def _targets(definition, edit):
    if edit.old is None:
        inner = [n for n in ast.walk(definition) if isinstance(n, ast.FunctionDef)][1:]
        theirs = {node for function in inner for node in ast.walk(function)}
        return [n.value for n in ast.walk(definition) if type(n) is ast.Return and n not in theirs]
    wanted = ast.dump(_parsed(edit.old))
    if not (found := [node for node in ast.walk(definition) if ast.dump(node) == wanted]):
        raise LookupError(f"{edit.function} has no {edit.old}")
    return found


def _parsed(expression):
    return ast.parse(expression, mode="eval").body


def _names_in(tree):
    nodes = (node for node in ast.walk(tree) if isinstance(node, ast.Name | ast.arg))
    return {node.id if isinstance(node, ast.Name) else node.arg for node in nodes}


def _known_to(function):
    return {*function.__globals__, *function.__builtins__}
