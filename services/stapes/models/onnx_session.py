"""Opens ONNX models on the CPU."""

from pathlib import Path

import onnxruntime


def open_session(
    model: Path | bytes, thread_count: int, weights_directory: Path | None = None
) -> onnxruntime.InferenceSession:
    """Returns a session for `model` with `thread_count` threads per call, or one per core if 0.

    `weights_directory` holds the external weights of a `model` that is given as bytes.
    """
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count
    options.log_severity_level = 3
    # Clips vary in length, so cached per-shape memory plans would only accumulate.
    options.enable_mem_pattern = False
    # Threads spin between the operators of one call, but must not spin between calls.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if weights_directory:
        entry = "session.model_external_initializers_file_folder_path"
        options.add_session_config_entry(entry, str(weights_directory))
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
