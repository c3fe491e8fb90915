import numpy as np
import pytest
import SimpleITK as sitk

from spssm.cli import main
from spssm.errors import InputError
from spssm.imaging.ct import CT, read_ct
from spssm.imaging.study_files import read_study
from spssm.rigid import turn_about
from spssm.shape.model_files import shipped_model
from spssm.shape.surface_files import write_surface

BEAD = (25.0, 12.0, 80.0)
"""Where the phantom's bone is, in LPS."""
LIMB = ["--side", "left", "--bones", "femur"]
SMALL = ["--size", "96", "96"]


def phantom():
    voxels = np.full((30, 40, 50), -100, np.int16)
    voxels[14:17, 20:25, 33:38] = 1500
    image = sitk.GetImageFromArray(voxels)
    image.SetSpacing((1, 1, 2))
    image.SetOrigin((-10, -10, 50))
    return image


def write_series(folder, series="1.2.3", tilt=0.0):
    folder.mkdir(exist_ok=True)
    image, writer = phantom(), sitk.ImageFileWriter()
    writer.KeepOriginalImageUIDOn()
    for k in range(30):
        one = image[:, :, k]
        tags = {
            "0008|0016": "1.2.840.10008.5.1.4.1.1.2",
            "0008|0060": "CT",
            "0010|0010": "Secret^Name",
            "0020|000e": series,
            "0020|0032": f"-10\\{-10 + tilt * k}\\{50 + 2 * k}",
            "0020|0037": "1\\0\\0\\0\\1\\0",
        }
        for key, value in tags.items():
            one.SetMetaData(key, value)
        writer.SetFileName(str(folder / f"{series}-{7 * k % 30}.dcm"))
        writer.Execute(one)
    return folder


def simulate(source, out, *words):
    return main(["simulate", str(source), *LIMB, "--out", str(out), *map(str, words)])


@pytest.mark.parametrize("name", ["ct.nrrd", "ct é.nii.gz", "dicom"])
@pytest.mark.parametrize("orientation", ["LPS", "IRA"])
def test_bone_appears_where_the_cameras_put_it(tmp_path, name, orientation):
    if name == "dicom":
        write_series(tmp_path / name)
    else:
        sitk.WriteImage(sitk.DICOMOrient(phantom(), orientation), tmp_path / name)
    assert simulate(tmp_path / name, tmp_path / "out", *SMALL, "--target", 22, 10, 79, "--field", 20) == 0
    for view in read_study(tmp_path / "out" / "study.json").views:
        assert np.argwhere(view.image > 128).mean(axis=0)[::-1] == pytest.approx(
            view.camera.project(np.array(BEAD)), abs=0.7
        )
    assert not any(b"Secret" in file.read_bytes() for file in (tmp_path / "out").iterdir())


def test_a_tilted_gantry_shears_the_volume(tmp_path):
    assert read_ct(write_series(tmp_path, tilt=0.5)).index_to_lps[:3, 2] == pytest.approx((0, 0.5, 2))


def test_a_lost_slice_or_second_series_is_refused(tmp_path):
    (write_series(tmp_path) / "1.2.3-5.dcm").unlink()
    with pytest.raises(InputError, match="not evenly spaced"):
        read_ct(tmp_path)
    with pytest.raises(InputError, match="holds 2"):
        read_ct(write_series(tmp_path, "1.2.4"))


@pytest.mark.parametrize("name", ["ct.nrrd", "ct.nii", "ct.nii.gz"])
@pytest.mark.parametrize("kept", [0, 0.9])
def test_a_cut_file_gets_one_line_and_no_output(tmp_path, capfd, name, kept):
    sitk.WriteImage(phantom(), tmp_path / name)
    content = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[: int(kept * len(content))])
    assert simulate(tmp_path / name, tmp_path / "out") == 2
    assert len(capfd.readouterr().err.splitlines()) == 1
    assert not (tmp_path / "out").exists()


def test_a_volume_without_orientation_is_refused(tmp_path):
    header = b"NRRD0004\ntype: short\ndimension: 3\nsizes: 50 40 30\nendian: little\nencoding: raw\n\n"
    (tmp_path / "ct.nrrd").write_bytes(header + sitk.GetArrayFromImage(phantom()).tobytes())
    with pytest.raises(InputError, match="orientation"):
        read_ct(tmp_path / "ct.nrrd")


@pytest.mark.parametrize(
    ("change", "cause"),
    [(lambda v: v > 0, "Hounsfield"), (lambda v: v * np.nan, "finite"), (lambda v: v[0], "3D")],
)
def test_an_array_that_is_no_ct_is_refused(change, cause):
    with pytest.raises(InputError, match=cause):
        CT(change(sitk.GetArrayFromImage(phantom())), np.eye(4))


@pytest.fixture
def femur_file(tmp_path):
    write_surface(tmp_path / "femur.ply", shipped_model("femur").mean.transformed(turn_about((1, 1, 0), (0, 90, 0))))
    return tmp_path / "femur.ply"


def test_a_surface_in_any_pose_is_shown_whole_and_upright(tmp_path, femur_file):
    assert simulate(femur_file, tmp_path / "out", *SMALL, "--masks") == 0
    for view in read_study(tmp_path / "out" / "study.json").views:
        rows = view.masks["femur"].any(axis=1)
        assert rows.mean() > 0.75 and not rows[[0, -1]].any()


def test_cameras_can_be_shared(tmp_path, femur_file):
    simulate(femur_file, tmp_path / "a", *SMALL, "--angles", 10, 50, 70)
    assert simulate(femur_file, tmp_path / "b", "--cameras", tmp_path / "a" / "study.json") == 0
    first, second = (read_study(tmp_path / name / "study.json").views for name in "ab")
    assert all(np.array_equal(a.image, b.image) for a, b in zip(first, second, strict=True))


@pytest.mark.parametrize(
    "words", [("--field", "nan"), ("--size", 9000, 64), ("--angles", 0), ("--target", 0, 0, 5000, "--field", 50)]
)
def test_impossible_views_get_one_line(tmp_path, capfd, femur_file, words):
    assert simulate(femur_file, tmp_path / "out", *words) == 2
    assert len(capfd.readouterr().err.splitlines()) == 1


@pytest.mark.parametrize("name", ["study.json", "study-1.png"])
def test_an_earlier_study_is_not_overwritten(tmp_path, femur_file, name):
    (tmp_path / name).write_text("mine")
    assert simulate(femur_file, tmp_path) == 2
    assert (tmp_path / name).read_text() == "mine"


@pytest.mark.parametrize("mm_per_unit", [10, 25.4, 1000])
def test_a_surface_in_another_unit_is_refused(tmp_path, capsys, mm_per_unit):
    femur = shipped_model("femur").mean
    write_surface(tmp_path / "femur.ply", femur.with_vertices(femur.vertices / mm_per_unit))
    assert simulate(tmp_path / "femur.ply", tmp_path / "out") == 2
    assert "save it in millimetres" in capsys.readouterr().err
