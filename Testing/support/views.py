"""Slicer's own 3D view without Qt, from slicer-core, and a mouse to use in it."""

import numpy as np
import slicer
import vtkmodules.vtkRenderingOpenGL2  # noqa: F401
from vtkmodules.vtkRenderingCore import vtkInteractorStyle3D, vtkRenderer, vtkRenderWindow, vtkRenderWindowInteractor

from SPSSMPartitionEditorLib.pointer import Pointer

MANAGERS = ("Camera", "Model", "Markups")


def application(scene):
    """The logic that views and markups need. Keep it alive."""
    logic, markups = slicer.vtkSlicerApplicationLogic(), slicer.vtkSlicerMarkupsLogic()
    logic.SetMRMLScene(scene)
    markups.SetMRMLApplicationLogic(logic)
    markups.SetMRMLScene(scene)
    logic.SetModuleLogic("Markups", markups)
    return logic, markups


class View:
    def __init__(self, session, logic, size=(600, 500)):
        scene = logic.GetMRMLScene()
        self.renderer, self.window, self.interactor = vtkRenderer(), vtkRenderWindow(), vtkRenderWindowInteractor()
        self.window.SetOffScreenRendering(True)
        self.window.SetSize(*size)
        self.window.AddRenderer(self.renderer)
        self.interactor.SetRenderWindow(self.window)
        self.interactor.SetInteractorStyle(vtkInteractorStyle3D())
        self.interactor.Enable()
        self.node = slicer.vtkMRMLViewNode()
        self.node.SetLayoutName(str(scene.GetNumberOfNodesByClass("vtkMRMLViewNode") + 1))
        scene.AddNode(self.node)
        factory = slicer.vtkMRMLThreeDViewDisplayableManagerFactory.GetInstance()
        factory.SetMRMLApplicationLogic(logic)
        for name in (f"vtkMRML{kind}DisplayableManager" for kind in MANAGERS):
            if not factory.IsDisplayableManagerRegistered(name):
                factory.RegisterDisplayableManager(name)
        self.managers = factory.InstantiateDisplayableManagers(self.renderer)
        self.managers.UnRegister(None)
        self.style = slicer.vtkMRMLThreeDViewInteractorStyle()
        self.style.SetDisplayableManagers(self.managers)
        self.style.SetInteractor(self.interactor)
        self.managers.SetMRMLDisplayableNode(self.node)
        self.refusals = []
        self.pointer = Pointer(session, self.interactor, self.node, self.refusals.append)

    def close(self):
        self.pointer.close()
        self.managers.SetMRMLDisplayableNode(None)
        self.window.Finalize()

    @property
    def camera(self):
        return self.renderer.GetActiveCamera()

    def look_at(self, point, direction=(0, 1, 0), distance=300):
        self.camera.SetFocalPoint(*point)
        self.camera.SetPosition(*(point + distance * np.array(direction)))
        self.camera.SetViewUp(0, 0, 1)
        self.renderer.ResetCameraClippingRange()

    def pixel(self, point):
        self.renderer.SetWorldPoint(*point, 1)
        self.renderer.WorldToDisplay()
        return np.rint(self.renderer.GetDisplayPoint()[:2]).astype(int)

    def send(self, event, pixel, shift=False, alt=False):
        self.interactor.SetEventInformation(*map(int, pixel), 0, shift)
        self.interactor.SetAltKey(alt)
        self.interactor.InvokeEvent(event + "Event")

    def drag(self, *pixels, **keys):
        """With one pixel, a click."""
        self.send("MouseMove", pixels[0], **keys)
        self.send("LeftButtonPress", pixels[0], **keys)
        for pixel in pixels[1:]:
            self.send("MouseMove", pixel, **keys)
        self.send("LeftButtonRelease", pixels[-1], **keys)
