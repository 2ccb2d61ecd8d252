"""Python and the command against sentence-transformers, with the models of `serving_peers`."""

import json
import sys
from argparse import Namespace
from contextlib import closing
from functools import partial
from itertools import starmap

import numpy as np
import pandas as pd

from harness import measure_medians, print_comparison, run_interleaved, run_process, time_call
from serving_load import ServerProcess
from serving_peers import BASELINE_SCRIPT, FINE_TUNE_MAX_LENGTH, start_baseline
from serving_requests import RerankCall, load_calls
from shelfrank import RelevanceModel

RANK_CALL_COUNTS = {20: 10, 100: 3}  # by products per call
BULK_ROW_COUNT, TRIAL_ROW_COUNT = 400, 100


def compare_interfaces(options: Namespace) -> None:
    source = options.trained or options.model
    model = RelevanceModel.load(source, "cpu")
    max_length = model.engine.encoders[0].pair_tokenizer.max_length
    max_length = FINE_TUNE_MAX_LENGTH if options.trained else max_length
    sizes = [TRIAL_ROW_COUNT, BULK_ROW_COUNT, BULK_ROW_COUNT]
    sizes += [size for size, count in RANK_CALL_COUNTS.items() for _ in range(count)]
    trial, bulk, command, *rank_calls = load_calls(options, sizes, as_strings=True)
    baseline = start_baseline(options, max_length, [trial])
    with closing(baseline.server) as server:
        note = f"{server.name}, {max_length} tokens"
        trial.rank(model)
        _time_baseline(server, trial)
        for size in RANK_CALL_COUNTS:
            calls = [call for call in rank_calls if len(call.documents) == size]
            durations = run_interleaved(
                len(calls),
                partial(next, starmap(time_call, ((call.rank, model) for call in calls))),
                partial(next, map(partial(_time_baseline, server), calls)),
            )
            latencies = 1000 * np.mean(durations, axis=1)
            print_comparison(f"rank {size}, mean", *latencies, "ms", note, higher_is_better=False)
        seconds = measure_medians(
            1,
            partial(time_call, model.predict, _convert_to_frame(bulk), allow_missing_fields=True),
            partial(_time_baseline, server, bulk),
        )
        print_comparison("predict, Python", *BULK_ROW_COUNT / np.array(seconds), "pairs/s", note)

    csv_path, json_path = options.work / "pairs.csv", options.work / "pairs.json"
    _convert_to_frame(command).to_csv(csv_path, index=False)
    json_path.write_text(json.dumps(_convert_to_frame(command).to_numpy().tolist()))
    predict = [sys.executable, "-m", "shelfrank", "predict", source, csv_path, "--device", "cpu"]
    predict += ["--allow-missing-fields", "--out", options.work / "scored.csv"]
    score = [options.baseline_python, BASELINE_SCRIPT, "score", *baseline.arguments, json_path]
    rates = [BULK_ROW_COUNT / run_process(*arguments).seconds for arguments in (predict, score)]
    print_comparison("predict, command with startup", *rates, "pairs/s", note)


def _convert_to_frame(call: RerankCall) -> pd.DataFrame:
    return pd.DataFrame({"query": call.query, "product_title": call.documents})


def _time_baseline(server: ServerProcess, call: RerankCall) -> float:
    """The baseline needs its own environment, so this includes a request on loopback."""
    with server.resume():
        return server.run_clients([call.encode()], 1)[0]
