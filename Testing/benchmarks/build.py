"""`spssm build` on 50 femurs, and its registration against rustcpd: `python -m benchmarks.build`.

Needs `pip install rustcpd`. It is given the same template, already of the right side, size and pose, for nothing.
"""

import time

import numpy as np
import rustcpd

from spssm.shape.build import training_set
from spssm.shape.deformation import folded_triangles
from spssm.shape.distance import Locator, even_samples, surface_error
from spssm.shape.registration import identify
from spssm.shape.surface_files import read_surface
from support import DATA

COMPARED = 3
# Points on each surface, the kernel's rank, width and stiffness, the neighbours per point, and the iterations.
RUSTCPD_SETTINGS = ((5000, 300, 0.2, 20, 5, 30), (10_000, 600, 0.12, 100, 5, 40), (10_000, 1000, 0.08, 300, 5, 40))


def turned_over(mesh, original):
    """How many triangles face against the original surface beneath them."""
    places = Locator(original).closest(mesh.vertices[mesh.triangles].mean(axis=1))
    return int(np.sum(np.einsum("td,td->t", mesh.area_vectors, places.interpolation @ original.normals) <= 0))


def whole_build():
    wall, cpu = time.perf_counter(), time.process_time()
    training = training_set([DATA / "bones" / "smir50"])
    training.model()
    quality = training.quality
    print(f"{len(training.used)} femurs: {time.perf_counter() - wall:.0f} s, {time.process_time() - cpu:.0f} CPU s")
    errors = [each.error_mm for each in training.used]
    print(f"error: mean {np.mean(errors):.3f} mm, worst {max(errors):.3f} mm")
    print("folded triangles:", sum(folded_triangles(each.mesh).sum() for each in training.used))
    print(
        "facing against the original:", sum(turned_over(each.mesh, read_surface(each.name)) for each in training.used)
    )
    print("with 10 modes:", {name: round(float(values[9]), 3) for name, values in vars(quality).items()})


def with_rustcpd(start, surface, count, rank, width, stiffness, neighbours, iterations):
    source = start.vertices[np.linspace(0, len(start.vertices) - 1, min(count, len(start.vertices))).astype(int)]
    fit = rustcpd.register_deformable(
        even_samples(surface, 2 * count).points,
        source,
        alpha=stiffness,
        beta=width,
        low_rank=rank,
        low_rank_method="pivoted_cholesky",
        normalize=True,
        k=neighbours,
        max_iterations=iterations,
        tolerance=1e-7,
        parallel=False,
    )
    return start.with_vertices(fit.transform(start.vertices))


def against_rustcpd():
    results = {}
    for file in sorted((DATA / "bones" / "smir50").glob("*.ply"))[:COMPARED]:
        surface = read_surface(file)
        match = identify(surface)
        start = match.in_surface_frame(match.model.mean)
        for settings in (None, *RUSTCPD_SETTINGS):
            cpu = time.process_time()
            mesh = with_rustcpd(start, surface, *settings) if settings else identify(surface).registered
            row = time.process_time() - cpu, surface_error(mesh, surface), folded_triangles(mesh).sum()
            results.setdefault(f"rustcpd {settings}" if settings else "spssm", []).append(row)
    for name, rows in results.items():
        print("{}: {:.2f} CPU s, {:.2f} mm, {:.0f} folded".format(name, *np.mean(rows, axis=0)))


if __name__ == "__main__":
    whole_build()
    against_rustcpd()
