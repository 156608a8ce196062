"""Commands that take either samples or, for a language model, prompts."""

from perflab.commands.syntax.definition import current_call, refuse_unused

_WITH_PROMPTS = ("new_tokens", "tokenizer", "prompt_length")
_WITHOUT = ("inputs", "shapes", "samples", "concurrency", "rate", "goal", "static", "sync")


def refuse_mixed_data(prompts: object) -> None:
    call = current_call.get()
    assert call is not None
    names, when = (_WITH_PROMPTS, "without --prompts") if prompts is None else (_WITHOUT, "with --prompts")
    refuse_unused(when, *(option.name for option in call.command.options if option.name in names))
