"""Fine-tune with sentence-transformers' trainer, in the environment of requirements-baseline.txt.

Usage: python baseline_training.py JOB.json
"""

import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any


def run_training_job(job: dict[str, Any]) -> dict[str, Any]:
    import torch
    from sentence_transformers.cross_encoder import (
        CrossEncoder,
        CrossEncoderTrainer,
        CrossEncoderTrainingArguments,
    )
    from sentence_transformers.cross_encoder.losses import CrossEntropyLoss

    from datasets import Dataset

    torch.manual_seed(0)
    model = CrossEncoder(
        job["checkpoint"],
        num_labels=4,
        max_length=job["max_length"],
        model_kwargs={"ignore_mismatched_sizes": True},
    )
    with tempfile.TemporaryDirectory() as output_directory:
        arguments = CrossEncoderTrainingArguments(
            output_dir=output_directory,
            num_train_epochs=job["epochs"],
            per_device_train_batch_size=job["batch_size"],
            learning_rate=5e-5,
            warmup_ratio=0.1,
            bf16=job["bf16"],
            use_cpu=not torch.cuda.is_available(),
            save_strategy="no",
            report_to="none",
        )
        dataset = Dataset.from_dict(job["train"])
        trainer = CrossEncoderTrainer(
            model=model, args=arguments, train_dataset=dataset, loss=CrossEntropyLoss(model)
        )
        start_time = time.perf_counter()
        trainer.train()
        result = {"train_seconds": time.perf_counter() - start_time}
    if job.get("test"):
        result["probabilities"] = model.predict(job["test"], apply_softmax=True).tolist()
    return result


if __name__ == "__main__":
    print(json.dumps(run_training_job(json.loads(Path(sys.argv[1]).read_text()))))
