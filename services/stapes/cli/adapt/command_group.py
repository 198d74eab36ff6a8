"""Registers the subcommands of `stapes adapt`."""

from typer import Typer

from stapes.cli.adapt import align, finetune, lm, speaker

app = Typer(help="Adapt Stapes to a speaker or a site.", no_args_is_help=True)
app.command("speaker")(speaker.run_adaptation)
app.command("align")(align.run_alignment)
app.command("finetune")(finetune.run_finetuning)
app.command("lm")(lm.build_language_model)
