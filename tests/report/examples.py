"""Small results to render, and a parser that reads a page as a browser would."""

from html.parser import HTMLParser

import numpy as np

import gpuoob

SPECIAL_CHARACTER_LABELS = ["<script>a</script>", r'$\x$ & "y"', "猫\x1b\n"]


def make_inbag(n_cases, n_trees):
    return np.random.default_rng(0).multinomial(n_cases, np.full(n_cases, 1 / n_cases), n_trees).T.copy()


def make_regression_arrays(n_cases=60, n_trees=20, output_shape=(), bias=0.0):
    rng = np.random.default_rng(1)
    y = rng.normal(size=(n_cases, *output_shape))
    return make_inbag(n_cases, n_trees), y[:, None] + bias + rng.normal(size=(n_cases, n_trees, *output_shape)), y


def evaluate_regression(*shape, bias=0.0, **options):
    return gpuoob.evaluate(*make_regression_arrays(*shape, bias=bias), backend="numpy", **options)


def evaluate_classification(classes, n_cases=130, **options):
    probabilities = np.random.default_rng(2).dirichlet(np.ones(len(classes)), (n_cases, 20))
    y = np.resize(classes, n_cases)
    return gpuoob.evaluate(make_inbag(n_cases, 20), probabilities, y, classes=classes, backend="numpy", **options)


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags = []
        self.attributes = []
        self.text_nodes = []
        self.feed(markup)
        self.text = " ".join(text for _, text in self.text_nodes)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        if data.strip():
            self.text_nodes.append((self.tags[-1], data))

    def get_texts(self, tag):
        """Return the text nodes whose most recently opened element is `tag`."""
        return [text for preceding_tag, text in self.text_nodes if preceding_tag == tag]
