target_sources(impasto PRIVATE
  self_test.cpp
  vulkan_backend.cpp
  device/api.cpp
  device/disk_cache.cpp
  device/gl_storage.cpp
  device/gpu.cpp
  device/logical_device.cpp
  device/memory.cpp
  device/pipelines.cpp
  device/queue.cpp
  device/recorder.cpp
  device/spirv.cpp
  device/uploader.cpp
  kernels/attention.cpp
  kernels/block_shape.cpp
  kernels/builtins.cpp
  kernels/channel_attention.cpp
  kernels/conv_layer_norm.cpp
  kernels/conv_layout.cpp
  kernels/conv_sources.cpp
  kernels/conv_tiling.cpp
  kernels/convolution.cpp
  kernels/elementwise.cpp
  kernels/images.cpp
  kernels/indexing.cpp
  kernels/matmul.cpp
  kernels/mlp.cpp
  kernels/operands.cpp
  kernels/reductions.cpp
  kernels/shader_kernel.cpp
  kernels/tokens.cpp
  shaders/embedded.cpp)
target_include_directories(impasto SYSTEM PRIVATE ${IMPASTO_VULKAN_HEADERS})
target_compile_definitions(impasto PUBLIC $<BUILD_INTERFACE:IMPASTO_HAS_VULKAN>)

# A shader is a file in shaders/, and then any macros. Its name in C++ joins them, as in "reduce_int64".
set(shaders
  attention conv_backward_weights copy_rows gather gather_moments grid_sample norm_factors normalize_rows pack_weights
  pad pool random small_matmul top_k bottleneck+FLOAT16 mlp+FLOAT16
  builtins/dilate_guides builtins/downsample builtins/fill_noise builtins/follow_flow builtins/interpolate_plane
  builtins/lerp_weights builtins/merge_flows builtins/pack_guides builtins/refine_flow builtins/search_guides)
foreach(file IN ITEMS channel_attention convolution depthwise matmul pack_sources resample split_k_reduction)
  list(APPEND shaders ${file} ${file}+FLOAT16)
endforeach()
foreach(file IN ITEMS elementwise reduce scatter)
  list(APPEND shaders ${file} ${file}+FLOAT64 ${file}+INT64 ${file}+UINT64)
endforeach()
if(IMPASTO_HAS_VULKAN_MATRICES)
  foreach(file IN ITEMS bottleneck channel_attention convolution fragment_order matmul mlp mma_attention)
    list(APPEND shaders ${file}+FLOAT16+MATRICES)
  endforeach()
endif()

foreach(shader IN LISTS shaders)
  cmake_path(GET shader FILENAME name)
  string(TOLOWER ${name} name)
  string(REPLACE "+" "_" name ${name})
  string(REPLACE "+" ";-D" macros ${shader})
  list(POP_FRONT macros file)
  set(binary ${CMAKE_CURRENT_BINARY_DIR}/${name}.spv)
  impasto_compile_shader(shaders/${file}.comp ${binary} -I${CMAKE_CURRENT_SOURCE_DIR}/shaders ${macros})
  list(APPEND binaries ${binary})
  string(APPEND listing "IMPASTO_SHADER(${name}, \"${binary}\")\n")
endforeach()
file(GENERATE OUTPUT shaders.inc CONTENT "${listing}")
add_custom_target(impasto_shaders DEPENDS ${binaries})
add_dependencies(impasto impasto_shaders)
set_source_files_properties(shaders/embedded.cpp TARGET_DIRECTORY impasto PROPERTIES
                            INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR} OBJECT_DEPENDS "${binaries}")
