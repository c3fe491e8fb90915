import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from spssm.errors import InputError
from spssm.imaging.camera import Camera, look_at
from spssm.imaging.ct_projector import line_integrals
from spssm.imaging.distortion import Distortion
from spssm.imaging.exposure import Exposure, expose
from spssm.imaging.mesh_projector import shell_attenuation, spongy_core, thickness
from spssm.rigid import make_pose, transform_points
from spssm.shape.model_files import shipped_model
from spssm.shape.surface import Surface

SIZE = (64, 48)
PIXELS = np.dstack(np.meshgrid(np.arange(64.0), np.arange(48.0)))
seeds = st.integers(0, 10**6)


def pincushion():
    coefficients = np.zeros((2, 4, 4))
    coefficients[0, 3, 0] = coefficients[0, 1, 2] = coefficients[1, 0, 3] = coefficients[1, 2, 1] = 8
    return Distortion(np.array([30.0, 25.0]), 45.0, coefficients)


def box(half):
    corners = np.array(np.meshgrid(*[(-half, half)] * 3), float).reshape(3, -1).T
    inward = Surface(corners, ConvexHull(corners).simplices)
    flipped = (inward.area_vectors * corners[inward.triangles[:, 0]]).sum(axis=1) < 0
    return Surface(corners, np.where(flipped[:, None], inward.triangles[:, ::-1], inward.triangles))


def box_paths(half, camera):
    with np.errstate(divide="ignore"):
        near, far = np.sort([(side - camera.source) / camera.rays(PIXELS) for side in (-half, half)], axis=0)
    return np.maximum(far.min(axis=-1) - near.max(axis=-1), 0)


def any_camera(rng, distance=300, focal_px=150):
    camera = look_at(rng.uniform(-30, 30, 3), rng.normal(size=3), rng.normal(size=3), distance, focal_px, SIZE)
    mirror = np.array([[-1, 0, 63], [0, 1, 0], [0, 0, 1]])
    return Camera(mirror @ camera.projection) if rng.random() < 0.5 else camera


@given(seeds, st.floats(5, 120))
def test_paths_through_a_box_are_exact_for_any_camera(seed, half):
    camera = any_camera(np.random.default_rng(seed))
    paths, expected = thickness(box(half), camera, SIZE), box_paths(half, camera)
    assert paths == pytest.approx(expected, abs=1e-7)
    assert np.array_equal(paths > 0, expected > 0)


def test_rays_along_shared_edges_count_once():
    camera = Camera([[100, 0, 32, 3200], [0, 100, 24, 2400], [0, 0, 1, 100]])
    assert thickness(box(20), camera, SIZE)[10:38, 18:46] == pytest.approx(box_paths(20, camera)[10:38, 18:46])


def test_a_surface_beside_the_image_leaves_it_empty():
    camera = look_at((500, 0, 0), (0, 1, 0), (0, 0, 1), 300, 150, SIZE)
    assert not thickness(box(10), camera, SIZE).any()


def test_a_surface_round_the_source_is_refused():
    with pytest.raises(InputError, match="behind the X-ray source"):
        thickness(box(400), any_camera(np.random.default_rng(0)), SIZE)


def test_distortion_applies_to_meshes():
    camera = Camera(any_camera(np.random.default_rng(1)).projection, distortion=pincushion())
    expected = box_paths(40, camera)
    assert np.abs(thickness(box(40), camera, SIZE) - expected).mean() < 0.05
    assert np.abs(thickness(box(40), Camera(camera.projection), SIZE) - expected).mean() > 0.5


@given(seeds, st.sampled_from([None, pincushion()]), st.sampled_from([(400, 300), (125, 40)]))
def test_a_gaussian_blob_has_its_analytic_integrals_on_any_grid(seed, distortion, optics):
    rng = np.random.default_rng(seed)
    linear = Rotation.from_quat(rng.normal(size=4)).as_matrix() * rng.uniform(2, 3, 3) * rng.choice((-1, 1), 3)
    index_to_world = make_pose(linear, -linear @ (32, 30, 28))
    points = transform_points(index_to_world, np.indices((65, 61, 57)).T)
    voxels = np.exp(-(points**2).sum(axis=-1) / (2 * 15**2))
    camera = Camera(any_camera(rng, *optics).projection, distortion=distortion)
    misses = np.linalg.norm(np.cross(camera.rays(PIXELS), camera.source), axis=-1)
    expected = 15 * np.sqrt(2 * np.pi) * np.exp(-(misses**2) / (2 * 15**2))
    assert line_integrals(voxels, index_to_world, camera, SIZE) == pytest.approx(expected, abs=0.02 * 37.6)


def test_only_voxels_ahead_of_the_source_count():
    camera = look_at((20, 20, 20), (0, 1, 0), (0, 0, 1), 0.5, 2000, SIZE)
    assert line_integrals(np.ones((40, 40, 40)), np.eye(4), camera, SIZE) == pytest.approx(20, rel=1e-3)


def test_a_shaft_is_densest_near_its_edge():
    femur = shipped_model("femur").mean
    camera = look_at((0, 0, 0), (0, 1, 0), (0, 0, 1), 600, 600, SIZE)
    outer = thickness(femur, camera, SIZE)
    profile = shell_attenuation(outer, thickness(spongy_core(femur), camera, SIZE))[24]
    assert profile.max() > 1.3 * profile[outer[24].argmax()] > 0


def test_noise_follows_the_seed_and_polarity_the_exposure():
    sums = thickness(box(20), look_at((0, 0, 0), (0, 1, 0), (0, 0, 1), 300, 150, SIZE), SIZE) / 40
    image = expose(sums, seed=1)
    assert image.dtype == np.uint8 and image[24, 32] > 200 and image[0, 0] < 50
    assert np.array_equal(image, expose(sums, seed=1)) and not np.array_equal(image, expose(sums, seed=2))
    assert expose(sums, Exposure(bone_bright=False))[24, 32] < 50
