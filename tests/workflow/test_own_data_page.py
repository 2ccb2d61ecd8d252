"""The commands and the example of docs/own-data.md, with a tiny preset instead of `quick`."""

import io
import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd

import servers
import tiny
from shelfrank.serving import server

PAGE = (Path(__file__).parents[2] / "docs/own-data.md").read_text("utf-8")


def list_code_blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def write_exports():
    """Write the page's sample rows, followed by a part of the demo set in the same columns."""
    table, rng = tiny.read_demo_table().query("product_locale == 'us'"), np.random.default_rng(0)
    ids = [f"P{code}" for code in table["product_title"].factorize()[0]]
    ratings = table["esci_label"].map({"E": 3, "S": 2, "C": 1, "I": 0})
    judgments = table[["query"]].assign(
        docid=ids, rating=ratings, engine_score=rng.random(len(ids))
    )
    catalog = pd.DataFrame({"sku": ids, "name": table["product_title"]}).drop_duplicates()
    catalog = catalog.assign(price=rng.integers(5, 50, len(catalog)), category="Home")
    files = {"judgments.csv": judgments, "catalog.csv": catalog}
    for (name, rows), sample in zip(files.items(), list_code_blocks("text"), strict=True):
        pd.concat([pd.read_csv(io.StringIO(sample)), rows]).to_csv(name, index=False)


def test_page_leads_from_exports_to_a_served_model(tiny_preset, run_cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_exports()
    server_options, outputs = [], {}
    monkeypatch.setattr(server, "serve_model", server_options.append)
    *lines, curl_line = "".join(list_code_blocks("sh")).replace("\\\n", " ").splitlines()
    for program, *arguments in map(shlex.split, lines):
        if program == "cp":
            shutil.copy(*arguments)
            continue
        status, output, error = run_cli(*(tiny_preset if a == "quick" else a for a in arguments))
        assert status == 0, error
        outputs[arguments[0]] = output
        if arguments[0] == "audit":
            audit = pd.read_csv("audit.csv", dtype=str)
            audit.loc[:0, "corrected_label"] = audit["suggested_label"][:1]
            audit.to_csv("audit.csv", index=False)

    assert "engine" in outputs["run"] and "outputs/text" in outputs["compare"]
    assert {"score_contributions", "unmatched_terms"} <= set(pd.read_csv("explained.csv"))
    request = json.loads(shlex.split(curl_line)[-1])
    with servers.run_server(service=server.load_service(*server_options)) as running_server:
        status, content = running_server.send_request("/v2/rerank", request)
    namespace = {}
    exec(*list_code_blocks("python"), namespace)
    products = pd.read_csv("catalog.csv").set_index("sku").loc[request["documents"]].reset_index()
    expected = namespace["model"].rank(request["query"], products)["score"]
    assert (status, servers.list_scores(content)) == (200, list(expected.items()))
