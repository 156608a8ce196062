from perflab.commands.shared.keeping import keep
from perflab.commands.shared.options import Name
from perflab.commands.syntax.definition import command
from perflab.core.result import Result


@command("%perflab doctor")
def doctor(*, name: Name = None) -> Result:
    """Measure what in this machine and environment would slow a conversion or spoil a timing."""
    from perflab.commands.doctor.examination import examine
    from perflab.runner.context import open_workshop

    with open_workshop("doctor", timeout=120) as shop:
        result = examine(shop)
    return keep(result, name)
