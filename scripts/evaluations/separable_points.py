"""libsvm's sdist has no tests, so this has it learn which side of a plane a point lies on."""

import random

from libsvm.svmutil import svm_predict, svm_train

random.seed(0)
points = [[random.uniform(-1, 1) for _ in range(3)] for _ in range(600)]
points = [point for point in points if abs(sum(point)) > 0.2]
sides = [1 if sum(point) > 0 else -1 for point in points]
model = svm_train(sides[:300], points[:300], "-q -c 10")
predicted, _, _ = svm_predict(sides[300:], points[300:], model, "-q")
assert predicted == sides[300:]
