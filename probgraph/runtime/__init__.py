"""Rewrites, code generation and the Session."""

from probgraph.runtime.codegen import Compiled, compile_program
from probgraph.runtime.session import Session, evaluate

__all__ = ["Compiled", "Session", "compile_program", "evaluate"]
