"""A PaddlePaddle job that trains a decoder-only Transformer on a corpus. `loop.py` is the job."""
