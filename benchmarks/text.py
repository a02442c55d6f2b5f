"""Text networks: g on unseen intents, speed against sentence-transformers, and agreement with plain transformers.

    python benchmarks/text.py DATA_FOLDER [unseen] [speed] [agreement]

The folder holds `banking77/test.csv` (Casanueva et al., 2020). `speed` and `agreement` need sentence-transformers.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

import outsample
from outsample.cache import Cache
from outsample.engine.views import Engine
from outsample.verbs.setup import open_inputs

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
ENCODERS = ("distilbert/distilgpt2", "google-t5/t5-small")
CLASSIFIER = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


def unseen(file: Path) -> None:
    intents = sorted(set(pd.read_csv(file)["category"]))[::8]
    report = outsample.audit(file, MINILM, label="category", unseen=intents, only="unseen")
    print(f"g on {len(intents)} unseen intents: {report.metric('g').estimate}, expected about 0.83")


def runner(name: str, texts: list[str]) -> Callable[[str], dict[str, np.ndarray]]:
    """Every layer of a loaded model, at a precision, with nothing cached."""
    samples, (model,) = open_inputs({"data": pd.DataFrame({"text": texts}), "model": name}, Cache())
    model.attach(samples)

    def run(precision: str) -> dict[str, np.ndarray]:
        view, rows = Engine(Cache(), precision).view(model, samples), samples.everything
        found = {layer: view.embeddings(layer, rows) for layer in model.card.layers}
        return found | (view.outputs(rows) if model.card.head else {})

    return run


def timed(work: Callable[[], np.ndarray]) -> tuple[np.ndarray, float, float]:
    wall, processor = time.perf_counter(), time.process_time()
    return work(), time.perf_counter() - wall, time.process_time() - processor


def speed(file: Path) -> None:
    """Both models are loaded before the clock starts. All else is timed: tokenizing, and our tuning of the network."""
    from sentence_transformers import SentenceTransformer

    texts = list(pd.read_csv(file)["text"])
    theirs, ours = SentenceTransformer(MINILM, device="cpu"), runner(MINILM, texts)
    theirs.encode(texts[:64])
    expected, their_wall, their_processor = timed(lambda: theirs.encode(texts))
    print(f"sentence-transformers, last layer: {their_wall:.2f} s, {their_processor:.2f} s of CPU")
    for precision in ("bfloat16", "float32"):
        found, wall, processor = timed(lambda precision=precision: ours(precision)["pooled"])
        print(
            f"outsample in {precision}, all layers: {wall:.2f} s ({their_wall / wall:.2f}×), {processor:.2f} s of CPU "
            f"({their_processor / processor:.2f}×); least cosine with theirs {(found * expected).sum(1).min():.5f}"
        )


def agreement(file: Path) -> None:
    """Ours in a padded batch, and theirs one text at a time."""
    import torch
    import transformers
    from sentence_transformers import SentenceTransformer

    texts = list(pd.read_csv(file)["text"][::260])

    def show(name: str, layer: str, expected: list) -> None:
        found, wanted = runner(name, texts)("float32")[layer], np.stack(expected)
        error = np.linalg.norm(found - wanted, axis=1) / np.linalg.norm(wanted, axis=1)
        print(f"{name}: the largest relative error of a row is {error.max():.1e}")

    show(MINILM, "pooled", list(SentenceTransformer(MINILM, device="cpu").encode(texts, batch_size=1)))
    for name in (*ENCODERS, CLASSIFIER):
        loader = transformers.AutoModelForSequenceClassification if name == CLASSIFIER else transformers.AutoModel
        module, tokenizer = loader.from_pretrained(name), transformers.AutoTokenizer.from_pretrained(name)
        module = module.encoder if module.config.is_encoder_decoder else module
        with torch.no_grad():
            outputs = [module(tokenizer(text, return_tensors="pt")["input_ids"])[0][0] for text in texts]
        show(name, *(("outputs", outputs) if name == CLASSIFIER else ("pooled", [x.mean(0) for x in outputs])))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=["unseen", "speed", "agreement"])
    arguments = parser.parse_args()
    for part in arguments.parts:
        {"unseen": unseen, "speed": speed, "agreement": agreement}[part](arguments.folder / "banking77" / "test.csv")
