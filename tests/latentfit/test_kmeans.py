import numpy as np
import pytest

from latentfit.kmeans import kmeans


@pytest.mark.parametrize("trials", [1, 3])
@pytest.mark.parametrize("own_points", [False, True])
def test_finds_separate_groups_and_their_error(trials, own_points):
    random = np.random.default_rng(0)
    truth = np.arange(90) % 3
    points = 100 * np.eye(3)[truth] + random.normal(size=(90, 3))
    error = sum(30 * points[truth == group].var(0).sum() for group in range(3))
    given = np.stack([points] * 4) if own_points else points
    found = kmeans(given, 3, np.ones((4, 90)), random, trials=trials)
    for labels in found.labels:
        assert ((labels[:, None] == labels) == (truth[:, None] == truth)).all()
    np.testing.assert_allclose(found.errors, error)


def test_a_point_without_weight_moves_no_centre():
    points, weights = np.c_[[0.0, 1.0, 1000.0]], np.array([[1.0, 1.0, 0.0]])
    found = kmeans(points, 2, weights, np.random.default_rng(0))
    assert found.labels[0, 0] != found.labels[0, 1] == found.labels[0, 2]
    assert found.errors[0] == pytest.approx(0, abs=1e-9)


def test_more_clusters_than_distinct_points():
    found = kmeans(np.ones((5, 2)), 3, np.ones((2, 5)), np.random.default_rng(0))
    assert (found.labels == 0).all()
