"""What the models of an experiment say of themselves, such as the size and the gaps of a table."""

from mcengine.engine.models.base import ModelSummary
from mcengine.grid.experiment import Experiment
from mcengine.reports.page.sections import PageTable


def _portraits(experiment: Experiment) -> list[ModelSummary]:
    models = {product.model.stored_name: product.model for product in experiment.cells.products}
    return [model.summary for model in models.values()]


def notes(experiment: Experiment) -> list[str]:
    return list(dict.fromkeys(note for each in _portraits(experiment) for note in each.notes))


def tables(experiment: Experiment) -> list[PageTable]:
    """The first of each model is open."""
    return [
        PageTable(
            listing.title,
            list(listing.columns),
            list(map(list, listing.rows)),
            listing.total,
            listing.remark,
            opened=number == 0,
        )
        for each in _portraits(experiment)
        for number, listing in enumerate(each.listings)
    ]
