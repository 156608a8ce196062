from perflab.commands.definition import command
from perflab.commands.keeping import keep
from perflab.commands.options import Name
from perflab.core.progress import Progress
from perflab.core.result import Result


@command("%perflab doctor")
def doctor(*, name: Name = None) -> Result:
    """Measure what in this machine and environment would slow a conversion or spoil a timing."""
    from perflab.experiments.doctor.examination import examine

    with Progress("doctor") as progress:
        result = examine(progress)
    return keep(result, name)
