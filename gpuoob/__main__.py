import atexit
import gc

from .cli import main

GC_THRESHOLD = 100_000  # allocations; the default spends a tenth of a short run scanning imported modules


def run() -> None:
    gc.set_threshold(GC_THRESHOLD)
    atexit.register(gc.freeze)  # collecting Numba's objects at exit would take a fifth of a short run
    main(prog_name="gpuoob")


if __name__ == "__main__":
    run()
