import typer

from natjax import cli
from natjax.reports import decoding, device, recipes, results, scale, training

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
for command in (
    decoding.bench,
    device.device,
    recipes.recipes,
    results.results,
    scale.scale,
    training.train_speed,
):
    app.command()(command)
cli.main(app)
