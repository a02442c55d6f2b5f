"""g on the reference sets: across seeds, and against scikit-learn on float32 embeddings.

python benchmarks/agreement.py DATA_FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from sklearn.cluster import KMeans
from sklearn.metrics import normalized_mutual_info_score

import outsample

CASES = (("calligraphy.parquet", "timm/resnet18.a1_in1k"), ("cifar-flowers.parquet", "facebook/dinov2-small"))
SEEDS = range(5)


def main(folder: Path) -> None:
    photos = outsample.audit(folder / "imagenet-photos.parquet", "timm/resnet18.a1_in1k", only="score")
    print(f"imagenet-photos, ResNet-18's own head in {photos.config['precision']}: accuracy {photos['accuracy']:.3f}")
    for file, model in CASES:
        table = pq.read_table(folder / file)
        labels, split = (table[name].to_numpy() for name in ("label", "split"))
        unseen = table.filter(~np.isin(labels, labels[split == "train"]))
        y = unseen["label"].to_numpy()
        reports = [outsample.audit(unseen, model, only="unseen", unseen=list(set(y)), seed=seed) for seed in SEEDS]
        g = [report["g"] for report in reports]
        print(f"\n{file}, {model}: g {min(g):.3f} to {max(g):.3f} over {len(g)} seeds")
        print(f"{'layer':18} {reports[0].config['precision'] + ' here':16} float32 scikit-learn")
        for layer in (metric.where["layer"] for metric in reports[0].metrics if metric.name == "nmi"):
            ours = [report.metric("nmi", layer=layer, classes="unseen").value for report in reports]
            x = outsample.embed(unseen, model, layer=layer, precision="float32")
            if np.ptp(x, axis=0).max() > 0:
                fits = (KMeans(len(set(y)), n_init=10, random_state=seed).fit_predict(x) for seed in SEEDS)
                theirs = [normalized_mutual_info_score(y, clusters) for clusters in fits]
                print(f"{layer:18} {min(ours):.3f} to {max(ours):.3f}   {min(theirs):.3f} to {max(theirs):.3f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
