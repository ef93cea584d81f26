"""`gpuoob bench`: synthetic ensemble output, baseline formulas and timing. The scripts in bench/ use these too."""
