set(MODULE_NAME SPSSMPartitionEditor)

set(MODULE_PYTHON_SCRIPTS
  ${MODULE_NAME}.py
  ${MODULE_NAME}Lib/__init__.py
  ${MODULE_NAME}Lib/canvas.py
  ${MODULE_NAME}Lib/markup_tools.py
  ${MODULE_NAME}Lib/panels/__init__.py
  ${MODULE_NAME}Lib/panels/editor.py
  ${MODULE_NAME}Lib/panels/files.py
  ${MODULE_NAME}Lib/panels/model.py
  ${MODULE_NAME}Lib/panels/parameters.py
  ${MODULE_NAME}Lib/panels/preview.py
  ${MODULE_NAME}Lib/panels/segments.py
  ${MODULE_NAME}Lib/panels/toolbox.py
  ${MODULE_NAME}Lib/panels/views.py
  ${MODULE_NAME}Lib/partition_node.py
  ${MODULE_NAME}Lib/pointer.py
  ${MODULE_NAME}Lib/self_tests/__init__.py
  ${MODULE_NAME}Lib/self_tests/scenarios.py
  ${MODULE_NAME}Lib/self_tests/user.py
  ${MODULE_NAME}Lib/session.py
  ${MODULE_NAME}Lib/tools.py
  )

set(MODULE_PYTHON_RESOURCES
  Resources/Icons/${MODULE_NAME}.png
  Resources/Icons/Curve.svg
  Resources/Icons/Erase.svg
  Resources/Icons/Fill.svg
  Resources/Icons/Islands.svg
  Resources/Icons/None.svg
  Resources/Icons/Paint.svg
  Resources/Icons/Plane.svg
  Resources/Icons/Smooth.svg
  Resources/UI/${MODULE_NAME}.ui
  )

slicerMacroBuildScriptedModule(
  NAME ${MODULE_NAME}
  SCRIPTS ${MODULE_PYTHON_SCRIPTS}
  RESOURCES ${MODULE_PYTHON_RESOURCES}
  WITH_GENERIC_TESTS
  )

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT ${MODULE_NAME}.py)
endif()
