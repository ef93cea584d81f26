"""Operations on independent work items. One loop serves every device, so each has a single implementation."""
