"""The options by which users say what they know beside the inputs and the labels."""

from typing import Annotated, Any

from outsample.verbs.options import Help, Names

Hierarchy = Annotated[
    Any, Help("The column of each class's parent, or a file of subject, relation, object.", "Knowledge", "COLUMN|FILE")
]
Concepts = Annotated[
    Names, Help("Columns to look for in the layers and in the predictions.", "Knowledge", "A,B", list[str])
]
Rules = Annotated[
    Any, Help("Rules for the answers, one on each line, such as: habitat = sea -> not camel", "Knowledge", "FILE")
]
Paired = Annotated[Names, Help("A second input for each row, such as a caption.", "Knowledge", "COLUMN")]
PairedModel = Annotated[Any, Help("The model that embeds --paired, or else the classes' names.", "Knowledge", "M")]
TextModel = Annotated[
    Any, Help("A text model, to enrich few examples with their classes' names; or none.", "Knowledge", "M")
]
Descriptions = Annotated[
    Any, Help("A table of class and description, to use in place of the names.", "Knowledge", "FILE")
]
