"""Audio networks: digits and speakers by layer in Whisper-tiny, and agreement with plain transformers.

    python benchmarks/audio.py DATA_FOLDER [layers] [speakers] [agreement]

The folder holds `spoken-digits.parquet`, from the Free Spoken Digit Dataset. One pass serves the first two parts.
"""

import argparse
import math
from pathlib import Path

import numpy as np

import outsample
from outsample.cache import Cache
from outsample.engine.views import Engine
from outsample.verbs.setup import open_inputs

WHISPER, WAV2VEC2 = "openai/whisper-tiny", "facebook/wav2vec2-base-960h"


def layers(file: Path) -> None:
    for label in ("label", "speaker"):
        report = outsample.audit(file, WHISPER, label=label, only="unseen")
        print(f"{'Digits' if label == 'label' else 'Speakers'}: g {report['g']:.3f}")
        for metric in report.metrics:
            if metric.name == "nmi":
                print(f"  {metric.where['layer']:<10}NMI {metric.estimate}")


def speakers(file: Path) -> None:
    report = outsample.audit(file, WHISPER, domain="speaker", only="domains")
    print(f"--domain speaker: accuracy on a held-out speaker {report.metric('accuracy_domain_mean').estimate}")
    for metric in report.metrics:
        if metric.name.endswith("_readout"):
            print(f"  {metric.where['layer']:<10}{metric.name:<16}{metric.estimate}")
    report = outsample.audit(file, WHISPER, group="speaker", only="score")
    print(f"--group speaker: accuracy {report.metric('accuracy').estimate}")


def agreement(file: Path) -> None:
    """Ours in one batch, and theirs one recording at a time."""
    import torch
    import transformers

    for name, step in ((WHISPER, 250), (WAV2VEC2, 130)):
        samples, (model,) = open_inputs({"data": file, "model": name}, Cache())
        samples = samples.take(samples.everything[::step])
        model.attach(samples)
        found = Engine(Cache(), "float32").view(model, samples).embeddings("pooled", samples.everything)
        module = transformers.AutoModel.from_pretrained(name)
        extractor, expected = transformers.AutoFeatureExtractor.from_pretrained(name), []
        for stored in samples.inputs.read(samples.everything):
            wave = samples.inputs.decode(stored).at(16000)
            with torch.no_grad():
                given = extractor(wave, sampling_rate=16000, return_tensors="pt")
                frames = (module.encoder if name == WHISPER else module)(**given).last_hidden_state[0]
            expected.append(frames[: math.ceil(len(wave) / 320)].mean(0).numpy())
        error = np.linalg.norm(found - expected, axis=1) / np.linalg.norm(expected, axis=1)
        print(f"{name}: the largest relative error of a row is {error.max():.1e}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=["layers", "speakers", "agreement"])
    arguments = parser.parse_args()
    for part in arguments.parts:
        work = {"layers": layers, "speakers": speakers, "agreement": agreement}[part]
        work(arguments.folder / "spoken-digits.parquet")
