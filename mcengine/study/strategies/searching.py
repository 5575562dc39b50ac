"""`find` as a strategy: the searches of all its boxes, side by side."""

from collections.abc import Iterator

from mcengine.errors import UsageError
from mcengine.grid.answers import Answer
from mcengine.grid.inputs import Inputs
from mcengine.grid.questions import Question
from mcengine.messages import shown
from mcengine.study.strategies.probes import Probe, Prober, experiments_of
from mcengine.study.strategies.rounds import Round, Stored
from mcengine.study.strategies.threshold import find_threshold
from mcengine.study.strategies.worst import find_worst


def search(question: Question, stored: Stored, inputs: Inputs, memory: float) -> Iterator[Round]:
    find = find_worst if question.kind == "worst" else find_threshold
    searches = {
        i: find(Prober(question, box, stored, inputs, memory))
        for i, box in enumerate(question.boxes)
    }
    asked: dict[Probe, int] = {}
    answers: dict[int, Answer] = {}
    while searches:
        for index, running in list(searches.items()):
            try:
                request = next(running)
            except StopIteration as ended:
                answers[index] = ended.value
                del searches[index]
            else:
                asked |= {probe: max(n, asked.get(probe, 0)) for probe, n in request.items()}
        if not asked:
            name = shown(question.template.name)
            raise UsageError(
                f"experiment {name}: find has nothing to search. {answers[0].sentence}"
            )
        experiments = [each for _, each in experiments_of(question.template, asked)]
        found = [answers[index] for index in sorted(answers)]
        yield Round(experiments, [x.cell_repetitions for x in experiments], found, bool(searches))
