"""Labels as class indices, against a dictionary lookup."""

import numpy as np
import pytest

from gpuoob.validation import labels as labels_module
from gpuoob.validation.labels import encode_labels


@pytest.mark.parametrize("classes", [["ant", "bee", "cat"], ["cat", "ant", "bee"]])
@pytest.mark.parametrize("storage", ["shared_objects", "colliding_addresses", "distinct_objects", "str"])
def test_encode_labels_matches_dictionary_lookup(monkeypatch, storage, classes):
    names = np.array(["ant", "bee", "cat", "dog"], object)
    labels = names[np.random.default_rng(0).integers(4, size=(500, 140))][:, ::2]
    labels[0, 1:4] = ["".join(["b", "ee"]), None, np.nan]  # objects that the sample of addresses lacks
    if storage == "colliding_addresses":
        monkeypatch.setattr(labels_module, "ADDRESS_TABLE_SIZE", 2)
    elif storage != "shared_objects":
        labels = labels.astype(str).astype(str if storage == "str" else object)
    indices = {name: index for index, name in enumerate(classes)}
    expected = [[indices.get(label, -1) for label in row] for row in labels.tolist()]
    assert encode_labels(labels, np.array(classes)).tolist() == expected
