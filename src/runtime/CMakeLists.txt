target_sources(impasto PRIVATE
  device.cpp
  device_tensor.cpp
  memory_plan.cpp
  model.cpp
  model_builder.cpp
  operations.cpp
  plan.cpp
  queue.cpp
  session.cpp
  submission.cpp)
