from .runtime import Gpu, NotInstalled


def open_gpu(local_rank: int, is_named: bool) -> Gpu:
    raise NotInstalled("hip")
