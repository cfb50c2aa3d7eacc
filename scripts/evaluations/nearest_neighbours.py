"""hnswlib must find what NumPy's exact search does. real_projects.py runs this."""

import pickle

import hnswlib
import numpy

points = numpy.random.default_rng(0).random((500, 48), "f4")
exact = ((points[:, None] - points) ** 2).sum(axis=2).argsort(axis=1)[:, :5]
index = hnswlib.Index("l2", 48)
index.init_index(len(points))
index.add_items(points, num_threads=1)
index.set_ef(len(points))
assert (pickle.loads(pickle.dumps(index)).knn_query(points, 5)[0] == exact).mean() > 0.999
