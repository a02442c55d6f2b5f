"""Files from the Hugging Face hub. A model that was downloaded before needs no network."""

from pathlib import Path

PATIENCE = 5  # seconds; the hub's own client waits for ever on a network that takes a connection and says nothing


def snapshot(repository: str, patterns: list[str], revision: str | None) -> Path:
    from huggingface_hub import model_info, snapshot_download, try_to_load_from_cache
    from huggingface_hub.utils import filter_repo_objects

    offline = False
    if isinstance(config := try_to_load_from_cache(repository, "config.json", revision=revision), str):
        folder = Path(config).parent
        try:
            newest = model_info(repository, revision=revision, timeout=PATIENCE)
        except Exception:  # no route, a proxy's refusal, a login page, an outage
            offline = True
        else:
            wanted = filter_repo_objects([file.rfilename for file in newest.siblings or ()], allow_patterns=patterns)
            if newest.siblings and newest.sha == folder.name and all((folder / name).exists() for name in wanted):
                return folder
    return Path(snapshot_download(repository, allow_patterns=patterns, revision=revision, local_files_only=offline))
