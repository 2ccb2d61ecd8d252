import numpy as np
import onnxruntime

from shelfrank.graph.builder import GraphBuilder, get_weights_path


def test_weights_file_can_exceed_two_gigabytes(tmp_path):
    path = tmp_path / "large.onnx"
    table = np.zeros((2**19 + 8, 1024), np.float32)
    table[-1] = 3
    with get_weights_path(path).open("wb") as weights_file:
        builder = GraphBuilder(path, weights_file)
        ids = builder.add_input("ids", np.int32, [1])
        rows = builder.add_node("Gather", builder.add_constant(table), ids)
        offsets = builder.add_constant(np.arange(1024), np.float32)  # stored beyond 2 GB
        builder.add_node("Add", rows, offsets)
        builder.save_graph("output", np.float32, [1, 1024])
    assert get_weights_path(path).stat().st_size > 2**31
    [[output]] = onnxruntime.InferenceSession(path).run(None, {"ids": np.array([-1], np.int32)})
    get_weights_path(path).unlink()
    assert output.tolist() == list(range(3, 1027))
