"""The demonstration: a twisted femur that its model has not seen, by the first paper's two methods and by ours."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path

from spssm import __version__
from spssm.analysis.examples import femur_example
from spssm.analysis.folders import indexed_folder
from spssm.analysis.measurements import measure
from spssm.analysis.results.output import write_results
from spssm.fitting.reconstruction import reconstruct
from spssm.imaging.study_files import write_study
from spssm.progress import Progress, silent
from spssm.shape.distance import surface_error
from spssm.shape.model_files import write_model
from spssm.shape.surface import Surface
from spssm.shape.surface_files import write_surface

INDEX, BARE_STUDY, MASKED_STUDY = "demo.json", "demo-study.json", "demo-masked.json"
TRUTH, MODEL = "demo-truth.ply", "demo-model.npz"
GETS_MASKS = {"ssm": True, "spssm": True, "default": False}


@dataclass(frozen=True)
class Outcome:
    method: str
    masks: bool
    error_mm: float
    anteversion_deg: float
    trusted: bool


@dataclass(frozen=True)
class Demo:
    true_anteversion_deg: float
    outcomes: list[Outcome]


def run_demo(folder: Path, progress: Progress = silent) -> Demo:
    """Write the studies, the true surface and the model to `folder`, and each method's results to a folder in it."""
    with indexed_folder(folder, INDEX) as (scratch, index):
        progress(0.0, "Imaging the femur")
        example = femur_example(masks=True)
        masked, truth, model = example.study, example.truth["femur"], example.models["femur"]
        bare = replace(masked, views=tuple(replace(view, masks={}) for view in masked.views))

        def anteversion(femur: Surface) -> float:
            return float(measure(model, femur.vertices)["anteversion_deg"].value)

        demo = Demo(anteversion(truth), [])
        for done, (method, masks) in enumerate(GETS_MASKS.items()):
            progress((done + 0.2) / len(GETS_MASKS), f"Reconstructing it with the {method} method")
            result = reconstruct(masked if masks else bare, example.models, method=method)
            write_results(result, folder / method)
            femur = result.bones["femur"].surface
            error = surface_error(femur, truth)
            demo.outcomes.append(Outcome(method, masks, error, anteversion(femur), result.trusted))
        write_study(scratch / BARE_STUDY, bare)
        write_study(scratch / MASKED_STUDY, masked)
        write_surface(scratch / TRUTH, truth)
        write_model(scratch / MODEL, model)
        index |= {"version": 1, "spssm": __version__, **asdict(demo)}
    progress(1.0, "Done")
    return demo
