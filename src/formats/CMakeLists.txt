find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)
target_include_directories(impasto SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})

find_package(nlohmann_json REQUIRED)
target_link_libraries(impasto PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

target_sources(impasto PRIVATE
  cube.cpp
  lut.cpp
  model_file.cpp
  npy.cpp
  onnx.cpp
  onnx_function.cpp
  onnx_nchwc.cpp
  onnx_rewrite.cpp
  onnx_tensor.cpp
  onnx_writer.cpp
  pict.cpp
  pict_writer.cpp
  topological_sort.cpp)
