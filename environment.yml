name: gpuoob
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.15
  - pip
  - pip:
      # conda-forge has no CuPy for Python 3.15. For a CUDA 12 driver, replace cuda13 with cuda12.
      - .[sklearn,report,cuda13]
