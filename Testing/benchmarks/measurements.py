"""Measurements against raters, a known turn and a change of pose: `python -m benchmarks.measurements`."""

import numpy as np

from spssm.analysis.measurements import measure_surface
from spssm.shape.surface_files import read_surface
from support import DATA
from support.raters import rated
from support.surfaces import random_pose


def main():
    rows = []
    for seed, truth in enumerate(sorted((DATA / "studies" / "femur-normal").glob("*.truth.json"))):
        path, head_centre, anteversion = rated(truth)
        surface = read_surface(path)
        found = measure_surface(surface).measurements
        turned = measure_surface(read_surface(path.with_stem("anteversion"))).measurements
        moved = measure_surface(surface.transformed(random_pose(seed, mirrored=True))).measurements
        rows.append(
            {
                "head centre against the raters, mm": np.linalg.norm(found["head_centre_mm"].value - head_centre),
                "anteversion against the raters, degrees": abs(found["anteversion_deg"].value - anteversion),
                **{f"30 degree turn, {key}": turned[key].value - found[key].value for key in found if "antev" in key},
                "largest change with pose and mirroring": max(
                    abs(moved[key].value - found[key].value) for key in found if key != "head_centre_mm"
                ),
            }
        )
    for name in rows[0]:
        values = [row[name] for row in rows]
        print(f"{name}: mean {np.mean(values):.2f}, from {min(values):.2f} to {max(values):.2f}")


if __name__ == "__main__":
    main()
