target_sources(impasto PRIVATE
  argument.cpp
  device.cpp
  device_tensor.cpp
  estimate.cpp
  executor.cpp
  fp32_fallback.cpp
  memory_plan.cpp
  model.cpp
  model_builder.cpp
  operations.cpp
  plan.cpp
  queue.cpp
  runner.cpp
  session.cpp
  slicer.cpp
  submission.cpp
  weight_interpolation.cpp
  tiles/blended_runner.cpp
  tiles/box.cpp
  tiles/copies.cpp
  tiles/feathering.cpp
  tiles/global_reduction.cpp
  tiles/map_store.cpp
  tiles/paged_maps.cpp
  tiles/partition.cpp
  tiles/pass.cpp
  tiles/piecewise_runner.cpp
  tiles/receptive_field.cpp
  tiles/restriction.cpp
  tiles/schedule.cpp
  tiles/scheduler.cpp
  tiles/subgraph.cpp
  tiles/tile.cpp
  tiles/tiled_runner.cpp
  tiles/trials.cpp)
file(GLOB models ${PROJECT_SOURCE_DIR}/models/*)
target_sources(impasto PRIVATE bundled/bundled.cpp)
set_source_files_properties(bundled/bundled.cpp TARGET_DIRECTORY impasto PROPERTIES
                            COMPILE_DEFINITIONS IMPASTO_MODELS="${PROJECT_SOURCE_DIR}/models" OBJECT_DEPENDS "${models}")
