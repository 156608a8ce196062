from perflab.commands.shared.defining import command
from perflab.commands.shared.options import Name
from perflab.core.kinds import Diff, Kind
from perflab.core.result import Result


@command(
    "%perflab doctor", kind=Kind(view=".view:doctor_view", diff=Diff(keys=("check",), figures=("status", "detail")))
)
def doctor(*, name: Name = None) -> Result:
    """Measure what in this machine and environment would slow a conversion or spoil a timing."""
    from perflab.commands.doctor.examination import examine
    from perflab.runner.context import open_context

    with open_context("doctor", timeout=120, warn_of_builds=False) as context:
        return examine(context)
