"""Open3D's feature RANSAC and OpenCV's point-pair matcher, set up plainly, as peers.

Both get the same cloud without its dominant plane, end in the same ICP, and rank by overlap.
Needs `pip install open3d opencv-contrib-python-headless`.
"""

import cv2
import numpy as np
import open3d as o3d

import sixdof

registration = o3d.pipelines.registration


def cloud_of(points: np.ndarray) -> o3d.geometry.PointCloud:
    return o3d.geometry.PointCloud(o3d.utility.Vector3dVector(points))


def scene_cloud(frame: sixdof.Frame) -> o3d.geometry.PointCloud:
    near = (frame.depth_mm > 0) & (frame.depth_mm < 1500)
    cloud = cloud_of(frame.camera.backproject(frame.depth_mm)[near]).voxel_down_sample(3.0)
    _, plane = cloud.segment_plane(6.0, 3, 200)
    cloud = cloud.select_by_index(plane, invert=True)
    cloud.estimate_normals(o3d.geometry.KDTreeSearchParamHybrid(12.0, 30))
    cloud.orient_normals_towards_camera_location()
    return cloud


class Peer:
    """Subclasses give `prepare` (not timed) and `propose`."""

    def __init__(self, models: dict[int, sixdof.Model]) -> None:
        o3d.utility.random.seed(0)
        o3d.utility.set_verbosity_level(o3d.utility.VerbosityLevel.Error)
        self.objects = {}
        for obj_id, model in models.items():
            mesh = o3d.geometry.TriangleMesh(
                o3d.utility.Vector3dVector(model.mesh.vertices.copy()),
                o3d.utility.Vector3iVector(model.mesh.faces.copy()),
            )
            cloud = mesh.compute_vertex_normals().sample_points_uniformly(20_000)
            cloud = cloud.voxel_down_sample(0.04 * model.diameter_mm).normalize_normals()
            self.objects[obj_id] = cloud, model.diameter_mm, self.prepare(cloud, model.diameter_mm)

    def __call__(self, frame: sixdof.Frame, counts: dict[int, int]) -> list[tuple]:
        scene, found = scene_cloud(frame), []
        for obj_id, count in counts.items():
            cloud, diameter, prepared = self.objects[obj_id]
            fits = []
            for matrix in self.propose(cloud, diameter, prepared, scene, count + 2):
                for reach in (0.08, 0.03):
                    method = registration.TransformationEstimationPointToPlane()
                    fit = registration.registration_icp(
                        cloud, scene, reach * diameter, matrix, method
                    )
                    matrix = fit.transformation
                fits.append((obj_id, fit.fitness, sixdof.Pose.from_matrix(matrix)))
            kept = []
            for fit in sorted(fits, key=lambda fit: -fit[1]):
                if all(np.linalg.norm(fit[2].t - other[2].t) > 0.2 * diameter for other in kept):
                    kept.append(fit)
            found += kept[:count]
        return found


class Open3D(Peer):
    def prepare(self, cloud, diameter):
        search = o3d.geometry.KDTreeSearchParamHybrid(0.2 * diameter, 100)
        return registration.compute_fpfh_feature(cloud, search)

    def propose(self, cloud, diameter, features, scene, runs):
        coarse = scene.voxel_down_sample(0.04 * diameter).normalize_normals()
        scene_features = self.prepare(coarse, diameter)
        for _ in range(runs):
            yield registration.registration_ransac_based_on_feature_matching(
                cloud,
                coarse,
                features,
                scene_features,
                False,
                0.06 * diameter,
                registration.TransformationEstimationPointToPoint(False),
                3,
                [
                    registration.CorrespondenceCheckerBasedOnEdgeLength(0.9),
                    registration.CorrespondenceCheckerBasedOnDistance(0.06 * diameter),
                ],
                registration.RANSACConvergenceCriteria(100_000, 0.999),
            ).transformation


class OpenCV(Peer):
    def prepare(self, cloud, diameter):
        detector = cv2.ppf_match_3d.PPF3DDetector(0.05, 0.05)
        detector.trainModel(np.c_[cloud.points, cloud.normals].astype(np.float32))
        return detector

    def propose(self, cloud, diameter, detector, scene, runs):
        oriented = np.c_[scene.points, scene.normals].astype(np.float32)
        # This step is a share of the scene's box. At the model's spacing a frame takes minutes,
        # and at 0.05 the scene has too few points to find anything.
        for pose in detector.match(oriented, 1 / 5, 0.025)[:runs]:
            yield pose.pose
