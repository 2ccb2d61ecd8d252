"""Converting checkpoints in the test process, which has already imported torch."""

from shelfrank.inference import sources
from shelfrank.workflow.conversion import convert_checkpoint


def use_temporary_cache(monkeypatch, directory):
    """Return the list to which each conversion request is appended."""
    requests = []

    def convert_in_process(request):
        requests.append(request)
        return convert_checkpoint(request)

    monkeypatch.setenv("SHELFRANK_CACHE", str(directory))
    monkeypatch.setattr(sources, "run_conversion_process", convert_in_process)
    return requests
