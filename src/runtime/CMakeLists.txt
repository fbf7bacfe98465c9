target_sources(impasto PRIVATE
  argument.cpp
  blend.cpp
  device.cpp
  device_tensor.cpp
  executor.cpp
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
  tiles/box.cpp
  tiles/division.cpp
  tiles/folds.cpp
  tiles/pass.cpp
  tiles/reach.cpp
  tiles/restriction.cpp
  tiles/schedule.cpp
  tiles/tile.cpp
  tiles/tiled_runner.cpp)
if(IMPASTO_HAS_CUDA)
  target_sources(impasto PRIVATE loops.cu)
endif()
