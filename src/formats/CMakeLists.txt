find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)
target_include_directories(impasto SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})

find_package(nlohmann_json REQUIRED)
target_link_libraries(impasto PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

target_sources(impasto PRIVATE
  architectures/attention.cpp
  architectures/compact.cpp
  architectures/dat.cpp
  architectures/drunet.cpp
  architectures/esrgan.cpp
  architectures/from_weights.cpp
  architectures/hat.cpp
  architectures/module.cpp
  architectures/nafnet.cpp
  architectures/omnisr.cpp
  architectures/real_cugan.cpp
  architectures/real_plksr.cpp
  architectures/span.cpp
  architectures/swin_layers.cpp
  architectures/swinir.cpp
  architectures/value.cpp
  checkpoint.cpp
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
  topological_sort.cpp
  weights/pickle.cpp
  weights/pytorch.cpp
  weights/safetensors.cpp
  weights/state_dict.cpp
  weights/zip.cpp)
