"""Recording where Python code spends its time. Nothing heavy is imported before a recording ends."""
