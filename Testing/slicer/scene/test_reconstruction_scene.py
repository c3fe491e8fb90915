import json
import time
from dataclasses import replace

import numpy as np
import pydicom
import pytest
import slicer

from spssm import InputError, read_study, read_surface
from spssm.analysis.display import BoneDisplay, FitDisplay, ViewDisplay, outline_in_image
from spssm.analysis.examples import knee_example
from spssm.imaging.acquisition import Acquisition
from spssm.imaging.calibration.phantom import read_phantom
from spssm.imaging.camera_files import Conventions
from spssm.imaging.radiograph import read_radiograph, write_png
from spssm.rigid import transform_points, turn_about
from spssm.shape.distance import surface_error
from spssm.shape.surface_files import write_surface
from SPSSMReconstructionLib import cameras, ct_tools, exports, frames, layouts, marks, nodes, studies
from SPSSMReconstructionLib.arrangement import Showing, arrange
from SPSSMReconstructionLib.fits import Fit, fits, start_fit
from SPSSMReconstructionLib.radiographs import add_file, add_from_scene, add_radiograph, place_detectors, radiographs
from SPSSMReconstructionLib.self_tests.synthetic import add_oblique_ct, bead_shot, mirrored
from SPSSMReconstructionLib.stored_files import store_model, stored_model
from support.fluoroscopy import c_arm, write_xa, xa_camera

KNEE = np.zeros(3), 80.0


@pytest.fixture(scope="module")
def knee():
    return knee_example(masks=True)


def gathered(scene, tmp_path, bones=("femur", "tibia")):
    return studies.gather_study(scene, "left", bones, (), tmp_path)


def started(scene, knee, tmp_path):
    studies.put_study(scene, knee.study, "test")
    models = {bone: (store_model(scene, model, bone), model) for bone, model in knee.models.items()}
    return start_fit(scene, gathered(scene, tmp_path), models, None, "default", "Fit 1")


def test_a_study_comes_back_from_a_saved_scene_as_it_went_in(scene, reopened, knee, tmp_path):
    first, second = knee.study.views
    ignored = np.zeros(first.image.shape, bool)
    ignored[5:300, 200:260] = True
    line = np.array([[10.25, 20.5], [30, 44], [50, 90.75]])
    help_given = {"outlines": {"femur": [line]}, "landmarks": {"tibia": {"eminence": line[0]}}, "ignored": ignored}
    study = replace(knee.study, views=(replace(first, name='a;b:"c"%', moment=2, **help_given), mirrored(second)))
    studies.put_study(scene, study, "test")
    pose = turn_about((0.1, 0.2, 0.3), (0, 0, 0), (4, 5, 6))
    studies.add_start(scene, knee.models["femur"], pose)
    back = gathered(reopened(scene), tmp_path)
    for before, after in zip(study.views, back.views, strict=True):
        assert (after.name, after.moment) == (before.name, before.moment)
        assert np.array_equal(after.image, before.image)
        assert np.allclose(after.camera.projection, before.camera.projection)
        assert all(np.array_equal(after.masks[bone], mask) for bone, mask in before.masks.items())
    assert np.array_equal(back.views[0].ignored, ignored)
    assert np.allclose(back.views[0].outlines["femur"][0], line, atol=1e-3)
    assert np.allclose(back.views[0].landmarks["tibia"]["eminence"], line[0], atol=1e-3)
    assert np.allclose(back.start["femur"], pose)


def test_the_opposite_bone_is_saved_with_the_scene_without_its_file_name(scene, reopened, knee, tmp_path):
    bone, file = knee.truth["femur"].mirrored(), tmp_path / "Surname.ply"
    write_surface(file, bone)
    studies.put_study(scene, replace(knee.study, opposite={"femur": file}), "test")
    fresh = reopened(scene)
    node = nodes.find_one(fresh, "extra", opposite="femur")
    assert "Surname" not in node.GetName() + str(nodes.record(node))
    assert surface_error(read_surface(gathered(fresh, tmp_path).opposite["femur"]), bone) < 0.01


@pytest.mark.parametrize("flip", [False, True])
@pytest.mark.parametrize("side", ["left", "right"])
def test_the_overlay_is_where_the_engine_says(scene, knee, side, flip):
    pose = turn_about((0.5, -1.0, 2.0), (0, 0, 0), (100, -50, 20))
    bone = (knee.truth["femur"] if side == "left" else knee.truth["femur"].mirrored()).transformed(pose)
    given = [replace(view, camera=view.camera.transformed(pose), masks={}) for view in knee.study.views]
    given = [mirrored(view) if flip else view for view in given]
    studies.put_study(scene, replace(knee.study, views=tuple(given)), "test")
    outlines = [outline_in_image(bone, view.camera, view.size)[0] for view in given]
    count, fit = len(bone.vertices), Fit(nodes.add_node(scene, "Text", "fit", "fit"))
    shown = [
        ViewDisplay(each, np.zeros((len(each), 3)), view.camera, []) for each, view in zip(outlines, given, strict=True)
    ]
    bones = {"femur": BoneDisplay(bone, np.zeros((count, 3), np.uint8), np.ones(count), np.eye(4))}
    list(fit.show(FitDisplay(bones, shown), radiographs(scene)))
    for view, engine, lines in zip(radiographs(scene), given, outlines, strict=True):
        node, ras = fit.outline(view), [0.0] * 3
        for at, local in list(enumerate(slicer.util.arrayFromModelPoints(node)))[::40]:
            node.TransformPointToWorld(local, ras)
            assert np.abs(engine.camera.project(frames.flipped(ras)) - lines.reshape(-1, 2)[at]).max() < 0.01
            in_volume, to_index = [0.0] * 3, np.linalg.inv(frames.FLIP @ frames.index_to_lps(view.node))
            view.node.TransformPointFromWorld(ras, in_volume)
            assert np.abs(transform_points(to_index, np.array(in_volume))[:2] - lines.reshape(-1, 2)[at]).max() < 0.01
    assert np.allclose(slicer.util.arrayFromModelPoints(fit.bones["femur"]), bone.vertices * (-1, -1, 1))


def test_a_fit_is_shown_aligned_saved_and_exported(scene, reopened, knee, tmp_path):
    fit = started(scene, knee, tmp_path).wait()
    assert fit.report["trusted"] and not fit.outdated
    assert all(surface_error(fit.surface(bone), truth, KNEE) < 1.5 for bone, truth in knee.truth.items())
    fit.start_drrs().wait()
    drr = slicer.util.arrayFromVolume(nodes.find(scene, "drr", fit.node)[0])[0]
    assert np.corrcoef(drr.ravel(), knee.study.views[0].image.ravel())[0, 1] > 0.95

    pose = turn_about((1.2, -0.7, 2.0), (0, 0, 0), (150, -40, 300))
    ct = add_oblique_ct(scene, knee.truth.values(), pose)
    ct_tools.start_comparison(fit, ct, None).wait()
    fresh = reopened(scene)
    (fit,) = fits(fresh)
    for bone, truth in knee.truth.items():
        placed = frames.read_surface_node(nodes.find_one(fresh, "aligned", fit.node, bone=bone))
        assert surface_error(placed.transformed(np.linalg.inv(pose)), truth, KNEE) < 1.5
    assert np.array_equal(stored_model(fit.node.GetNodeReference("SPSSMShapeModel")).modes, knee.models["femur"].modes)

    ct, another = fresh.GetFirstNodeByName("CT"), fresh.AddNewNodeByClass("vtkMRMLScalarVolumeNode")
    aligned = ct_tools.alignments(fit, ct, None)
    assert len(aligned) == 2 and not ct_tools.alignments(fit, another, None)
    segmentation, study = exports.make_segmentation(fit, ct, aligned), gathered(fresh, tmp_path)
    folder = exports.export(tmp_path / "out", fit, segmentation=segmentation, study=study, aligned=aligned)
    assert surface_error(read_surface(folder / "tibia.ply"), fit.surface("tibia")) < 0.001
    assert surface_error(read_surface(folder / "bones.seg.nrrd", 1), read_surface(folder / "femur-on-ct.ply")) < 1
    assert json.loads((folder / "report.json").read_bytes())["trusted"]
    assert len(read_study(folder / "study.json").views) == 2
    assert exports.export(tmp_path / "out", fit) != folder
    assert fit.is_of("left", []) and not fit.is_of("right", []) and not fit.is_of("left", ["tibia"])
    assert not fit.outdated
    nodes.update_record(radiographs(fresh)[0].node, moment=1)
    assert fit.outdated and list(map(fit.has_seen, radiographs(fresh))) == [False, True]


def test_a_cancelled_fit_leaves_nothing(scene, knee, tmp_path):
    job = started(scene, knee, tmp_path)
    while job.poll() and not nodes.find(scene, "outline"):
        time.sleep(0.02)
    assert job.running
    job.cancel()
    assert not any(nodes.find(scene, role) for role in ("fit", "bone", "outline"))


def test_deleting_a_view_stops_the_fit_and_removes_what_the_view_owned(scene, knee, tmp_path):
    job = started(scene, knee, tmp_path)
    scene.RemoveNode(radiographs(scene)[0].node)
    with pytest.raises(InputError, match="deleted"):
        job.wait()
    assert [len(nodes.find(scene, role)) for role in ("fit", "beam", "masks", "detector")] == [0, 1, 1, 1]


def test_a_mark_belongs_to_the_view_that_it_was_drawn_on_and_follows_its_camera(scene, knee, tmp_path):
    first = replace(knee.study.views[0], masks={})
    studies.put_study(scene, replace(knee.study, views=(first, replace(first, name="same camera"))), "test")
    view, mark = radiographs(scene)[1], marks.new_mark(scene, "landmarks", "femur", "notch")
    mark.AddControlPointWorld(*frames.flipped(view.to_world(np.array([100.0, 200.0]))))
    marks.adopt_marks(scene)
    view.set_camera(knee.study.views[1].camera, "file")
    one, other = gathered(scene, tmp_path).views
    assert not one.landmarks and np.allclose(other.landmarks["femur"]["notch"], (100, 200), atol=1e-3)
    mark.SetNthControlPointPositionWorld(0, 0, 0, 0)
    with pytest.raises(InputError, match="off the radiograph"):
        gathered(scene, tmp_path)


def test_each_slice_shows_its_radiograph_whole_and_as_stored(scene, knee):
    given = (knee.study.views[0], mirrored(knee.study.views[1]))
    studies.put_study(scene, replace(knee.study, views=given), "test")
    logics = [slicer.vtkMRMLSliceLogic() for _ in given]
    for slot, logic in enumerate(logics):
        logic.SetMRMLScene(scene)
        logic.AddSliceNode(layouts.slot_name(slot)).SetDimensions(256, 256, 1)
    arrange(scene, Showing())
    for logic, view in zip(logics, radiographs(scene), strict=True):
        assert logic.GetSliceCompositeNode().GetBackgroundVolumeID() == view.node.GetID()
        to_lps = frames.FLIP @ slicer.util.arrayFromVTKMatrix(logic.GetSliceNode().GetXYToRAS())
        corners = view.to_pixels(transform_points(to_lps, np.array([(0, 256, 0), (256, 0, 0)])))
        assert np.allclose(corners, [(-0.5, -0.5, 0), (511.5, 511.5, 0)], atol=0.01)


def test_a_view_of_a_sequence_is_a_copy_of_one_frame(scene):
    run = scene.AddNewNodeByClass("vtkMRMLSequenceNode", "run")
    for number in range(3):
        volume = slicer.vtkMRMLScalarVolumeNode()
        nodes.set_pixels(volume, np.full((40, 50), number, np.uint8))
        run.SetDataNodeAtValue(volume, str(number))
    view = add_from_scene(run, 1)
    view.set_frame(2)
    scene.RemoveNode(run)
    assert view.size == (50, 40) and (view.image == 2).all()
    with pytest.raises(InputError, match="no longer in the scene"):
        view.set_frame(0)


def test_dicom_tags_give_a_rough_camera_that_does_not_mix_with_exact_ones(scene, knee, tmp_path):
    image, camera = knee.study.views[0].image, xa_camera(30, 10, (512, 512))
    write_xa(tmp_path / "a.dcm", image, camera, np.random.default_rng(0))
    write_png(tmp_path / "b.png", image.astype(np.uint8))
    (tmp_path / "b.json").write_text(json.dumps(camera.to_json()))
    tagged, plain = add_file(scene, tmp_path / "a.dcm"), add_file(scene, tmp_path / "b.png")
    cameras.camera_from_geometry(tagged, Acquisition())
    assert np.allclose(tagged.camera.source, camera.source, atol=0.1) and tagged.record["origin"] == "tags"
    with pytest.raises(InputError, match="no camera yet for view 2"):
        gathered(scene, tmp_path)
    cameras.camera_from_file(plain, tmp_path / "b.json", Conventions())
    with pytest.raises(InputError, match="share no frame"):
        gathered(scene, tmp_path)


def xa_file(path, image, **tags):
    write_xa(path, image, xa_camera(30, 10, (512, 512)), np.random.default_rng(0))
    dataset = pydicom.dcmread(path)
    dataset.update(tags)
    dataset.save_as(path)
    return path


def test_tags_are_not_used_for_a_volume_that_was_flipped_since_it_was_read(scene, knee, tmp_path):
    path = xa_file(tmp_path / "a.dcm", knee.study.views[0].image)
    image, volume = read_radiograph(path), scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode")
    nodes.set_pixels(volume, 7 - 2 * image)
    cameras.camera_from_geometry(add_from_scene(volume, path=str(path)), Acquisition())
    nodes.set_pixels(volume, image[:, ::-1])
    with pytest.raises(InputError, match="view 2 differs from its DICOM file"):
        cameras.camera_from_geometry(add_from_scene(volume, path=str(path)), Acquisition())


def test_a_side_that_the_dicom_tags_contradict_is_refused(scene, knee, tmp_path):
    for number, view in enumerate(knee.study.views):
        add_file(scene, xa_file(tmp_path / f"{number}.dcm", view.image, Laterality="R")).set_camera(view.camera, "file")
    with pytest.raises(InputError, match="Laterality of view 1 is right"):
        gathered(scene, tmp_path)


def test_another_frame_keeps_neither_marks_nor_a_camera_that_was_made_for_the_old_one(scene, knee):
    run = scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode")
    nodes.set_pixels(run, np.array([view.image for view in knee.study.views]))
    for origin in ("file", "tags"):
        view = add_from_scene(run)
        view.set_camera(knee.study.views[0].camera, origin)
        marks.add_mark(view, "landmarks", np.array([[5.0, 6.0]]), "femur", "notch")
        stamp = view.stamp
        view.set_frame(1)
        assert not view.marks and view.stamp != stamp and (view.camera is None) == (origin == "tags")


def test_two_instants_from_one_camera_must_differ_in_moment(scene, knee, tmp_path):
    for given in knee.study.views:
        view = add_radiograph(scene, given.image)
        view.set_camera(knee.study.views[0].camera, "file")
    with pytest.raises(InputError, match="its own moment"):
        gathered(scene, tmp_path)
    nodes.update_record(view.node, moment=1)
    assert gathered(scene, tmp_path).moments == [0, 1]


def test_a_scene_that_is_read_into_another_does_not_join_its_study(scene, new_scene, knee, tmp_path):
    other, study = new_scene(), replace(knee.study, views=tuple(replace(view, masks={}) for view in knee.study.views))
    for each in (scene, other):
        studies.put_study(each, study, "test")
    assert other.WriteToMRB(str(tmp_path / "other.mrb")) and scene.ReadFromMRB(str(tmp_path / "other.mrb"), False)
    with pytest.raises(InputError, match="two studies"):
        gathered(scene, tmp_path)


def test_a_deleted_bead_stays_out_until_it_is_placed_again(scene):
    beads = read_phantom("cage")
    camera = c_arm(20, np.random.default_rng(0), (700, 700), beads.mean(axis=0))
    view = add_radiograph(scene, bead_shot(camera, (700, 700), beads).astype(np.float32))
    place_detectors(scene)
    cameras.start_calibration(view, beads).wait()
    assert np.linalg.norm(view.camera.source - camera.source) < 5 and cameras.identified_beads(view) == {}
    markup = cameras.bead_list(view)
    bead = int(markup.GetNthControlPointLabel(3)) - 1
    markup.RemoveNthControlPoint(3)
    cameras.start_calibration(view, beads).wait()
    assert cameras.identified_beads(view) == {bead: None} and not markup.GetNthControlPointSelected(3)
    markup.SetNthControlPointPositionWorld(3, *frames.flipped(view.to_world(camera.project(beads[bead]) + 1)))
    cameras.start_calibration(view, beads).wait()
    assert markup.GetNthControlPointSelected(3)
