"""sentence-transformers behind Starlette and uvicorn, with requirements-baseline.txt.

python serving_baseline.py select CHECKPOINT MAX_LENGTH PAIRS.json
python serving_baseline.py serve CHECKPOINT MAX_LENGTH BACKEND BATCH_SIZE PORT
python serving_baseline.py score CHECKPOINT MAX_LENGTH BACKEND BATCH_SIZE PAIRS.json
"""

import asyncio
import json
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
import sentence_transformers as st
import torch
import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

import baseline_scoring

REFERENCE_BACKEND = "torch fp32"
BACKENDS = ["ONNX fp32", "ONNX O3", "ONNX int8", "OpenVINO fp32", "OpenVINO int8"]
if torch.cpu.get_capabilities().get("avx512_bf16"):
    BACKENDS += ["torch bf16", "OpenVINO bf16"]
MIN_CORRELATION = 0.995  # as in backend_selection.py
BATCH_SIZES = (8, 2, 4, 32)  # the first is used to compare the backends
TRIAL_PAIR_COUNT, CANDIDATE_COUNT = 50, 3


def load_model(checkpoint: str, backend: str, max_length: str) -> st.CrossEncoder:
    model = baseline_scoring.load_model(checkpoint, backend)
    model.max_seq_length = int(max_length)
    return model


def score_pairs(model: st.CrossEncoder, pairs: list[list[str]], batch_size: int) -> list[float]:
    return model.predict(pairs, batch_size=batch_size, activation_fn=torch.sigmoid).tolist()


def time_trial(model: st.CrossEncoder, pairs: list[list[str]], batch_size: int) -> float:
    start_time = time.perf_counter()
    score_pairs(model, pairs[:TRIAL_PAIR_COUNT], batch_size)
    return time.perf_counter() - start_time


def select_configuration(checkpoint: str, max_length: str, pairs_path: str) -> None:
    """Print the fastest accurate backend, its best batch size, and the reference scores."""
    pairs = json.loads(Path(pairs_path).read_text())
    expected, durations = [], {}
    for backend in (REFERENCE_BACKEND, *BACKENDS):
        baseline_scoring.export_model(checkpoint, backend, pairs)
        model = load_model(checkpoint, backend, max_length)
        scores = score_pairs(model, pairs, BATCH_SIZES[0])  # also the warm-up
        expected = expected or scores
        correlation = statistics.correlation(expected, scores)
        seconds = time_trial(model, pairs, BATCH_SIZES[0])
        print(f"trial: {backend}, {seconds:.2f} s, correlation {correlation:.4f}", file=sys.stderr)
        if correlation >= MIN_CORRELATION:
            durations[backend] = seconds
    trials = {}
    for backend in sorted(durations, key=durations.get)[:CANDIDATE_COUNT]:
        model = load_model(checkpoint, backend, max_length)
        for size in BATCH_SIZES:
            # The minimum of two runs, because OpenVINO compiles each input shape on first use.
            trials[backend, size] = min(time_trial(model, pairs, size) for _ in range(2))
            print(f"trial: {backend}, batch {size}, {trials[backend, size]:.2f} s", file=sys.stderr)
    backend, size = min(trials, key=trials.get)
    print(json.dumps({"backend": backend, "batch_size": size, "scores": expected}))


def serve_model(checkpoint: str, max_length: str, backend: str, batch_size: str, port: str) -> None:
    model = load_model(checkpoint, backend, max_length)
    executor = ThreadPoolExecutor(1)  # first come, first served; each call uses every core

    async def rerank(request: Request) -> Response:
        body = msgspec.json.decode(await request.body())
        pairs = [[body["query"], document] for document in body["documents"]]
        future = executor.submit(score_pairs, model, pairs, int(batch_size))
        ranking = sorted(enumerate(await asyncio.wrap_future(future)), key=lambda item: -item[1])
        results = [{"index": index, "relevance_score": score} for index, score in ranking]
        return Response(msgspec.json.encode({"results": results}), media_type="application/json")

    routes = [Route("/rerank", rerank, methods=["POST"]), Route("/health", lambda _: Response())]
    uvicorn.run(Starlette(routes=routes), port=int(port), access_log=False, log_level="warning")


def score_file(checkpoint: str, max_length: str, backend: str, batch_size: str, path: str) -> None:
    model, pairs = load_model(checkpoint, backend, max_length), json.loads(Path(path).read_text())
    print(json.dumps(score_pairs(model, pairs, int(batch_size))))


COMMANDS = {"select": select_configuration, "serve": serve_model, "score": score_file}

if __name__ == "__main__":
    COMMANDS[sys.argv[1]](*sys.argv[2:])
