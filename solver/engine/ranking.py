"""The best choice of each class of plans, best first, without searching the whole space again for each."""

import itertools
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from tilesat.solver.engine.boxes import Boxes, Times
from tilesat.solver.engine.minima import MinimaSearch, Work
from tilesat.solver.engine.optimize import Optimum, decide, narrow_boxes
from tilesat.solver.engine.space import Space

# Classes are sought under a cutoff. It starts this fraction above the least objective, and grows by a factor.
FIRST_MARGIN = 0.004
MARGIN_GROWTH = 3
BATCH_CLASSES = 48


def best_of_each_class(
    space: Space, bounding_order: Sequence[str], class_fields: Collection[str], least: int
) -> Iterator[Optimum]:
    """A class is a choice of `class_fields`. Ties keep the space's order. None goes under `least`."""
    search, bounded = MinimaSearch(space, bounding_order, Work()), {*bounding_order, *class_fields}
    for objective, classes in _tied_classes(search, class_fields, least):
        while len(classes) > 0:
            narrowed = narrow_boxes(search.program, classes, search.order, objective)
            optimum = decide(space, narrowed, bounded, only_these_boxes=True)
            if optimum is None:
                break
            yield optimum
            taken = [space.candidates[name].index(optimum.choice[name]) for name in classes.fields]
            classes = classes[(classes.indices != np.reshape(taken, (-1, 1))).any(axis=0)]


def _tied_classes(
    search: MinimaSearch, class_fields: Collection[str], least: int
) -> Iterator[tuple[int, Boxes]]:
    """Each objective that is some class's least, in rising order, with those classes."""
    fields = [name for name in search.order if name in class_fields]
    reached = 0.0
    for step in itertools.count():
        cutoff = least * (1 + FIRST_MARGIN * MARGIN_GROWTH**step) + 1
        classes, is_all = search.boxes_below(fields, cutoff)
        classes = classes[np.argsort(classes.bounds, kind="stable")]
        minima: Times = np.full(len(classes), np.inf)
        for start in range(0, len(classes), BATCH_CLASSES):
            batch = slice(start, start + BATCH_CLASSES)
            minima[batch] = search.minima(Boxes.of(classes.fields, classes.indices[:, batch]), cutoff)
            # No class that is still unsolved goes under this.
            settled = classes.bounds[batch.stop] if batch.stop < len(classes) else cutoff
            for objective in np.unique(minima[(reached <= minima) & (minima < settled)]):
                yield int(objective), classes[minima == objective]
            reached = max(reached, settled)
        if is_all and not np.any(np.isfinite(minima) & (minima >= cutoff)):
            return
