"""The three ways in which an expression can fail."""


class CelError(Exception):
    pass


class CompileError(CelError):
    """The expression is malformed or ill-typed. Lines and columns count from 1."""

    def __init__(self, reason: str, source: str, offset: int) -> None:
        self.reason, self.offset = reason, offset
        self.line = source.count("\n", 0, offset) + 1
        self.column = offset - source.rfind("\n", 0, offset)
        super().__init__(f"line {self.line}, column {self.column}: {reason}")


class EvalError(CelError):
    """The expression has no value for this input. `&&`, `||`, `all` and `exists` may absorb it."""


class CostError(CelError):
    """Evaluation was stopped because it cost too much. Nothing absorbs it."""
