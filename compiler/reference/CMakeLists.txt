warpweld_component(reference PCH mlir USES warpweld_ir)
# These loops run over every element of a model, so they are vectorised in every kind of build but Debug.
set_source_files_properties(contraction.cpp elements.cpp grid_sample.cpp pointwise.cpp reduce.cpp resize.cpp
  PROPERTIES COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O2>)
