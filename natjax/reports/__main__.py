import typer

from natjax import cli
from natjax.reports import decoding, device, recipes, scale

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
for command in (decoding.bench, device.device, recipes.recipes, scale.scale):
    app.command()(command)
cli.main(app)
