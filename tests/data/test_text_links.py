"""Links to pictures, in texts and beside them, are no files."""

import made

from outsample.cache import Cache
from outsample.data.load import load

TEXTS, LABELS = made.questions()
LINKS = [f"https://pictures.invalid/{row}.jpg" for row in range(len(TEXTS))]


def written(**columns):
    samples = load({**columns, "label": LABELS}, {}, Cache())
    return list(samples.inputs.read(samples.everything))


def test_a_text_may_end_in_a_link():
    posts = [f"{text} {link}" for text, link in zip(TEXTS, LINKS, strict=True)]
    assert written(text=posts) == written(post=posts) == posts


def test_a_column_of_links_does_not_displace_the_text():
    assert written(text=TEXTS, thumbnail=LINKS) == TEXTS
