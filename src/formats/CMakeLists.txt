find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)
target_include_directories(impasto SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})

target_sources(impasto PRIVATE cube.cpp node_order.cpp npy.cpp onnx.cpp onnx_function.cpp onnx_rewrite.cpp onnx_tensor.cpp)
