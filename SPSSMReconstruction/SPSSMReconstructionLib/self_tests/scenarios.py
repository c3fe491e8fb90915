"""What a person does with the panels, and what must come of it."""

import json
from dataclasses import replace

import numpy as np
import slicer
from scipy import ndimage
from vtkmodules.vtkRenderingCore import vtkWindowToImageFilter

from spssm import read_study, read_surface, write_study
from spssm.analysis.display import outline_in_image
from spssm.analysis.examples import knee_example
from spssm.analysis.setups import shots_around
from spssm.imaging.calibration.phantom import read_phantom
from spssm.imaging.radiograph import write_png
from spssm.imaging.study import Study, View
from spssm.rigid import turn_about
from spssm.shape.distance import Locator, surface_error
from SPSSMReconstructionLib import cameras, frames, layouts, nodes
from SPSSMReconstructionLib.fits import SEEN, UNCERTAINTY, fits, running_fit
from SPSSMReconstructionLib.self_tests.driver import Driver
from SPSSMReconstructionLib.self_tests.synthetic import add_oblique_ct, bead_shot, mirrored

FEMUR_ERROR_MM = 2.2
KNEE_ERROR_MM = 1.5
KNEE = np.zeros(3), 80.0


def logic_alone(user: Driver) -> None:
    example = knee_example("right", masks=True)
    write_study(user.folder / "knee.json", replace(example.study, views=tuple(map(mirrored, example.study.views))))
    user.logic.loadStudy(user.folder / "knee.json")
    for bone, model in example.models.items():
        user.logic.useModel(model, bone)
    fit = user.logic.reconstruct()
    for bone, truth in example.truth.items():
        assert surface_error(frames.read_surface_node(fit.bones[bone]), truth, KNEE) < KNEE_ERROR_MM
    for slot, view in enumerate(user.views):
        assert user.drawn("outline", fit.node, view.node) == [layouts.slot_name(slot)]
        assert set(user.logic.study().views[slot].masks) == {"femur", "tibia"}


def femur_from_example_to_export(user: Driver) -> None:
    assert "two radiographs" in user.message
    user.press(user.open("images").femurExampleButton)
    truth = frames.read_surface_node(user.workflow.chosen.reference)
    user.press(user.open("fit").fitButton)
    first, ui = user.fit, user.steps["inspect"].ui
    assert user.workflow.chosen.step == "inspect" and "agrees" in ui.verdictLabel.text
    assert surface_error(first.surface("femur"), truth) < FEMUR_ERROR_MM
    assert ui.residualTable.rowCount == 4
    outline = nodes.find(user.scene, "outline")[0].GetPolyData()
    assert np.ptp(outline.GetCellData().GetArray(nodes.COLORS).GetRange()) > 0

    user.choose(ui.coloringBox, "uncertainty")
    assert first.bones["femur"].GetDisplayNode().GetActiveScalarName() == UNCERTAINTY
    ui.measurementTable.selectRow(0)
    user.click(ui.lookButton)
    assert user.drawn("axes", first.node) == [layouts.MAIN_3D]
    eye = slicer.app.layoutManager().threeDWidget(0).threeDView().cameraNode().GetPosition()
    assert np.linalg.norm(frames.flipped(eye) - user.logic.study().views[0].camera.source) < 1
    ui.blendSlider.value = 0.5
    user.finish()
    assert len(nodes.find(user.scene, "drr", first.node)) == 4
    ui.blendSlider.value = 0

    view, camera = user.views[1], user.logic.study().views[1].camera
    edge = outline_in_image(truth, camera, view.size)[0][:, 0]
    shaft = np.array([min(edge[np.abs(edge[:, 1] - row) < 6], key=lambda pixel: pixel[0]) for row in (780, 840, 900)])
    user.click(ui.correctButton)
    user.click_pixels(1, view, shaft, finish=True)
    (correction,) = user.logic.study().views[1].outlines["femur"]
    assert np.abs(correction[[0, -1]] - shaft[[0, -1]]).max() < max(view.size) / user.slice_view(1).width * 2
    user.press(ui.refitButton)
    assert user.fit != first and surface_error(user.fit.surface("femur"), truth) < FEMUR_ERROR_MM
    ui.otherFitSelector.setCurrentNode(first.node)
    user.settle()
    assert user.drawn("bone", first.node) == [layouts.OTHER_3D]
    assert user.drawn("outline", first.node, user.views[0].node) == [layouts.slot_name(1)]

    ui = user.open("export")
    ui.folderEdit.currentPath = str(user.folder)
    user.press(ui.exportButton)
    folder = user.folder / "reconstruction-1"
    assert surface_error(read_surface(folder / "femur.ply"), user.fit.surface("femur")) < 0.001
    assert surface_error(read_surface(folder / "bones.seg.nrrd"), user.fit.surface("femur")) < 0.4
    assert json.loads((folder / "report.json").read_bytes())["trusted"] and (folder / "report.html").is_file()
    assert len(read_study(folder / "study.json").views[1].outlines["femur"]) == 1

    user.choose(user.open("fit").sideBox, "right")
    assert "agrees" not in user.open("inspect").verdictLabel.text
    user.click(user.open("export").exportButton)
    assert "fit again" in user.message and not (user.folder / "reconstruction-2").exists()
    with user.answering(False):
        user.click(user.open("images").clearButton)
    assert len(user.views) == 4


def knee_from_files_to_oblique_ct(user: Driver) -> None:
    example, images, calibration = knee_example(), user.steps["images"], user.steps["calibration"]
    for number, view in enumerate(example.study.views):
        write_png(user.folder / f"{number}.png", view.image.astype(np.uint8))
        (user.folder / f"{number}.json").write_text(json.dumps(view.camera.to_json()))
    images.attempt(images.add_files, [user.folder / "0.png"])
    images.ui.sourceSelector.setCurrentNode(slicer.util.loadVolume(str(user.folder / "1.png"), {"singleFile": True}))
    user.press(images.ui.addNodeButton)
    assert np.array_equal(user.views[1].image, example.study.views[1].image)
    user.open("calibration").viewSelector.setCurrentNode(user.views[0].node)
    assert "No camera yet for view 1, view 2" in user.message
    for number in range(2):
        calibration.attempt(calibration.use_camera_file, user.folder / f"{number}.json")
    ui = user.open("fit")
    assert "Choose the side" in user.message and not ui.fitButton.enabled
    user.choose(ui.sideBox, "left")
    user.choose(ui.bonesBox, "femur tibia")
    for bone, model in example.models.items():
        user.logic.useModel(model, bone)
    notch = example.study.views[1].camera.project(
        example.models["femur"].landmark("notch", example.truth["femur"].vertices)
    )
    ui.helpBox.collapsed = False
    ui.landmarkBox.currentIndex = ui.landmarkBox.findData("notch")
    user.click(ui.landmarkButton)
    user.click_pixels(1, user.views[1], notch[None])
    assert np.abs(user.logic.study().views[1].landmarks["femur"]["notch"] - notch).max() < 3
    user.press(ui.fitButton)
    for bone, truth in example.truth.items():
        assert surface_error(user.fit.surface(bone), truth, KNEE) < KNEE_ERROR_MM

    pose, ui = turn_about((1.2, -0.7, 2.0), (0, 0, 0), (150, -40, 300)), user.open("ct")
    ui.ctSelector.setCurrentNode(add_oblique_ct(user.scene, example.truth.values(), pose))
    reference = user.scene.AddNewNodeByClass("vtkMRMLModelNode", "true femur")
    frames.write_surface_node(reference, example.truth["femur"].transformed(pose))
    ui.referenceSelector.setCurrentNode(reference)
    user.settle()
    user.press(ui.alignButton)
    assert float(ui.distanceTable.item(0, 1).text().split()[0]) < KNEE_ERROR_MM

    def check_alignment() -> None:
        for bone, truth in example.truth.items():
            (aligned,) = nodes.find(user.scene, "aligned", user.fit.node, bone=bone)
            seen = frames.point_array(user.fit.bones[bone].GetPolyData(), SEEN) > 0
            gaps = Locator(truth.transformed(pose)).distances(frames.read_surface_node(aligned).vertices[seen])
            assert gaps.mean() < KNEE_ERROR_MM and aligned.GetDisplayNode().IsDisplayableInView("vtkMRMLSliceNodeRed")

    check_alignment()
    before, saved = user.logic.study(), user.folder / "scene.mrb"
    assert slicer.util.saveScene(str(saved))
    user.scene.Clear(False)
    for file in set(user.folder.iterdir()) - {saved}:
        file.unlink()
    slicer.util.loadScene(str(saved))
    user.settle(0.3)
    assert slicer.app.layoutManager().layout == layouts.CT and not user.fit.outdated
    check_alignment()
    after = user.logic.study()
    assert np.allclose(
        after.views[1].landmarks["femur"]["notch"], before.views[1].landmarks["femur"]["notch"], atol=0.01
    )
    assert np.array_equal(user.logic.model("tibia")[1].modes, example.models["tibia"].modes)
    assert "agrees" in user.open("inspect").verdictLabel.text
    assert user.drawn("outline", user.fit.node, user.views[1].node) == [layouts.slot_name(1)]
    ct = user.workflow.chosen.ct
    user.logic.newStudy()
    ui = user.open("ct")
    assert ui.ctSelector.currentNode() is None, "a CT does not carry over to the next patient"
    ui.ctSelector.setCurrentNode(ct)
    ui.simulationBox.collapsed = False
    user.choose(ui.sideBox, "left")
    ui.anglesEdit.text = "0 45 90"
    user.press(ui.radiographsButton)
    assert len(user.views) == 3 and not fits(user.scene) and user.workflow.chosen.ct is ct


def cancel_delete_and_close(user: Driver) -> None:
    example = knee_example(pairs=2)
    user.logic.useStudy(replace(example.study, bones=("femur",)), "test")
    ui = user.open("fit")

    def fit_until_it_shows() -> None:
        user.click(ui.fitButton)
        user.wait_until(lambda: nodes.find(user.scene, "outline") or not user.workflow.bar.busy)
        assert user.workflow.bar.busy and not ui.fitButton.enabled

    def check_nothing_is_left() -> None:
        user.wait_until(lambda: not user.workflow.bar.busy)
        user.settle()
        assert not any(nodes.find(user.scene, role) for role in ("fit", "bone", "outline"))

    fit_until_it_shows()
    user.click(user.workflow.bar.cancelButton)
    check_nothing_is_left()

    user.click(ui.fitButton)
    user.scene.RemoveNode(user.views[0].node)
    check_nothing_is_left()
    assert "was deleted" in user.message and len(nodes.find(user.scene, "beam")) == 3

    fit_until_it_shows()
    job = user.workflow.bar.job
    user.scene.Clear(False)
    check_nothing_is_left()
    assert not job.running and running_fit(user.scene) is None and user.steps["images"].ui.viewTable.rowCount == 0


def calibration_by_phantom_and_angles(user: Driver) -> None:
    beads, step = read_phantom("cage"), user.steps["calibration"]
    (shot,) = shots_around(beads.mean(axis=0), [20], (700, 700), 1.5 * np.ptp(beads, axis=0).max(), 700)
    image, truth = bead_shot(shot.camera, shot.size, beads), shot.camera.project(beads)
    run = user.scene.AddNewNodeByClass("vtkMRMLSequenceNode", "run")
    for number, frame in enumerate((np.zeros_like(image), image)):
        volume = slicer.vtkMRMLScalarVolumeNode()
        nodes.set_pixels(volume, frame)
        run.SetDataNodeAtValue(volume, str(number))
    ui = user.open("images")
    ui.sourceSelector.setCurrentNode(run)
    user.press(ui.addNodeButton)
    ui.frameBox.value = 1
    ui, (view,) = user.open("calibration"), user.views
    user.press(ui.calibrateButton)
    assert view.camera and np.abs(view.camera.project(beads) - truth).max() < 0.5
    assert user.drawn("beads", view.node) == user.drawn("residuals", view.node) == [layouts.slot_name(0)]

    markup = cameras.bead_list(view)
    label = markup.GetNthControlPointLabel(
        next(at for at in range(len(beads)) if markup.GetNthControlPointSelected(at))
    )
    markup.RemoveNthControlPoint(markup.GetControlPointIndexByLabel(label))
    user.press(ui.calibrateButton)
    assert not markup.GetNthControlPointSelected(markup.GetControlPointIndexByLabel(label))
    ui.beadBox.value = int(label)
    user.click(ui.placeBeadButton)
    user.click_pixels(0, view, truth[[int(label) - 1]])
    user.press(ui.calibrateButton)
    assert markup.GetNthControlPointSelected(markup.GetControlPointIndexByLabel(label))

    user.click(ui.geometryButton)
    assert "“Detector distance”" in user.message
    for name, text in {
        "detector": "1000",
        "patient": "800",
        "pixel": "0,4",
        "angle": "AP",
        "orientation": "L,F",
    }.items():
        getattr(ui, f"{name}Edit").text = text
    user.press(ui.geometryButton)
    assert view.camera and np.allclose(view.camera.source, (0, -800, 0)) and step.error == ""
    with user.answering(True):
        user.click(user.open("images").clearButton)
    assert not ui.pixelEdit.text, "what was typed does not carry over to the next patient"


def overlay_on_screen(user: Driver) -> None:
    """A cross drawn at a pixel covers that pixel of the rendered radiograph, mirrored or not."""
    image, pixel = np.zeros((48, 64), np.float32), np.array([20.0, 11.0])
    image[9:14, 18:23] = 1
    shots = shots_around((10, -20, 30), (25, 100), (64, 48), 200, 800)
    plain = [View(image, shot.camera.transformed(turn_about((0.4, 1, 2), (5, 5, 5)))) for shot in shots]
    user.logic.useStudy(Study("left", ("femur",), (plain[0], replace(mirrored(plain[1]), image=image))), "test")
    user.open("fit")
    user.settle(0.3)
    for slot, view in enumerate(user.views):
        window = user.slice_view(slot)
        before = _rendered(window)
        view.draw("start outline", pixel + np.array([[(-5, 0), (5, 0)], [(0, -5), (0, 5)]]), color=(1.0, 0.0, 0.0))
        user.settle()
        after, zoom = (
            _rendered(window),
            np.ptp(user.on_screen(slot, view.to_world(pixel + np.array([(0, 0), (1, 0)])))[:, 0]),
        )
        patches, _ = ndimage.label(before[..., 2] > 128)
        bright = ndimage.center_of_mass(patches == np.bincount(patches[patches > 0]).argmax())
        red = ndimage.center_of_mass((after[..., 0] > 200) & (after[..., 2] < 50))
        assert np.abs(np.subtract(bright, red)).max() / zoom < 0.5
        assert bright[0] > len(before) / 2 and bright[1] < before.shape[1] / 2, "the image is shown as it is stored"


def _rendered(window: slicer.qMRMLSliceView) -> np.ndarray:
    window.forceRender()
    grab = vtkWindowToImageFilter()
    grab.SetInput(window.renderWindow())
    grab.Update()
    return nodes.image_array(grab.GetOutput())[0].copy()
