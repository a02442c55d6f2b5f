"""Inputs cut into parts that can be deleted and drawn: all that an explanation needs to know of their kind."""

from outsample.data.parts.base import Parts
from outsample.data.parts.images import Patches
from outsample.data.parts.sounds import Stretches
from outsample.data.parts.tables import Cells
from outsample.data.parts.texts import Phrases

BY_KIND: dict[str, type[Parts]] = {"image": Patches, "table": Cells, "text": Phrases, "audio": Stretches}
