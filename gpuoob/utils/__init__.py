"""Small helpers that know nothing about OOB evaluation."""
