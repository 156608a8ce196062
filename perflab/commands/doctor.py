from perflab.commands.shared.keeping import keep
from perflab.commands.shared.options import Name
from perflab.commands.syntax.definition import command
from perflab.core.progress import Progress
from perflab.core.result import Result


@command("%perflab doctor")
def doctor(*, name: Name = None) -> Result:
    """Measure what in this machine and environment would slow a conversion or spoil a timing."""
    from perflab.experiments.doctor.examination import examine

    with Progress("doctor") as progress:
        result = examine(progress)
    return keep(result, name)
