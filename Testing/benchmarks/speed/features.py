"""What is timed: each feature's inputs, and how Python, the command line and Slicer do it."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

import spssm
from benchmarks.speed import inputs
from spssm.analysis.cohorts.batch import run_batch
from spssm.analysis.cohorts.evaluation import Plan, evaluate
from spssm.analysis.cohorts.jobs import Workers
from spssm.analysis.ct_comparison import compare
from spssm.analysis.demo import run_demo
from spssm.analysis.measurements import measure_surface
from spssm.analysis.setups import UP, ct_study, framing_shots, simulated_study
from spssm.imaging.acquisition import Acquisition
from spssm.imaging.calibration.matching import read_shots
from spssm.imaging.calibration.phantom import read_phantom
from spssm.imaging.calibration.phantom_fit import calibrate
from spssm.imaging.calibration.results import write_calibrations
from spssm.imaging.ct import read_ct
from spssm.imaging.study_assembly import ViewSource, assemble_study
from spssm.shape.distance import Locator
from spssm.shape.editing.brush import Brush
from spssm.shape.editing.draft import Draft
from spssm.shape.transfer import transfer_partition

LEFT_FEMUR = ("--side", "left", "--bones", "femur")


@dataclass
class Feature:
    """A subclass has those of `python()`, `command()` and `slicer(logic)` that the product offers.

    `command` gives the arguments of `spssm`. `slicer` is a generator: what comes before its `yield` is not timed.
    """

    given: Path
    out: Path
    times: dict[str, int] = field(default_factory=dict)
    """The dimension that is multiplied, if any."""

    dimensions = ()

    def make(self):
        """Write the inputs to `given`."""


class Images(Feature):
    """Reconstruct a femur from bare images, with its results"""

    dimensions, masks = ("pixels", "views", "vertices"), False

    def make(self):
        inputs.femur_study(self.given, self.masks, **self.times)

    def python(self):
        result = spssm.reconstruct(self.given / "study.json", {"femur": self.given / "model.npz"})
        assert spssm.write_results(result, self.out)["trusted"], result.reasons

    def command(self):
        return "reconstruct", self.given / "study.json", f"--model=femur={self.given / 'model.npz'}", "--out", self.out

    def slicer(self, logic):
        from SPSSMReconstructionLib.exports import export

        yield
        export(self.out, _fit_in_slicer(logic, self.given))


class Masks(Images):
    """The same from masks"""

    masks = True


class Build(Feature):
    """Build a model"""

    dimensions = ("shapes",)

    def make(self):
        inputs.training_femurs(self.given, **self.times)

    def python(self):
        spssm.write_model(self.out / "model.npz", spssm.build_model([self.given / "femurs"]))

    def command(self):
        return "build", self.given / "femurs", "--out", self.out / "model.npz"

    def slicer(self, logic):
        from SPSSMReconstructionLib.jobs import Job

        yield
        training = Job("spssm.shape.build:training_set", {"paths": [self.given / "femurs"]}).wait()
        logic.useModel(training.model(), "built")


class Calibrate(Feature):
    """Calibrate"""

    dimensions = ("pixels", "views")

    def make(self):
        inputs.cage_shots(self.given, **self.times)

    def python(self):
        calibrations, refused = calibrate(read_shots([self.given / "shots"]), read_phantom("cage"))
        assert not refused, refused
        write_calibrations(self.out, calibrations)

    def command(self):
        return "calibrate", self.given / "shots", "--phantom", "cage", "--out", self.out

    def slicer(self, logic):
        from SPSSMReconstructionLib.cameras import start_calibration
        from SPSSMReconstructionLib.radiographs import add_file

        yield
        for file in sorted((self.given / "shots").iterdir()):
            start_calibration(add_file(logic.scene, file), read_phantom("cage")).wait()


class Study(Feature):
    """Make a study from a frame of each DICOM run"""

    dimensions, frame = ("pixels", "frames"), 29

    def make(self):
        inputs.dicom_runs(self.given, **self.times)

    @property
    def runs(self):
        return sorted(self.given.glob("*.dcm"))

    def python(self):
        study = assemble_study([ViewSource(run, [self.frame]) for run in self.runs], "left", ["femur"])
        spssm.write_study(self.out / "study.json", study)

    def command(self):
        return "study", *self.runs, "--frames", self.frame, *LEFT_FEMUR, "--out", self.out / "study.json"

    def slicer(self, logic):
        from SPSSMReconstructionLib.cameras import camera_from_geometry
        from SPSSMReconstructionLib.radiographs import add_file

        yield
        for run in self.runs:
            view = add_file(logic.scene, run)
            view.set_frame(self.frame)
            camera_from_geometry(view, Acquisition())
        logic.getParameterNode().side = "left"
        spssm.write_study(self.out / "study.json", logic.study())


class Simulation(Feature):
    @property
    def angles(self):
        return np.linspace(0, 90, 2 * self.times.get("views", 1)).tolist()

    @property
    def size(self):
        return inputs.scaled((512, 512), self.times.get("pixels", 1))

    def shots(self, points):
        return framing_shots(points, UP, self.angles, self.size, 800)

    def command(self):
        placement = "--angles", *self.angles, "--size", *self.size
        return "simulate", self.given / self.source, *LEFT_FEMUR, *placement, "--out", self.out


class Mesh(Simulation):
    """Simulate radiographs of a mesh"""

    dimensions, source = ("pixels", "views", "vertices"), "femur.ply"

    def make(self):
        inputs.femur_surface(self.given, self.times.get("vertices", 1))

    def python(self):
        femur = spssm.read_surface(self.given / self.source)
        study = simulated_study({"femur": femur}, "left", self.shots(femur.vertices))
        spssm.write_study(self.out / "study.json", study)


class Ct(Simulation):
    """Simulate radiographs of a CT"""

    dimensions, source = ("voxels", "views"), "ct.nrrd"

    def make(self):
        inputs.knee_ct(self.given, self.times.get("voxels", 1))

    def python(self):
        ct = read_ct(self.given / self.source)
        spssm.write_study(self.out / "study.json", ct_study(ct, "left", ["femur"], self.shots(ct.bone_points())))

    def slicer(self, logic):
        from slicer.util import loadVolume

        from SPSSMReconstructionLib.ct_tools import start_ct_study

        ct = loadVolume(str(self.given / self.source))
        yield
        start_ct_study(ct, "left", ["femur"], self.angles, lambda study: logic.useStudy(study, "CT")).wait()


class Measure(Feature):
    """Measure a surface"""

    dimensions = ("vertices",)

    def make(self):
        inputs.femur_surface(self.given, **self.times)

    def python(self):
        measure_surface(spssm.read_surface(self.given / "femur.ply"))

    def command(self):
        return "measure", self.given / "femur.ply"


class Align(Feature):
    """Align a femur to a CT"""

    dimensions = ("voxels",)

    def make(self):
        inputs.knee_ct(self.given, **self.times)
        inputs.femur_surface(self.given)
        inputs.femur_study(self.given, masks=True)

    def python(self):
        femur = spssm.read_surface(self.given / "femur.ply")
        compare({"femur": (femur, np.ones(len(femur.vertices), bool))}, "left", read_ct(self.given / "ct.nrrd"))

    def slicer(self, logic):
        from slicer.util import loadVolume

        from SPSSMReconstructionLib.ct_tools import start_comparison

        fit, ct = _fit_in_slicer(logic, self.given), loadVolume(str(self.given / "ct.nrrd"))
        yield
        start_comparison(fit, ct, None).wait()


class Partition(Feature):
    """Transfer a partition, and paint 100 dabs on it"""

    dimensions = ("vertices",)

    def make(self):
        inputs.femur_model(self.given, **self.times)

    def python(self):
        mean = spssm.read_model(self.given / "model.npz").mean
        draft = Draft.of(transfer_partition(spssm.shipped_model("femur").partitions["anatomical"], mean))
        for vertices in _dabs(Brush(mean)):
            draft = draft.assigned(vertices, 0)

    def slicer(self, logic):
        from SPSSMPartitionEditorLib.partition_node import add_partition_node
        from SPSSMPartitionEditorLib.session import Session
        from SPSSMReconstructionLib.jobs import Job

        yield
        model, preset = (
            spssm.read_model(self.given / "model.npz"),
            spssm.shipped_model("femur").partitions["anatomical"],
        )
        partition = Job("spssm.shape.transfer:transfer_partition", {"partition": preset, "surface": model.mean}).wait()
        session = Session(add_partition_node(logic.scene, model, partition, "partition"))
        session.open()
        for vertices in _dabs(session.brush):
            session.stroke(vertices, 0, self)
        session.close()


class Batch(Feature):
    """Run a batch on two workers"""

    dimensions = ("studies",)

    def make(self):
        inputs.small_studies(self.given, **self.times)

    def python(self):
        rows = run_batch(self.given / "studies", self.out, {}, Workers(2))
        assert {row["status"] for row in rows} == {"trusted"}

    def command(self):
        return "batch", self.given / "studies", "--workers", 2, "--out", self.out


class Evaluate(Feature):
    """Evaluate one left-out femur on two workers"""

    def make(self):
        inputs.training_femurs(self.given)

    def python(self):
        evaluate(
            Plan([self.given / "femurs"], subjects=1, experiment="pairs", methods=["default"]), self.out, Workers(2)
        )

    def command(self):
        plan = "--subjects", 1, "--experiment", "pairs", "--methods", "default"
        return "evaluate", self.given / "femurs", *plan, "--workers", 2, "--out", self.out


class Demo(Feature):
    """Run the demo"""

    def python(self):
        run_demo(self.out)

    def command(self):
        return "demo", "--out", self.out


class Help(Feature):
    """`spssm --help`"""

    def command(self):
        return ("--help",)


FEATURES = {
    kind.__name__.lower(): kind
    for kind in (
        Images,
        Masks,
        Build,
        Calibrate,
        Study,
        Mesh,
        Ct,
        Measure,
        Align,
        Partition,
        Batch,
        Evaluate,
        Demo,
        Help,
    )
}


def _fit_in_slicer(logic, folder):
    logic.loadStudy(folder / "study.json")
    logic.useModel(spssm.read_model(folder / "model.npz"), "model")
    return logic.reconstruct()


def _dabs(brush):
    """The vertices under a brush of 8 mm at 100 places down the front of the bone."""
    locator, points = Locator(brush.surface), brush.surface.vertices
    for place in np.linspace(points[points[:, 2].argmax()], points[points[:, 2].argmin()], 100) - (0, 20, 0):
        yield brush.footprint(locator.closest(place[None]), 8).vertices
