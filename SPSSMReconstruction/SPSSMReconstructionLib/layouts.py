"""The view layouts. They are registered at start-up, since a saved scene holds only its layout's number."""

import slicer

SLOTS = 6
"""Radiographs on screen at once."""
FIRST = 7740
"""The layout for N radiographs is this plus N."""
COMPARE, CT = FIRST + SLOTS + 1, FIRST + SLOTS + 2
MAIN_3D, OTHER_3D, CT_3D = "1", "SPSSMOther", "SPSSMCT"
CT_SLICES = ("Red", "Green", "Yellow")


def slot_name(slot: int) -> str:
    return f"SPSSM{slot + 1}"


def register(layout_node: slicer.vtkMRMLLayoutNode) -> None:
    slots = [
        _view("Slice", slot_name(slot), orientation="Coronal", viewlabel=f"X{slot + 1}", viewcolor="#b8c4d0")
        for slot in range(SLOTS)
    ]
    main = _view("View", MAIN_3D, viewlabel="1")
    layouts = {}
    for count in range(1, SLOTS + 1):
        across = 1 if count < 3 else 2
        rows = [_box("horizontal", *slots[at : min(at + across, count)]) for at in range(0, count, across)]
        layouts[FIRST + count] = _box("horizontal", _box("vertical", *rows), main, sizes=(400 + 100 * across, 450))
    other = _view("View", OTHER_3D, viewlabel="2")
    layouts[COMPARE] = _box("vertical", _box("horizontal", *slots[:2]), _box("horizontal", main, other))
    red, green, yellow = (_view("Slice", name) for name in CT_SLICES)
    top = _box("horizontal", red, _view("View", CT_3D, viewlabel="CT"))
    layouts[CT] = _box("vertical", top, _box("horizontal", green, yellow))
    # Each change of the node would redraw all views.
    with slicer.util.NodeModify(layout_node):
        for number, description in layouts.items():
            if not layout_node.IsLayoutDescription(number):
                layout_node.AddLayoutDescription(number, description)


def _view(kind: str, tag: str, **properties: str) -> str:
    entries = "".join(
        f'<property name="{key}" action="default">{value}</property>' for key, value in properties.items()
    )
    return f'<view class="vtkMRML{kind}Node" singletontag="{tag}">{entries}</view>'


def _box(direction: str, *items: str, sizes: tuple[int, ...] = ()) -> str:
    tags = [f'<item splitSize="{size}">' for size in sizes] or ["<item>"] * len(items)
    content = "".join(f"{tag}{item}</item>" for tag, item in zip(tags, items, strict=True))
    return f'<layout type="{direction}" split="{str(bool(sizes)).lower()}">{content}</layout>'
