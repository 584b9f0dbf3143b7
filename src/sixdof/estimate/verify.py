"""The verification stage: one score for each pose, comparable across objects."""

import numpy as np

from sixdof.arrays import Floats, Floats32
from sixdof.estimate.batches import over_levels
from sixdof.estimate.evidence import *
from sixdof.estimate.part import PreparedModel
from sixdof.estimate.scene import Level, PreparedScene
from sixdof.geometry.pose import Pose


def evidence(scene, part, poses, rough=False, threads=None):
    samples = 128 if rough else 512

    def work(level: Level, matrices: Floats32) -> Floats32:
        views = part.views if rough else part.views_of(matrices, samples)
        return gather_evidence(level, views, not rough, part.size_mm, matrices, samples)

    return over_levels(work, scene, part, part.centered(poses), threads)

def weigh(e):
    raw = e[:,FIT]-1.5*e[:,FREE]-.5*e[:,SUNK]+.5*e[:,EDGES]+.2*e[:,CONTACTS]-.7*e[:,LEAKS]-.5*e[:,ABSENTS]
    raw -= e[:,FIT]*np.clip(e[:,TINT]-.1,0,.3)
    return raw/1.5

def verify(scene, part, poses, *, rough=False, threads=None):
    if not poses:
        return np.empty(0)
    return weigh(evidence(scene, part, poses, rough, threads))
