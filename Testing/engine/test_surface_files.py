import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from vtkmodules.vtkCommonCore import vtkStringArray
from vtkmodules.vtkFiltersCore import vtkImplicitPolyDataDistance
from vtkmodules.vtkIOGeometry import vtkOBJWriter, vtkSTLWriter
from vtkmodules.vtkIOLegacy import vtkPolyDataWriter
from vtkmodules.vtkIOPLY import vtkPLYWriter
from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter

from spssm.errors import InputError
from spssm.shape.distance import Locator, surface_error
from spssm.shape.surface import Surface
from spssm.shape.surface_files import read_surface, surface_paths, to_polydata, write_surface
from support.surfaces import ball, random_pose

FORMATS = {
    "binary.ply": (vtkPLYWriter, "SetFileTypeToBinary"),
    "text.ply": (vtkPLYWriter, "SetFileTypeToASCII"),
    "binary.STL": (vtkSTLWriter, "SetFileTypeToBinary"),
    "text.stl": (vtkSTLWriter, "SetFileTypeToASCII"),
    "text.obj": (vtkOBJWriter, "Modified"),
    "binary.vtk": (vtkPolyDataWriter, "SetFileTypeToBinary"),
    "text.vtk": (vtkPolyDataWriter, "SetFileTypeToASCII"),
    "fémur gauche.vtp": (vtkXMLPolyDataWriter, "Modified"),
}


def joined(first, second):
    triangles = np.vstack([first.triangles, second.triangles + len(first.vertices)])
    return Surface(np.vstack([first.vertices, second.vertices]), triangles)


def saved(path, polydata):
    writer_type, setting = FORMATS[path.name]
    writer = writer_type()
    getattr(writer, setting)()
    writer.SetInputData(polydata)
    writer.SetFileName(str(path))
    writer.Write()
    return path


def read_back(folder, surface):
    write_surface(folder / "bone.ply", surface)
    return read_surface(folder / "bone.ply")


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_surface(tmp_path, name):
    surface = read_surface(saved(tmp_path / name, to_polydata(ball())))
    assert surface.volume == pytest.approx(ball().volume, rel=1e-4)
    assert surface.centroid == pytest.approx((30, 40, 50), abs=1e-3)


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("share", [0, 0.05, 0.3, 0.6, 0.9])
def test_a_file_cut_short_is_refused_quietly(tmp_path, capfd, name, share):
    path = saved(tmp_path / name, to_polydata(ball()))
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError):
        read_surface(path)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("name", "sound", "damaged"),
    [
        ("binary.ply", b"vertex_indices", b"indices"),
        ("binary.ply", b"float x", b"flot x"),
        ("binary.ply", b"element vertex ", b"element vertex -"),
        ("text.ply", b"\n3 ", b"\n2 "),
        ("text.vtk", b"\n0 3 6 ", b"\n0 400000000 6 "),
        ("text.obj", b"v 30 ", b"v 1e300 "),
        ("fémur gauche.vtp", b'NumberOfVerts="0"', b'NumberOfVerts="99999999999"'),
    ],
)
def test_damage_that_would_crash_vtk_is_refused_quietly(tmp_path, capfd, name, sound, damaged):
    path = saved(tmp_path / name, to_polydata(ball()))
    path.write_bytes(path.read_bytes().replace(sound, damaged, 1))
    with pytest.raises(InputError):
        read_surface(path)
    assert read_back(tmp_path, ball()).volume > 0 and capfd.readouterr() == ("", "")


def test_quads_become_triangles_from_a_relative_path(tmp_path, monkeypatch):
    corners = [f"v {x} {y} {z}" for x in (0, 10) for y in (0, 10) for z in (0, 10)]
    faces = [f"f {' '.join(face)}" for face in ("1243", "5786", "1562", "3487", "1375", "2684")]
    (tmp_path / "cube.obj").write_text("\r\n".join([*corners, *faces, ""]))
    monkeypatch.chdir(tmp_path)
    assert read_surface("cube.obj").volume == pytest.approx(1000)


def test_surfaces_marked_ras_become_lps(tmp_path):
    write_surface(tmp_path / "a.ply", ball())
    (tmp_path / "a.ply").write_bytes((tmp_path / "a.ply").read_bytes().replace(b"SPACE=LPS", b"SPACE=RAS"))
    polydata, mark = to_polydata(ball()), vtkStringArray()
    mark.SetName("SPACE")
    mark.InsertNextValue("RAS")
    polydata.GetFieldData().AddArray(mark)
    for path in (tmp_path / "a.ply", saved(tmp_path / "fémur gauche.vtp", polydata)):
        assert read_surface(path).centroid == pytest.approx((-30, -40, 50), abs=1e-3)


SOUND = ball()
MENDABLE = {
    "inside out": Surface(SOUND.vertices, SOUND.triangles[:, ::-1]),
    "wound both ways": Surface(SOUND.vertices, np.vstack([SOUND.triangles[::2], SOUND.triangles[1::2, ::-1]])),
    "loose triangles": Surface(
        SOUND.vertices[SOUND.triangles].reshape(-1, 3), np.arange(SOUND.triangles.size).reshape(-1, 3)
    ),
    "open": SOUND.part(SOUND.vertices[:, 2] < 69),
    "stray island": joined(ball(3, (90, 0, 0)), SOUND),
    "cavity": joined(SOUND, ball(15)),
}
HOPELESS = {
    "metres": SOUND.with_vertices(SOUND.vertices / 1000),
    "not numbers": SOUND.with_vertices(np.vstack([np.full(3, np.nan), SOUND.vertices[1:]])),
    "several large pieces": joined(SOUND, ball(18, (90, 0, 0))),
    "not a closed surface": SOUND.part(SOUND.vertices[:, 2] > 55),
}


@pytest.mark.parametrize("flaw", MENDABLE)
def test_common_flaws_are_mended(tmp_path, flaw):
    surface = read_back(tmp_path, MENDABLE[flaw])
    assert surface.volume == pytest.approx(SOUND.volume, rel=0.01)
    assert 2 * len(surface.topology.edges) == 3 * len(surface.triangles)


@pytest.mark.parametrize("cause", HOPELESS)
def test_what_cannot_be_mended_is_named(tmp_path, cause):
    with pytest.raises(InputError, match=cause):
        read_back(tmp_path, HOPELESS[cause])


def label_map(path, second_label=0):
    """An oblique, left-handed grid of thick slices that holds the ball."""
    axes, spacing = random_pose(1, mirrored=True)[:3, :3], np.array([0.8, 0.8, 2.5])
    origin = SOUND.centroid - axes @ (26, 27, 28)
    points = origin + (np.indices((24, 70, 70))[::-1].transpose(1, 2, 3, 0) * spacing) @ axes.T
    voxels = 7 * (np.linalg.norm(points - SOUND.centroid, axis=-1) < 20).astype(np.uint8)
    voxels[0, 0, 0] = second_label
    image = sitk.GetImageFromArray(voxels)
    image.SetOrigin(origin)
    image.SetSpacing(spacing)
    image.SetDirection(axes.ravel())
    sitk.WriteImage(image, path)
    return path


@pytest.mark.parametrize("name", ["bone.nrrd", "bone.nii", "bone.nii.gz", "bone.mha"])
def test_a_label_map_gives_its_surface_in_place_unless_cut_short(tmp_path, capfd, name):
    path = label_map(tmp_path / name)
    surface = read_surface(path)
    assert surface_error(surface, SOUND) < 0.3 and surface.volume > 0
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(InputError, match="cut short"):
        read_surface(path)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("bone.nrrd", lambda content: content.replace(b"left-posterior-superior", b"3D-left-handed"), "orientation"),
        ("bone.nrrd", lambda content: content.replace(b"\nkinds", b'\nspace units: "cm" "cm" "cm"\nkinds'), "unit"),
        ("bone.nii", lambda content: content[:252] + bytes(4) + content[256:], "orientation"),
        ("bone.nii", lambda content: content[:76] + np.float32(1).tobytes() + content[80:], "mirror images"),
        ("bone.nii.gz", lambda content: content[:-8] + bytes(4) + content[-4:], "damaged"),
        ("bone.mha", lambda content: content.replace(b"CompressedData = False", b"CompressedData = True"), "damaged"),
        ("bone.mha", lambda content: content.replace(b"DimSize", b"D\xffmSize"), "damaged"),
    ],
)
def test_a_label_map_in_doubt_is_refused_quietly(tmp_path, capfd, name, change, cause):
    path = label_map(tmp_path / name)
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(InputError, match=cause):
        read_surface(path)
    assert capfd.readouterr() == ("", "")


def test_one_of_several_labels_is_never_guessed(tmp_path):
    path = label_map(tmp_path / "bones.nrrd", second_label=2)
    with pytest.raises(InputError, match=r"several labels \(2, 7\)"):
        read_surface(path)
    assert read_surface(path, 7).volume == pytest.approx(SOUND.volume, rel=0.05)


def test_folders_give_their_surfaces_once(tmp_path):
    for name in ("b.PLY", "a.nii.gz", "notes.txt", "._b.ply"):
        (tmp_path / name).touch()
    assert [path.name for path in surface_paths([tmp_path, tmp_path / "b.PLY"])] == ["a.nii.gz", "b.PLY"]


@given(st.integers(0, 1000), st.sampled_from([1, 10, 300]))
def test_closest_points_agree_with_vtk_even_on_long_thin_triangles(seed, spread):
    surface = SOUND.with_vertices((SOUND.vertices - SOUND.centroid) * (0.2, 1, 8))
    points = np.random.default_rng(seed).normal(0, spread, (20, 3))
    reference = vtkImplicitPolyDataDistance()
    reference.SetInput(to_polydata(surface))
    expected = [abs(reference.EvaluateFunction(point)) for point in points]
    assert Locator(surface).distances(points) == pytest.approx(expected, abs=1e-6)


def test_the_error_counts_only_its_region():
    lifted = SOUND.with_vertices(SOUND.vertices + np.outer(SOUND.vertices[:, 2] > 60, (0, 0, 2)))
    assert surface_error(SOUND, ball(21)) == pytest.approx(1, abs=0.01)
    assert surface_error(SOUND, lifted, ((30, 40, 30), 15)) == pytest.approx(0, abs=1e-9)
    assert surface_error(SOUND, lifted, ((30, 40, 71), 5)) == pytest.approx(2, abs=0.1)
