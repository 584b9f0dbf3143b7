"""A map-style data set, as PyTorch takes them, whose items each use another part of sixdof."""

import numpy as np

import sixdof


class Workload:
    def __init__(self, root, rows):
        self.dataset, self.results = sixdof.Dataset(root), sixdof.Results.from_rows(rows)
        self.models, self.scene = self.dataset.models().load(), self.dataset.scene(1)
        self.frame, self.pose = self.scene.frame(0), self.scene.annotations(0).poses[0]
        self.scorer = sixdof.Scorer(self.dataset, threads=2)
        self.estimator = sixdof.Estimator(self.models[1], threads=2)
        self.prepared = sixdof.PreparedScene(self.frame.depth_mm, self.frame.camera)
        self.predictor = sixdof.CategoryPredictor(threads=2)

    def read(self):
        return self.scene.frame(1).depth_mm

    def render(self):
        return sixdof.render_depth(self.models[1].mesh, self.pose, self.frame.camera)

    def score(self):
        return list(self.scorer.errors(self.results).values())

    def estimate(self):
        (found,) = self.estimator.estimate(self.frame.depth_mm, self.frame.camera, count=1)
        return [found.score, *found.pose.as_matrix().flat, found.mask.sum()]

    def verify(self):
        return sixdof.verify(self.prepared, self.estimator.models[1], self.pose)

    def predict(self):
        (found,) = self.predictor.predict(self.frame.depth_mm, self.frame.camera, self.render() > 0)
        return found.pose.as_matrix()

    def register(self):
        points = self.models[1].mesh.vertices
        return sixdof.register(points, self.pose.apply(points), noise=1).R

    def symmetries(self):
        return sixdof.find_symmetries(self.models[5].mesh).model.symmetries.poses.R

    JOBS = read, render, score, estimate, verify, predict, register, symmetries

    def __len__(self):
        return len(self.JOBS)

    def __getitem__(self, index):
        return np.array(self.JOBS[index](self), float).tobytes()
