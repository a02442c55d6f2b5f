"""`outsample audit --only unseen` against the recipe that users write by hand, each as a whole process.

    python benchmarks/whole_process.py DATA_FOLDER [MODEL ...]

Both get the 2,500 images of the five unseen calligraphers. The model's files are downloaded beforehand.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

UNSEEN = ["csl", "hy", "mf", "shz", "wzm"]
MODELS = ["microsoft/resnet-50", "facebook/dinov2-small"]


def by_hand(file: str, name: str) -> None:
    """Float32 transformers with batch 32, then scikit-learn for each hidden state."""
    import io

    import numpy as np
    import pyarrow.parquet as pq
    import torch
    from PIL import Image
    from sklearn.cluster import KMeans
    from sklearn.metrics import normalized_mutual_info_score
    from sklearn.neighbors import NearestNeighbors
    from transformers import AutoImageProcessor, AutoModel

    rows = pq.read_table(file).to_pylist()
    y = np.unique([row["label"] for row in rows], return_inverse=True)[1]
    processor, model, batches = AutoImageProcessor.from_pretrained(name), AutoModel.from_pretrained(name).eval(), []
    for start in range(0, len(rows), 32):
        images = [Image.open(io.BytesIO(row["image"]["bytes"])).convert("RGB") for row in rows[start : start + 32]]
        with torch.no_grad():
            states = model(**processor(images, return_tensors="pt"), output_hidden_states=True).hidden_states
        batches.append([(state.mean((2, 3)) if state.ndim == 4 else state[:, 0]).numpy().copy() for state in states])
    nmi, knn = [], []
    for x in map(np.concatenate, zip(*batches, strict=True)):
        nmi.append(normalized_mutual_info_score(y, KMeans(y.max() + 1, n_init=10, random_state=0).fit_predict(x)))
        nearest = NearestNeighbors(n_neighbors=np.bincount(y).min() - 1).fit(x).kneighbors(return_distance=False)
        knn.append(float(np.mean(y[nearest] == y[:, None])))
    print(json.dumps({"nmi": nmi, "knn": knn}))


def timed(*arguments: object, cache: str = "") -> tuple[float, float, str]:
    """Seconds, peak memory in GB, and the output."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        env=os.environ | {"OUTSAMPLE_CACHE": cache},
    )
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{arguments} failed")
    return time.perf_counter() - start, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6), output


def main(folder: Path, models: list[str]) -> None:
    import pyarrow.parquet as pq
    from huggingface_hub import snapshot_download

    print(f"--help: {min(timed('-m', 'outsample', '--help')[0] for _ in range(3)):.2f} s")
    with tempfile.TemporaryDirectory() as work:
        file = Path(work, "unseen.parquet")
        pq.write_table(pq.read_table(folder / "calligraphy.parquet", filters=[("label", "in", UNSEEN)]), file)
        for name in models:
            snapshot_download(name, allow_patterns=["*.json", "*.safetensors"])
            audit = ["-m", "outsample", "audit", file, "--model", name, "--only", "unseen", "--out", f"{work}/run"]
            cold, memory, _ = timed(*audit, cache=f"{work}/cache-{models.index(name)}")
            warm, _, _ = timed(*audit, cache=f"{work}/cache-{models.index(name)}")
            hand, hand_memory, output = timed(__file__, "--by-hand", file, name)
            report = json.loads(Path(work, "run/report.json").read_text())
            ours = [round(row["value"], 3) for row in report["metrics"] if row["name"] == "nmi"]
            print(f"{name} ({report['config']['precision']})")
            print(f"  by hand {hand:6.1f} s, {hand_memory:.2f} GB")
            print(f"  cold    {cold:6.1f} s, {memory:.2f} GB, {hand / cold:.2f}× as fast")
            print(f"  cached  {warm:6.1f} s, {warm / cold:.2f} of the cold time")
            print(f"  NMI by hand, for each hidden state: {[round(value, 3) for value in json.loads(output)['nmi']]}")
            print(f"  NMI here, for each layer:           {ours}")


if __name__ == "__main__":
    if sys.argv[1] == "--by-hand":
        by_hand(*sys.argv[2:])
    else:
        main(Path(sys.argv[1]), sys.argv[2:] or MODELS)
