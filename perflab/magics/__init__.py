"""The `%perflab` and `%%perflab` magics. Loading them imports nothing that measures or draws."""

from typing import Any

from IPython.core import completer
from IPython.core.magic import Magics, line_cell_magic, magics_class, needs_local_scope, no_var_expand

from perflab.core.interrupts import InterruptGuard
from perflab.core.settings import own_settings

# From IPython 8.6 on, a matcher can keep the others' completions out. Before, only those for magics could.
_HAS_MATCHERS = hasattr(completer, "context_matcher")


@magics_class
class PerflabMagics(Magics):
    @no_var_expand
    @needs_local_scope
    @line_cell_magic
    def perflab(self, line: str, cell: str | None = None, local_ns: dict[str, Any] | None = None) -> Any:
        """Profile code, race models and keep the results. `%perflab` alone lists the commands."""
        __tracebackhide__ = True
        try:
            with InterruptGuard(), own_settings():
                from perflab.core.awaiting import drive
                from perflab.magics.dispatch import dispatch

                return drive(dispatch(self.shell, line, cell, local_ns))
        except BaseException as error:
            _leave_out_our_frames(error)
            raise

    async def awaited(self, line: str, cell: str | None, local_ns: dict[str, Any]) -> Any:
        """What a magic is rewritten to when its code awaits, so that it runs on the kernel's own loop."""
        __tracebackhide__ = True
        try:
            with own_settings():
                from perflab.magics.dispatch import dispatch
                from perflab.magics.recording import awaiting_call, show_as_typed

                as_ipython_has_it = (
                    f"line_magic('perflab', {line!r})" if cell is None else f"cell_magic('perflab', {line!r}, ...)"
                )
                show_as_typed(awaiting_call(line, cell), f"get_ipython().run_{as_ipython_has_it}")
                return await dispatch(self.shell, line, cell, local_ns)
        except BaseException as error:
            _leave_out_our_frames(error)
            raise

    def record(self, line: str, cell: str) -> None:
        """What the first line of `%%perflab profile` is rewritten to, so that IPython runs the rest itself."""
        with InterruptGuard(), own_settings():
            from perflab.magics.recording import record_this_cell

            record_this_cell(self.shell, line, cell)

    def rewrite(self, lines: list[str]) -> list[str]:
        if not any("_magic('perflab'" in line for line in lines):
            return lines
        with InterruptGuard(), own_settings():
            from perflab.magics.recording import rewrite

            return rewrite(self.shell, lines)

    if _HAS_MATCHERS:

        @completer.context_matcher(identifier="perflab", priority=100)  # type: ignore[untyped-decorator]
        def matcher(self, context: Any) -> Any:
            if "%perflab " not in context.text_until_cursor:
                return {"completions": []}
            with own_settings():
                from perflab.magics.completion import matcher_result

                return matcher_result(context.text_until_cursor)

    def argument_matcher(self, whole_line: str) -> list[str]:
        shell: Any = self.shell
        if "%perflab " not in (line := shell.Completer.text_until_cursor):
            return []
        with own_settings():
            from perflab.magics.completion import word_completions

            return word_completions(line, shell.Completer.splitter.split_line(line))


def _leave_out_our_frames(error: BaseException) -> None:
    """Those between the magic and the user's code. A fault of perflab's own keeps its whole traceback."""
    first = entry = error.__traceback__
    while first and entry and entry.tb_next:
        if entry.tb_frame.f_globals.get(
            "__name__"
        ) == "perflab.profiling.launch" and entry.tb_frame.f_code.co_name.startswith("launch"):
            first.tb_next = entry.tb_next
            return
        entry = entry.tb_next


def install(shell: Any) -> None:
    uninstall(shell)
    magics = PerflabMagics(shell)
    shell.register_magics(magics)
    shell.input_transformers_post.append(magics.rewrite)
    if _HAS_MATCHERS:
        shell.Completer.custom_matchers.append(magics.matcher)
    else:
        shell.Completer.magic_arg_matchers.append(magics.argument_matcher)


def uninstall(shell: Any) -> None:
    magics = shell.magics_manager.registry.pop(PerflabMagics.__name__, None)
    if magics is not None:
        shell.input_transformers_post.remove(magics.rewrite)
        if _HAS_MATCHERS:
            shell.Completer.custom_matchers.remove(magics.matcher)
        else:
            shell.Completer.magic_arg_matchers.remove(magics.argument_matcher)
        for table in shell.magics_manager.magics.values():
            table.pop("perflab", None)
