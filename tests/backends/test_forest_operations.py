"""The operations on fitted trees, against scikit-learn and NumPy."""

import copy

import numpy as np
import pytest
import scipy.sparse
from sklearn.ensemble import ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor

from gpuoob.backends import CPU
from gpuoob.backends.cpu import forest as cpu_forest
from gpuoob.backends.cpu import trees as cpu_trees
from gpuoob.backends.cpu import workers
from gpuoob.core.ensemble import BaseLearner, Ensemble, TreeInvariants
from gpuoob.core.inbag import DrawnRows, InbagMatrix, SeededBootstrap
from gpuoob.core.prediction_format import PredictionFormat, PredictionKind
from gpuoob.core.tree import Tree
from gpuoob.errors import InputError
from gpuoob.models.verification import accumulate_verified
from gpuoob.sources.base import Resources
from gpuoob.sources.features import load_features
from gpuoob.sources.forest import ForestSource, apply_sample

from .. import emulator

N_CASES = 300
RNG = np.random.default_rng(0)
X = RNG.normal(size=(N_CASES, 5))
Y = X[:, 0] + X[:, 1] ** 2 + RNG.normal(size=N_CASES)
LABELS = np.digitize(Y, [0, 2])
ALL_INVARIANTS = TreeInvariants(True, True, True, True, True)
NUMBERS = PredictionFormat(PredictionKind.NUMBERS, 1)


def make_ensemble(forest, invariants=ALL_INVARIANTS, has_categories=False):
    states = [estimator.tree_.__getstate__() for estimator in forest]
    trees = [
        Tree.from_records(state["nodes"], state["values"], state["max_depth"], has_categories=has_categories)
        for state in states
    ]
    inbag = SeededBootstrap([estimator.random_state for estimator in forest], N_CASES)
    is_classifier = hasattr(forest, "classes_")
    return Ensemble(
        list(map(BaseLearner, trees)), inbag, trees[0].values.shape[1], is_classifier, invariants=invariants
    )


def get_leaf_nodes(backend, learners, X, memory_bytes=1 << 30):
    features = load_features(X, backend.backend, memory_bytes)
    trees = backend.backend.pack_trees(learners, features, NUMBERS)
    leaves = backend.backend.apply_trees(features, trees, slice(0, X.shape[0]))
    return trees.leaf_nodes[backend.to_host(leaves)].T


def make_stump(threshold=0.0, missing_go_to_left=False, feature=0, **options):
    arrays = ([1, -1, -1], [2, -1, -1], [feature, 0, 0], [threshold, 0, 0], [missing_go_to_left, 0, 0], [0, 1, 2])
    return BaseLearner(Tree.from_arrays(*map(np.array, arrays), **options))


def accumulate(backend, ensemble, X, y, groups=None, memory_bytes=1 << 30, is_explained=False, kind=None):
    kind = kind or (PredictionKind.PROBABILITIES if ensemble.is_classifier else PredictionKind.NUMBERS)
    resources = Resources(backend.backend, memory_bytes)
    source = ForestSource(ensemble, X, PredictionFormat(kind, ensemble.n_columns), resources, groups)
    return accumulate_verified(source, y.reshape(len(y), -1).astype(np.float64), lambda: is_explained)


@pytest.fixture(scope="module")
def regressor():
    return RandomForestRegressor(7, random_state=0).fit(X, Y)


@pytest.fixture(scope="module")
def classifier():
    return RandomForestClassifier(7, min_samples_leaf=3, random_state=0).fit(X, LABELS)


@pytest.mark.parametrize(("n_cases", "n_draws"), [(1, 1), (2, 5), (256, 256), (257, 257), (1500, 700), (300, 0)])
def test_count_inbag_matches_random_state(backend, n_cases, n_draws):
    seeds = [0, 1, 2**32 - 1, 123456789]
    inbag = backend.backend.count_inbag(SeededBootstrap(seeds, n_draws), [3, 0, 2], n_cases)
    drawn = [np.random.RandomState(seeds[index]).randint(0, n_cases, n_draws) for index in (3, 0, 2)]
    np.testing.assert_array_equal(backend.to_host(inbag), [np.bincount(rows, minlength=n_cases) for rows in drawn])


def test_count_inbag_takes_every_provider(backend):
    counts = np.array([[2, 0], [0, 300], [1, 1]])
    drawn = [np.repeat(np.arange(3), column) for column in counts.T]
    for provider in (InbagMatrix(counts), DrawnRows(drawn.__getitem__)):
        np.testing.assert_array_equal(backend.to_host(backend.backend.count_inbag(provider, [1, 0], 3)), counts.T[::-1])


@pytest.mark.parametrize("variant", ["dense", "in place", "device", "missing", "sparse", "best first", "wide nodes"])
def test_apply_trees_matches_scikit_learn(backend, variant, monkeypatch):
    monkeypatch.setattr(workers, "MIN_OPERATIONS_PER_THREAD", 1)
    monkeypatch.setattr(cpu_forest, "MAX_TILE_ROWS", 101)
    features = np.where(abs(X) < 0.4, np.nan if variant == "missing" else 0, X)
    if variant == "sparse":
        features = scipy.sparse.csc_array(features)
    if variant == "wide nodes":
        monkeypatch.setattr(cpu_trees, "_select_node_format", lambda *_: (31, np.int64))
    max_leaf_nodes = 40 if variant == "best first" else None
    forest = RandomForestRegressor(3, max_leaf_nodes=max_leaf_nodes, random_state=0).fit(features, Y)
    ensemble = make_ensemble(forest)
    expected = forest.apply(features)
    np.testing.assert_array_equal(apply_sample(ensemble, features)[0], expected)
    if variant == "device":
        features = backend.to_backend(np.asfortranarray(features))
    memory_bytes = 0 if variant == "in place" else 1 << 30
    np.testing.assert_array_equal(get_leaf_nodes(backend, ensemble.learners, features, memory_bytes), expected)


def test_apply_trees_selects_oob_or_inbag_cases_of_a_row_range(backend, regressor):
    ensemble = make_ensemble(regressor)
    features = load_features(X, backend.backend, 1 << 30)
    trees = backend.backend.pack_trees(ensemble.learners, features, NUMBERS)
    inbag = backend.backend.count_inbag(ensemble.inbag, range(7), N_CASES)
    rows = slice(11, 290)
    predictions = np.array([estimator.predict(X) for estimator in regressor])
    for selects_inbag in (False, True):
        leaves = backend.backend.apply_trees(features, trees, rows, inbag, selects_inbag=selects_inbag)
        expected = np.where((backend.to_host(inbag) > 0) == selects_inbag, predictions, 0)[:, rows]
        np.testing.assert_array_equal(backend.to_host(trees.leaf_values)[backend.to_host(leaves), 0], expected)


@pytest.mark.parametrize("is_on_backend", [False, True])
def test_thresholds_are_exact_for_every_float32(backend, is_on_backend):
    thresholds = np.array([0.0, -0.0, 1e-50, -1e-50, 3e-45, -3e-45, 1e-39, 0.1, -0.1, 1e39, -1e39, np.inf, -np.inf])
    with np.errstate(over="ignore"):
        rounded = thresholds.astype(np.float32)
        values = np.concatenate([thresholds, np.nextafter(rounded, np.inf), np.nextafter(rounded, -np.inf), [np.nan]])
        goes_left = values.astype(np.float32)[:, None] <= thresholds
    goes_left[-1] = np.arange(len(thresholds)) % 2
    stumps = [make_stump(threshold, index % 2) for index, threshold in enumerate(thresholds)]
    features = backend.to_backend(values[:, None]) if is_on_backend else values[:, None]
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(get_leaf_nodes(backend, stumps, features), 2 - goes_left)


@pytest.mark.parametrize("forest_type", [RandomForestRegressor, ExtraTreesRegressor])
def test_categorical_splits_match_scikit_learn(backend, forest_type):
    if "categorical_features" not in forest_type().get_params():
        pytest.skip("needs scikit-learn 1.10")
    n_categories = 100 if forest_type is RandomForestRegressor else 280
    features = np.column_stack([np.arange(N_CASES) % n_categories, X[:, 0]])
    features[-15:, 0] = np.nan
    forest = forest_type(3, categorical_features=[0], random_state=0).fit(features, Y)
    ensemble = make_ensemble(forest, has_categories=True)
    assert all(len(tree.category_words) for tree in ensemble.trees)
    np.testing.assert_array_equal(get_leaf_nodes(backend, ensemble.learners, features), forest.apply(features))
    np.testing.assert_array_equal(apply_sample(ensemble, features)[0], forest.apply(features))


def test_category_sets_of_any_size_beside_numeric_splits(backend):
    values = np.array([0, 0.9, -0.5, 1, 31, 32, 33, 1000, 1000.5, 1001, 5000, -1, 1e20, np.inf, np.nan])
    stumps = [
        make_stump(left_categories={0: [0, 32, 1000]}),
        make_stump(1.0),
        make_stump(missing_go_to_left=True, left_categories={0: []}),
    ]
    goes_left = np.column_stack([np.isin(np.trunc(values), [0, 32, 1000]), values <= 1, np.isnan(values)])
    np.testing.assert_array_equal(get_leaf_nodes(backend, stumps, values[:, None]), 2 - goes_left)


def test_from_arrays_takes_nodes_in_any_order(regressor):
    tree = regressor[0].tree_
    order = np.concatenate([[0], 1 + np.random.default_rng(0).permutation(tree.node_count - 1)])
    new_indices = np.append(np.argsort(order), -1)
    children = [new_indices[child[order]] for child in (tree.children_left, tree.children_right)]
    arrays = [array[order] for array in (tree.feature, tree.threshold, tree.missing_go_to_left, tree.value)]
    ensemble = Ensemble([BaseLearner(Tree.from_arrays(*children, *arrays))], DrawnRows(list), 1, False)
    leaves, predictions = apply_sample(ensemble, X)
    np.testing.assert_array_equal(order[leaves[:, 0]], regressor[0].apply(X))
    np.testing.assert_array_equal(predictions[:, 0, 0], regressor[0].predict(X))
    assert ensemble.trees[0].depth == tree.max_depth


@pytest.mark.parametrize(
    ("left_child", "right_child"),
    [([1, -1, -1], [1, -1, -1]), ([1, -1, -1], [3, -1, -1]), ([-1, 1, -1], [-1, 2, -1]), ([], [])],
)
def test_from_arrays_rejects_nodes_that_are_not_a_tree(left_child, right_child):
    zeros = np.zeros(len(left_child))
    with pytest.raises(InputError, match="do not form a binary tree"):
        Tree.from_arrays(np.array(left_child), np.array(right_child), zeros, zeros, zeros, zeros)


@pytest.mark.parametrize(
    "learner",
    [make_stump(feature=5), make_stump(feature=-1), make_stump()._replace(feature_indices=np.array([5]))],
)
def test_pack_trees_rejects_features_out_of_range(learner):
    with pytest.raises(InputError, match="feature"):
        CPU.pack_trees([learner], load_features(X, CPU, 0), NUMBERS)


def test_pack_trees_rejects_detached_subtrees(regressor):
    forest = copy.deepcopy(regressor)
    forest[6].tree_.children_left[1] = -1
    with pytest.raises(InputError, match="detached nodes"):
        CPU.pack_trees(make_ensemble(forest).learners, load_features(X, CPU, 0), NUMBERS)


@pytest.mark.parametrize("kind", [PredictionKind.PROBABILITIES, PredictionKind.HARD])
def test_pack_trees_maps_features_and_classes(backend, classifier, kind):
    feature_indices = np.array([6, 0, 2, 2, 1])
    wide_X = np.random.default_rng(1).normal(size=(40, 7))
    learner = BaseLearner(make_ensemble(classifier).trees[0], feature_indices, np.array([9, 0, 4]))
    features = load_features(wide_X, backend.backend, 1 << 30)
    trees = backend.backend.pack_trees([learner], features, PredictionFormat(kind, 10))
    leaves = backend.to_host(backend.backend.apply_trees(features, trees, slice(0, 40)))
    expected = np.zeros((40, 10))
    expected[:, [9, 0, 4]] = classifier[0].predict_proba(wide_X[:, feature_indices])
    if kind == PredictionKind.HARD:
        expected = np.eye(10)[expected.argmax(axis=1)]
    np.testing.assert_array_equal(backend.to_host(trees.leaf_values)[leaves[0]], expected)


@pytest.mark.parametrize("memory_bytes", [1 << 30, 20_000])
@pytest.mark.parametrize("groups", [None, np.arange(N_CASES) // 2])
def test_accumulate_verified_matches_reference(backend, classifier, groups, memory_bytes):
    is_inbag = np.array([np.isin(np.arange(N_CASES), rows) for rows in classifier.estimators_samples_])
    if groups is not None:
        is_inbag = np.array([np.isin(groups, groups[mask]) for mask in is_inbag])
    probabilities = np.array([estimator.predict_proba(X) for estimator in classifier])
    oob_sums, n_draws, reason = accumulate(backend, make_ensemble(classifier), X, LABELS, groups, memory_bytes)
    np.testing.assert_allclose(backend.to_host(oob_sums.sums), (probabilities * ~is_inbag[:, :, None]).sum(axis=0))
    np.testing.assert_array_equal(backend.to_host(oob_sums.counts), (~is_inbag).sum(axis=0))
    assert (n_draws, reason) == (7 * N_CASES if groups is None else 0, None)


def test_verification_reads_probabilities_under_hard_voting(backend, classifier):
    result = accumulate(backend, make_ensemble(classifier), X, LABELS, kind=PredictionKind.HARD)
    assert result.unverified_reason is None
    sums = backend.to_host(result.oob_sums.sums)
    np.testing.assert_array_equal(sums, sums.round())


def test_verification_names_the_mismatched_input(backend, regressor):
    ensemble = make_ensemble(regressor)
    assert accumulate(backend, ensemble, X, Y).unverified_reason is None
    with pytest.raises(InputError, match=r"^y does not match"):
        accumulate(backend, ensemble, X, Y[::-1])
    with pytest.raises(InputError, match=r"^X, y and the bags do not match .* tree 0 "):
        accumulate(backend, ensemble, X[::-1], Y)
    assert "Pipeline" in accumulate(backend, ensemble, X[::-1], Y, is_explained=True).unverified_reason
    ensemble.inbag.seeds[4] += 1
    with pytest.raises(InputError, match=r"^The bags do not match the fitted trees: tree 4 "):
        accumulate(backend, ensemble, X, Y)


def test_verification_checks_ranges_where_values_are_not_means(backend, regressor, classifier):
    invariants = TreeInvariants(leaves_nonempty=True, values_in_range=True)
    for forest, y in ((regressor, Y), (classifier, LABELS)):
        ensemble = make_ensemble(forest, invariants)
        assert accumulate(backend, ensemble, X, y).unverified_reason is None
        with pytest.raises(InputError, match=r"^X, y and the bags do not match"):
            accumulate(backend, ensemble, X, y[::-1])


def test_accumulate_verified_retries_after_out_of_memory(backend, regressor, monkeypatch):
    expected = backend.to_host(accumulate(backend, make_ensemble(regressor), X, Y).oob_sums.sums)
    apply_trees = type(backend.backend).apply_trees

    def apply_one_tree(self, features, trees, *args, **kwargs):
        if len(trees.roots) > 1:
            raise MemoryError
        return apply_trees(self, features, trees, *args, **kwargs)

    monkeypatch.setattr(type(backend.backend), "apply_trees", apply_one_tree)
    result = accumulate(backend, make_ensemble(regressor), X, Y, memory_bytes=1 << 20)
    np.testing.assert_allclose(backend.to_host(result.oob_sums.sums), expected)
    assert result.n_draws == 7 * N_CASES


def test_cuda_pass_synchronizes_once_and_launches_nothing_per_tree(emulated_gpu, regressor):
    kernel_names = []
    for forest in (regressor.estimators_[:4], regressor.estimators_):
        emulator.log.reset()
        accumulate(emulated_gpu, make_ensemble(forest), X, Y)
        assert len(emulator.log.syncs) == 1
        assert emulator.log.bytes_to_host == 5 * 8 * len(forest)
        kernel_names.append(emulator.log.kernel_names)
    assert kernel_names[0] == kernel_names[1]
    for launch in emulator.log.launches:
        assert (launch.build.registers <= 64, launch.build.spill_bytes) == (True, 0), launch.name
