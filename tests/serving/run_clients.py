"""Call a server with real clients, in the environment of requirements-clients.txt.

Usage: run_clients.py CASE.json, which has `url`, `api_key`, `query`, `titles` and `products`.
The last line of the output has each client's name, the kind of its documents and its scores.
"""

import json
import os
import sys
from pathlib import Path

os.environ |= {
    "HAYSTACK_TELEMETRY_ENABLED": "False",
    "HF_HUB_OFFLINE": "1",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "NO_PROXY": "127.0.0.1",
}
blocked_hosts = []


def block_other_hosts(event, arguments):
    if event in ("socket.getaddrinfo", "socket.connect"):
        host = arguments[0] if event == "socket.getaddrinfo" else arguments[1][0]
        if host != "127.0.0.1":
            blocked_hosts.append(host)
            raise PermissionError(f"a client tried to reach {host}")


def call_cohere(url, api_key, query, titles, products):
    import cohere

    client = cohere.Client(api_key, base_url=url)
    for kind, documents in (("titles", titles), ("products", products)):
        results = client.rerank(query=query, documents=documents, return_documents=True).results
        assert all(titles[result.index] in result.document.text for result in results)
        yield "cohere.Client", kind, [(r.index, r.relevance_score) for r in results]
    client = cohere.ClientV2(api_key, base_url=url)
    results = client.rerank(model="any", query=query, documents=titles, top_n=100).results
    yield "cohere.ClientV2", "titles", [(r.index, r.relevance_score) for r in results]


def call_litellm(url, api_key, query, titles, products):
    import litellm

    # Without a price, its huggingface provider requests the model's configuration from the Hub.
    price = {"litellm_provider": "huggingface", "mode": "rerank", "input_cost_per_token": 1e-9}
    litellm.model_cost["huggingface/any"] = price
    litellm.disable_hf_tokenizer_download = True

    for provider in ("cohere", "jina_ai", "hosted_vllm", "huggingface", "infinity"):
        base = f"{url}/infinity" if provider == "infinity" else url
        results = litellm.rerank(
            f"{provider}/any", query, titles, return_documents=True, api_base=base, api_key=api_key
        ).results
        assert all(r["document"]["text"] == titles[r["index"]] for r in results if "document" in r)
        yield f"litellm {provider}", "titles", [(r["index"], r["relevance_score"]) for r in results]


def call_rerankers(url, api_key, query, titles, products):
    from rerankers import Reranker

    paths = {"cohere": "/v1/rerank", "jina": "/v1/rerank", "text-embeddings-inference": "/rerank"}
    for provider, path in paths.items():
        ranker = Reranker("any", model_type=provider, api_key=api_key, url=url + path, verbose=0)
        results = ranker.rank(query, titles).results
        yield f"rerankers {provider}", "titles", [(r.document.doc_id, r.score) for r in results]


def call_langchain(url, api_key, query, titles, products):
    from langchain_cohere import CohereRerank
    from langchain_core.documents import Document

    ranker = CohereRerank(model="any", cohere_api_key=api_key, base_url=url, top_n=None)
    documents = [Document(title, metadata={"index": i}) for i, title in enumerate(titles)]
    results = [document.metadata for document in ranker.compress_documents(documents, query)]
    yield "LangChain CohereRerank", "titles", [(r["index"], r["relevance_score"]) for r in results]
    scores = [(r["index"], r["relevance_score"]) for r in ranker.rerank(products, query)]
    yield "LangChain CohereRerank", "products", scores


def call_haystack(url, api_key, query, titles, products):
    from haystack import Document
    from haystack.utils import Secret
    from haystack_integrations.components.rankers.cohere import CohereRanker
    from haystack_integrations.components.rankers.huggingface_api import HuggingFaceTEIRanker
    from haystack_integrations.components.rankers.jina import JinaRanker

    secret = Secret.from_token(api_key)
    documents = [Document(content=title, meta={"index": i}) for i, title in enumerate(titles)]
    for ranker in (
        HuggingFaceTEIRanker(url=url, token=secret),
        CohereRanker(api_base_url=url, api_key=secret),
        JinaRanker(base_url=f"{url}/v1/rerank", api_key=secret),
    ):
        results = ranker.run(query=query, documents=documents)["documents"]
        scores = [(document.meta["index"], document.score) for document in results]
        yield f"Haystack {type(ranker).__name__}", "titles", scores


if __name__ == "__main__":
    sys.addaudithook(block_other_hosts)
    case = json.loads(Path(sys.argv[1]).read_text("utf-8"))
    functions = (call_cohere, call_litellm, call_rerankers, call_langchain, call_haystack)
    outputs = [output for call_client in functions for output in call_client(**case)]
    assert not blocked_hosts, blocked_hosts
    print(json.dumps(outputs))
